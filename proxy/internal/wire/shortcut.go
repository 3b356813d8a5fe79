package wire

import (
	"errors"
	"io"
	"os"
	"time"

	"lockstep/internal/rawsocket"
)

// hangUpDelay is how late a client's end of input may be seen, if it came along with commands that the shortcut took.
const hangUpDelay = 200 * time.Millisecond

// shortcut is a way past redcon for the commands that matter most to speed.
type shortcut struct {
	take  func(input []byte) bool // nil if there is none
	timed bool                    // the socket has a read deadline of hangUpDelay
}

// SetShortcut offers input to answer, before Read returns it, whenever all earlier commands have been handled.
// The input is unchecked, and may end anywhere. answer reports that it has replied to all of it, or else must reply to none.
// It runs on the handler's goroutine, and must not Watch. There is no shortcut with TLS, or under limits that such input could exceed.
func (c *Conn) SetShortcut(answer func(input []byte) bool) {
	if limits := &c.listener.limits; c.tls != nil || min(limits.ValueSize, limits.RequestSize) < releaseSize || limits.Arguments < 2 {
		return
	}
	c.shortcut.take = func(input []byte) bool {
		if !answer(input) {
			return false
		}
		if !c.shortcut.timed {
			c.shortcut.timed = true
			c.setReadDeadline(time.Now().Add(hangUpDelay))
		}
		return true
	}
}

// readFresh is readStream for input that begins with a command.
func (c *Conn) readFresh(p []byte) (int, error) {
	if c.shortcut.take == nil {
		return c.readStream(p)
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	for !c.stopping.Load() {
		n, err := rawsocket.Intercept(c.out.Conn, p, c.shortcut.take)
		if !c.shortcut.timed {
			return n, err
		}
		c.shortcut.timed = false
		c.setReadDeadline(time.Time{})
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, io.EOF
}
