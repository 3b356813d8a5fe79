// Package wire guards redcon, whose parser trusts its input and whose writer
// waits for ever. Its connections release only whole, valid commands within the
// limits, and queue replies within a bound.
package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"lockstep/internal/budget"
	"lockstep/internal/rawsocket"
	"lockstep/internal/threads"
)

const (
	// maxRefusals bounds the surplus clients that are being told so. Any more
	// are closed without the wait that makes sure of the error's arrival.
	maxRefusals = 128

	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

var errFull = errors.New("max number of clients reached")

type timing struct {
	handshake time.Duration // for the TLS handshake
	stall     time.Duration // for a client over UnreadReplies to read something
	closing   time.Duration // for a closed connection to deliver any more of its replies
	silence   time.Duration // after which a client is taken to have stopped sending
}

// Listener is a net.Listener for redcon.Serve.
type Listener struct {
	// Budget, if set before the first Accept, bounds the sum of all requests and unread replies.
	Budget *budget.Budget

	inner     net.Listener
	tlsConfig *tls.Config
	limits    Limits
	timing    timing
	oneThread func() bool

	closeInner func() error
	done       context.Context // ends with Close
	markDone   context.CancelFunc

	mu       sync.Mutex
	served   map[*Conn]struct{}
	refused  map[*Conn]struct{}
	draining bool
	live     sync.WaitGroup // counts served and refused
}

// Listen guards the connections of ln, over TLS unless tlsConfig is nil.
func Listen(ln net.Listener, tlsConfig *tls.Config, limits Limits) *Listener {
	l := &Listener{
		inner:     ln,
		tlsConfig: tlsConfig,
		limits:    limits.withDefaults(),
		timing: timing{
			handshake: 10 * time.Second,
			stall:     2 * time.Second,
			closing:   30 * time.Second,
			silence:   250 * time.Millisecond,
		},
		oneThread:  threads.One,
		closeInner: sync.OnceValue(ln.Close),
		served:     make(map[*Conn]struct{}),
		refused:    make(map[*Conn]struct{}),
	}
	l.done, l.markDone = context.WithCancel(context.Background())
	return l
}

// Accept returns the next *Conn. Its only error is net.ErrClosed.
func (l *Listener) Accept() (net.Conn, error) {
	pause := minAcceptPause
	for {
		socket, err := l.inner.Accept()
		switch {
		case err == nil:
			if c := l.admit(socket); c != nil {
				return c, nil
			}
			continue
		case l.isDraining():
			// Redcon closes every connection as soon as Accept fails.
			<-l.done.Done()
			return nil, net.ErrClosed
		case errors.Is(err, net.ErrClosed):
			return nil, net.ErrClosed
		}
		slog.Warn("cannot accept a connection", "error", err, "retry_in", pause)
		select {
		case <-l.done.Done():
			return nil, net.ErrClosed
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		}
	}
}

// admit returns nil if it turned the client away.
func (l *Listener) admit(socket net.Conn) *Conn {
	c := newConn(l, socket)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.draining:
		_ = socket.Close()
	case len(l.served) < l.limits.Connections:
		l.served[c] = struct{}{}
		l.live.Add(1)
		return c
	case len(l.refused) < maxRefusals:
		l.refused[c] = struct{}{}
		l.live.Add(1)
		go c.refuse(errFull)
	default:
		if c.tls == nil {
			rawsocket.Offer(c.out.Conn, errorReply(errFull))
		}
		_ = socket.Close()
	}
	return nil
}

func (l *Listener) forget(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.served, c)
	delete(l.refused, c)
	l.live.Done()
}

func (l *Listener) isDraining() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.draining
}

// Drain stops accepting and ends every connection's input, except for commands
// that More has promised. It waits until all connections are closed and their
// replies delivered, or ctx ends and it cuts them off. Only then does Accept fail.
func (l *Listener) Drain(ctx context.Context) {
	l.mu.Lock()
	l.draining = true
	conns := slices.AppendSeq(slices.Collect(maps.Keys(l.served)), maps.Keys(l.refused))
	l.mu.Unlock()

	for _, c := range conns {
		c.stopReading()
	}
	_ = l.closeInner()
	stop := context.AfterFunc(ctx, func() {
		for _, c := range conns {
			c.abort()
		}
	})
	defer stop()
	l.live.Wait()
	l.markDone()
}

// Close stops accepting, and leaves the connections to their owners.
func (l *Listener) Close() error {
	l.markDone()
	return l.closeInner()
}

// Addr returns the address listened on.
func (l *Listener) Addr() net.Addr { return l.inner.Addr() }
