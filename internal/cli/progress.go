package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// newBar draws on standard error, if that is a terminal. A total of -1 is one that is not known.
func newBar(total int64, description string, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(description), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0))...) // Its own timer races with Finish.
}

func newKeyBar(total int64, description string) *progressbar.ProgressBar {
	return newBar(total, description, progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("keys"))
}

// showTime fills a bar over a duration, until stop is called.
func showTime(lasts time.Duration) (stop func()) {
	bar, began := newBar(lasts.Milliseconds(), ""), time.Now()
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				_ = bar.Finish()
				return
			case <-time.After(200 * time.Millisecond):
				_ = bar.Set64(min(time.Since(began), lasts).Milliseconds())
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
