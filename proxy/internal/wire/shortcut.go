package wire

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/tidwall/redcon"

	"lockstep/internal/rawsocket"
)

// hangUpDelay is how late a client's end of input may be seen, if it came along with commands that the shortcut took.
const hangUpDelay = 200 * time.Millisecond

// Shortcut is a way past redcon for the commands that matter most to speed. It must not Watch.
type Shortcut interface {
	// Accepts is offered input whenever all earlier commands have been handled, and their replies sent. The input is unchecked, and may end anywhere.
	Accepts(input []byte) bool
	// Answer follows a yes. It must reply to all of the input, or to none. If to none, Read returns that input.
	Answer() (answered bool)
	// Start may take Answer's place, and must pass its result to done, once and from any goroutine.
	// One Write of up to budget.Small bytes does not wait.
	Start(done func(answered bool))
}

// Lone is offered the input that a Shortcut has declined, if that is one valid command, which it must not keep.
// It runs on the handler's goroutine, and must either reply or do nothing. It must not Watch.
type Lone func(redcon.Command) (served bool)

// interceptor runs a Shortcut. With one thread, the handler's goroutine goes back to waiting for input meanwhile,
// so an answer need not wake it. With more, the clients do better to answer side by side.
type interceptor struct {
	Shortcut
	lone    Lone
	args    [][]byte // for it
	conn    *Conn
	done    func(answered bool)
	outcome chan bool
	taken   int  // the size of the input whose outcome is still to be received
	timed   bool // the socket may have a read deadline
}

// SetShortcuts does nothing with TLS, or under limits that a Shortcut's input could exceed.
func (c *Conn) SetShortcuts(shortcut Shortcut, lone Lone) {
	if limits := &c.listener.limits; c.tls != nil || min(limits.ValueSize, limits.RequestSize) < releaseSize || limits.Arguments < 2 {
		return
	}
	outcome := make(chan bool, 1)
	c.interceptor = &interceptor{Shortcut: shortcut, lone: lone, conn: c, outcome: outcome, done: func(answered bool) {
		if !answered { // This precedes the outcome, after which readFresh clears the deadline.
			c.setReadDeadline(longAgo)
		}
		outcome <- answered
	}}
}

func (i *interceptor) Take(input []byte) bool {
	background := false
	switch {
	case !i.conn.out.isEmpty():
		return false
	case !i.Accepts(input):
		if !i.serveLone(input) {
			return false
		}
	case i.conn.listener.oneThread():
		background = true
	case !i.Answer():
		return false
	}
	if !i.timed {
		i.timed = true
		i.conn.setReadDeadline(time.Now().Add(hangUpDelay))
	}
	if background {
		i.taken = len(input)
		i.Start(i.done)
	}
	return true
}

func (i *interceptor) serveLone(input []byte) bool {
	s := scanner{limits: &i.conn.listener.limits}
	if f, _ := s.scan(input); f.kind != multibulk || f.size != len(input) || f.args > keptArguments {
		return false
	}
	i.args, _ = splitCommand(i.args[:0], input, true)
	return i.lone(redcon.Command{Raw: input, Args: i.args})
}

func (i *interceptor) Finish() (givenBack int) {
	if i.taken > 0 && !<-i.outcome {
		givenBack = i.taken
	}
	i.taken = 0
	return givenBack
}

// readFresh is readStream for input that begins with a command.
func (c *Conn) readFresh(p []byte) (int, error) {
	if c.interceptor == nil {
		return c.readStream(p)
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	for !c.stopping.Load() {
		n, err := rawsocket.Intercept(c.out.Conn, p, c.interceptor)
		if !c.interceptor.timed {
			return n, err
		}
		c.interceptor.timed = false
		c.setReadDeadline(time.Time{})
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	return 0, io.EOF
}
