package upstream

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Heavy is the size of a request, or of a Batch's replies, that should not share a connection.
	Heavy = 1 << 20
	// redialPause keeps a Redis that is down from being dialled once for each command.
	redialPause = 20 * time.Millisecond
)

// Batch is one client's consecutive commands. A client has at most one under way.
type Batch struct {
	Requests []byte
	Count    int
	// Gets means that Requests holds only keys, as bulk strings, to be read by an MGET that
	// other clients share. Each reply is one element of it, or its error.
	Gets bool
	// HasFallback means that the client has another way to its answers if Redis is silent.
	HasFallback bool
	// Nodes gives, for each command, the only node of a Cluster that may answer it, or "".
	Nodes []string

	Replies []byte // the frames that came, in order; fewer than Count only with an error
	Sent    bool   // with an error, whether Redis may have run the commands

	err      error
	merged   int // on the first Batch of an MGET, how many share it
	outcome  chan error
	then     func(error) // if set, it takes the place of outcome
	finished bool        // the connection's lock guards it
}

// finish wakes the client, unless it has stopped waiting.
func (b *Batch) finish(err error) {
	if b.finished {
		return
	}
	if b.finished = true; b.then != nil {
		go b.then(err) // The caller holds the connection's lock.
	} else {
		b.outcome <- err
	}
}

// ErrAbandoned is Do's error when a Batch with a fallback stops waiting. The Link keeps that Batch.
var ErrAbandoned = errors.New("no reply came in time")

// Link is a shared connection, replaced as often as needed.
type Link struct {
	pool    *Pool
	id      linkID
	current atomic.Pointer[connection]
	dialing sync.Mutex

	users int // these two are guarded by the pool's lock
	idle  *time.Timer
}

// Do sends a Batch and waits for its replies.
func (l *Link) Do(b *Batch) error {
	if err := l.Start(b); err != nil {
		return err
	}
	return b.Wait()
}

// DoThen is Do without the wait. It passes the result to then, once and mostly on the connection's reader, so then must not block.
func (l *Link) DoThen(b *Batch, then func(error)) {
	if err := l.start(b, then); err != nil {
		then(err)
	}
}

// Start sends a Batch. Unless that fails, the caller must Wait.
func (l *Link) Start(b *Batch) error { return l.start(b, nil) }

func (l *Link) start(b *Batch, then func(error)) error {
	if b.outcome == nil {
		b.outcome = make(chan error, 1)
	}
	b.Replies, b.Sent, b.err, b.merged, b.finished, b.then = b.Replies[:0], false, nil, 0, false, then
	c := l.current.Load()
	for {
		if c != nil && c.submit(b) {
			return nil
		}
		var err error
		if c, err = l.replace(c); err != nil {
			return err
		}
	}
}

// Wait returns when the replies have come.
func (b *Batch) Wait() error { return <-b.outcome }

func (l *Link) replace(old *connection) (*connection, error) {
	l.dialing.Lock()
	defer l.dialing.Unlock()
	if c := l.current.Load(); c != old {
		return c, nil
	}
	if old != nil {
		if err := old.recentDialError(); err != nil {
			return nil, err
		}
	}
	c := newConnection(l.pool, l.id.Profile)
	l.current.Store(c)
	return c, nil
}

func (l *Link) connected() bool {
	c := l.current.Load()
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err == nil
}
