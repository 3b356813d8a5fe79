package wire

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"lockstep/internal/budget"

	"github.com/tidwall/redcon"
)

// Conn is a guarded client connection. Read, Command, More and Watch belong to
// the goroutine on which redcon runs the handler; the rest are safe from any.
type Conn struct {
	listener *Listener
	socket   net.Conn
	out      *outbox
	tls      *tls.Conn // nil without TLS
	stream   net.Conn  // tls, or else out

	in          input
	pipeline    pipeline
	interceptor *interceptor // nil without a Shortcut
	readErr     error        // follows the buffered commands
	promised    bool         // More has said yes since the last Read
	handshook   bool
	anonymous   bool

	reading sync.Mutex // held while a read of stream is under way
	writing sync.Mutex // held while a write to stream is under way

	mu       sync.Mutex // orders read deadlines with the changes below
	closed   atomic.Bool
	evicted  atomic.Bool   // the budget wants its memory back
	stopping atomic.Bool   // closed or draining
	stopped  chan struct{} // closed when stopping is set
	aborting sync.Once
	aborted  chan struct{}
}

func newConn(l *Listener, socket net.Conn) *Conn {
	c := &Conn{listener: l, socket: socket, stopped: make(chan struct{}), aborted: make(chan struct{})}
	c.in.scanner.limits = &l.limits
	c.out = newOutbox(socket, l.limits.UnreadReplies, l.timing.stall, c.abort)
	c.in.memory = c.OpenAccount()
	c.out.memory = l.Budget.Open(func() { go c.out.dropForMemory() })
	c.stream = c.out
	if l.tlsConfig != nil {
		c.tls = tls.Server(c.out, l.tlsConfig)
		c.stream = c.tls
		c.setReadDeadline(time.Now().Add(l.timing.handshake))
	}
	return c
}

// Read returns a whole, valid command in multibulk form, and keeps those behind it
// for Pipeline. On reaching anything else it sends the protocol error and closes the
// connection, so the handler must have answered every command by the time More says no.
func (c *Conn) Read(p []byte) (int, error) {
	if !c.promised {
		c.pipeline.reset()
		if c.in.memory.Hold(cap(c.in.buffer.data)) != nil {
			c.evict()
		}
	}
	n, err := c.read(p)
	if n > 0 {
		n = c.pipeline.keep(p[:n])
	}
	return n, err
}

func (c *Conn) read(p []byte) (int, error) {
	p = p[:min(len(p), releaseSize)]
	promised := c.promised
	c.promised = false
	for len(p) > 0 {
		switch {
		case c.closed.Load():
			return 0, net.ErrClosed
		case c.stopping.Load() && !promised:
			if c.evicted.Load() {
				c.refuse(budget.ErrExceeded)
			}
			return 0, io.EOF
		case c.in.ready():
			return c.in.release(p)
		case c.in.invalid != nil:
			c.refuse(c.in.invalid)
			return 0, c.in.invalid
		case c.anonymous && len(c.in.buffer.data) > anonymousSize:
			c.refuse(errAnonymous)
			return 0, errAnonymous
		case c.readErr != nil:
			return 0, c.readErr
		}
		var n int
		if len(c.in.buffer.data) > 0 {
			c.readErr = c.in.receiveMore(c.readStream)
		} else if n, c.readErr = c.in.receive(p, c.readFresh); n > 0 && !c.closed.Load() {
			return n, nil
		}
	}
	return 0, nil
}

func (c *Conn) readStream(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.stopping.Load() {
		return 0, io.EOF
	}
	if c.tls != nil && !c.handshook {
		if err := c.tls.Handshake(); err != nil {
			return 0, err
		}
		c.handshook = true
		c.setReadDeadline(time.Time{})
	}
	return c.stream.Read(p)
}

// refuse tells the client why, if it can, and closes.
func (c *Conn) refuse(reason error) {
	if !errors.Is(reason, errHTTP) {
		_, _ = c.Write(errorReply(reason))
	}
	_ = c.Close()
}

func errorReply(err error) []byte { return []byte("-ERR " + err.Error() + "\r\n") }

// Command returns the command that the client sent, given the one that redcon
// parsed. The handler must pass each command through it, once. They differ
// when the command was too big for redcon's buffer. The result may be retained.
func (c *Conn) Command(parsed redcon.Command) redcon.Command {
	// A placeholder is released alone, and redcon reads only once it has
	// handled all earlier commands: so the next command is the placeholder.
	if c.in.oversize.Raw != nil {
		parsed, c.in.oversize = c.in.oversize, redcon.Command{}
	}
	return parsed
}

// anonymousSize is the largest command that Redis takes before AUTH: ten arguments of 16 KiB.
const anonymousSize = 10 * 16 << 10

var errAnonymous = protocolError("unauthenticated bulk length")

// SetAnonymous says whether the client has yet to log in, and so may not make the proxy hold a large command.
func (c *Conn) SetAnonymous(anonymous bool) { c.anonymous = anonymous }

// More reports whether another command is buffered, so that the next Read
// neither blocks nor fails unless the connection is closed first.
func (c *Conn) More() bool {
	if !c.promised && !c.stopping.Load() {
		c.promised = c.in.ready()
	}
	return c.promised && !c.closed.Load()
}

// Write sends p in one piece and does not retain it. It waits only while the
// client has more than Limits.UnreadReplies still to read, and drops a client
// that then reads nothing.
func (c *Conn) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	if c.tls == nil {
		return c.out.Write(p)
	}
	// Wait once for p, and not for each record that TLS cuts it into.
	if err := c.out.admit(); err != nil {
		return 0, err
	}
	defer c.out.exempt(false)
	return c.tls.Write(p)
}

// setReadDeadline does nothing once reads have been interrupted for good.
func (c *Conn) setReadDeadline(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopping.Load() {
		_ = c.socket.SetReadDeadline(t) // fails only if reads fail too
	}
}

// LocalAddr returns the address that the client connected to.
func (c *Conn) LocalAddr() net.Addr { return c.socket.LocalAddr() }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.socket.RemoteAddr() }

// SetDeadline is refused: the guard uses the socket's deadlines itself.
func (c *Conn) SetDeadline(time.Time) error { return os.ErrNoDeadline }

// SetReadDeadline is refused like SetDeadline.
func (c *Conn) SetReadDeadline(time.Time) error { return os.ErrNoDeadline }

// SetWriteDeadline is refused like SetDeadline.
func (c *Conn) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }
