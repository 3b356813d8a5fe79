package wire

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"lockstep/internal/budget"
	"lockstep/internal/rawsocket"
)

var errStalled = errors.New("client stopped reading its replies")

// outbox is a socket whose writes do not block: what the kernel has no room for
// joins a backlog, which a goroutine sends for as long as there is one.
type outbox struct {
	net.Conn
	limit  int
	stall  time.Duration
	failed func()

	mu       sync.Mutex
	changed  sync.Cond // the backlog shrank, or err was set
	backlog  backlog
	memory   *budget.Account // of the backlog
	exempted bool            // writes skip the wait
	waiters  int             // writers waiting for the backlog to fall under limit
	progress time.Time       // when the client last read, or the wait began
	notify   func()          // hears of each progress; may be nil
	err      error
}

func newOutbox(socket net.Conn, limit int, stall time.Duration, failed func()) *outbox {
	o := &outbox{Conn: rawsocket.Wrap(socket), limit: limit, stall: stall, failed: failed}
	o.changed.L = &o.mu
	return o
}

func (o *outbox) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.awaitRoom(); err != nil {
		return 0, err
	}
	rest, idle := p, o.backlog.size == 0
	if idle {
		if rest = p[rawsocket.Offer(o.Conn, p):]; len(rest) == 0 {
			return len(p), nil
		}
	}
	if o.err = o.memory.Hold(o.backlog.size + len(rest)); o.err != nil {
		go o.dropForMemory()
		return 0, o.err
	}
	o.backlog.push(rest)
	if idle {
		go o.send()
	}
	return len(p), nil
}

// SetWriteDeadline ignores TLS, whose deadline at close would cut the backlog off.
func (o *outbox) SetWriteDeadline(time.Time) error { return nil }

// admit waits as Write does, then exempts later writes from waiting.
func (o *outbox) admit() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.awaitRoom()
	o.exempted = err == nil
	return err
}

func (o *outbox) exempt(on bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.exempted = on
}

// onProgress calls notify, under the lock, whenever the client has taken some of the backlog.
func (o *outbox) onProgress(notify func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.notify = notify
}

func (o *outbox) isEmpty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.backlog.size == 0
}

func (o *outbox) awaitRoom() error {
	if o.backlog.size > o.limit && !o.exempted {
		if o.waiters++; o.waiters == 1 {
			o.progress = time.Now()
		}
		for o.backlog.size > o.limit {
			o.changed.Wait()
		}
		o.waiters--
	}
	return o.err
}

// flush waits until the backlog is sent or the socket fails.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlog.size > 0 {
		o.changed.Wait()
	}
}

func (o *outbox) send() {
	err := o.sendBacklog()
	if errors.Is(err, errStalled) {
		slog.Warn("dropped a client that stopped reading its replies",
			"client", o.RemoteAddr().String(), "limits.unread_replies", o.limit)
	}
	if err != nil {
		o.failed()
	}
}

func (o *outbox) sendBacklog() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlog.size > 0 {
		next := o.backlog.front()
		o.mu.Unlock()
		// The kernel wakes a writer only when much of its buffer is free. Trying
		// again on a timer tells a slow reader from one that has stopped.
		_ = o.Conn.SetWriteDeadline(time.Now().Add(o.stall / 4))
		n, err := o.Conn.Write(next)
		o.mu.Lock()

		o.backlog.pop(n)
		if n > 0 {
			o.progress = time.Now()
			if o.notify != nil {
				o.notify()
			}
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
			if o.waiters > 0 && time.Since(o.progress) >= o.stall {
				err = errStalled
			}
		}
		if err != nil {
			o.err, o.backlog = err, backlog{}
		}
		_ = o.memory.Hold(o.backlog.size) // Shrinking cannot fail.
		o.changed.Broadcast()
	}
	_ = o.Conn.SetWriteDeadline(time.Time{})
	return o.err
}
