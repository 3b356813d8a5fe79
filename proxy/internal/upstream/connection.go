package upstream

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/redcon"

	"lockstep/internal/resp"
)

const (
	// maxMerged bounds the keys of one MGET, and so the time for which it holds Redis.
	maxMerged = 1024
	// nearTrip is the round trip below which Redis is near: a write to it then costs more than a wait for its last reply.
	nearTrip = 100 * time.Microsecond
)

// connection is one socket of a Link. Its writer sends whatever has gathered in one write, and its
// reader hands out the replies in the same order. Neither ever waits for a client.
type connection struct {
	pool    *Pool
	profile Profile
	wake    chan struct{}

	mu       sync.Mutex
	socket   net.Conn
	unsent   []*Batch
	sent     []*Batch // from sent[next] on, they wait for replies
	next     int
	silent   bool
	near     bool      // some round trip was under nearTrip
	began    time.Time // until then, when the connection last ceased to be idle
	retired  bool      // it takes no more, and closes when it has answered the rest
	err      error
	dialFail time.Time

	// Only the reader uses these.
	quiet    time.Duration
	received int // bytes since the current Batch began
}

func newConnection(pool *Pool, profile Profile) *connection {
	c := &connection{pool: pool, profile: profile, wake: make(chan struct{}, 1)}
	go c.run()
	return c
}

func (c *connection) submit(b *Batch) (ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || c.retired {
		return false
	}
	if c.silent && b.HasFallback {
		b.finish(ErrAbandoned)
		return true
	}
	c.unsent = append(c.unsent, b)
	if !b.Gets || !c.near || c.idle() { // Otherwise it joins the next MGET, which settle sets off.
		c.signal()
	}
	return true
}

// idle reports that Redis owes no reply. It needs the lock.
func (c *connection) idle() bool { return c.next == len(c.sent) }

func (c *connection) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *connection) recentDialError() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.dialFail) < redialPause {
		return c.err
	}
	return nil
}

// fail ends the connection. Its own goroutine then settles the batches.
func (c *connection) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		if c.err = err; c.socket != nil {
			go c.socket.Close() // With TLS it may block.
		}
		c.signal()
	}
}

func (c *connection) run() {
	socket, err := c.pool.connect(c.profile)
	if err == nil {
		c.pool.options.Connected(context.Background(), c.profile.Node)
		c.mu.Lock()
		c.socket = socket
		c.mu.Unlock()
		var reader sync.WaitGroup
		reader.Go(func() { c.fail(c.read()) })
		c.fail(c.write())
		_ = socket.Close()
		reader.Wait()
	}
	c.fail(err)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !errors.As(err, new(Refusal)) {
		c.dialFail = time.Now()
	}
	for _, b := range slices.Concat(c.sent[c.next:], c.unsent) {
		b.Sent = b.Sent && !errors.As(c.err, new(Refusal))
		b.finish(c.err)
	}
	c.sent, c.unsent, c.next = nil, nil, 0
}

func (c *connection) write() error {
	var out []byte
	for range c.wake {
		// Let the clients that are ready add their commands: the system call is most of the cost.
		runtime.Gosched()
		c.mu.Lock()
		if c.err != nil {
			c.mu.Unlock()
			break
		}
		if !c.near && c.idle() {
			c.began = time.Now()
		}
		out = c.gather(out[:0])
		c.mu.Unlock()
		if len(out) == 0 {
			continue
		}
		if _, err := c.socket.Write(out); err != nil {
			return ErrClosed
		}
		if cap(out) > Heavy {
			out = nil
		}
	}
	return nil
}

// gather encodes the unsent batches. They are from different clients, so their order is free.
func (c *connection) gather(out []byte) []byte {
	c.sent, c.next = slices.Delete(c.sent, 0, c.next), 0
	first, keys := len(c.sent), 0
	merge := func() {
		if group := c.sent[first:]; len(group) > 0 {
			group[0].merged = len(group)
			out = append(redcon.AppendArray(out, keys+1), "$4\r\nMGET\r\n"...)
			for _, b := range group {
				out = append(out, b.Requests...)
			}
		}
		first, keys = len(c.sent), 0
	}
	for _, b := range c.unsent {
		if b.Sent = true; b.Gets {
			if c.sent, keys = append(c.sent, b), keys+b.Count; keys >= maxMerged {
				merge()
			}
		}
	}
	merge()
	for _, b := range c.unsent {
		if !b.Gets {
			c.sent, out = append(c.sent, b), append(out, b.Requests...)
		}
	}
	clear(c.unsent)
	c.unsent = c.unsent[:0]
	return out
}

func (c *connection) read() error {
	if err := c.socket.SetReadDeadline(time.Now().Add(c.tick())); err != nil {
		return err
	}
	in := resp.NewReader(readerFunc(c.receive), 64<<10)
	if kind, err := in.Peek(); err != nil {
		return err
	} else if notice := in.Unread(); kind == '-' && TurnedAway(notice) {
		line, _, _ := bytes.Cut(notice[1:], []byte("\r"))
		return Refusal(line)
	}
	var shared []byte // the error that an MGET gave, for all who share it
	for sharers := 0; ; sharers = max(sharers-1, 0) {
		kind, err := byte(0), error(nil)
		if sharers == 0 {
			c.received = 0
			if kind, err = c.nextReply(in); err != nil {
				return err
			}
		}
		b := c.head()
		if b == nil {
			return errors.New("a reply came that nobody had asked for")
		}
		c.received = 0
		if sharers == 0 {
			if sharers, shared = b.merged, nil; sharers > 0 && kind == '*' {
				_, err = in.Enter()
			} else if sharers > 0 {
				shared, err = in.Append(nil, Heavy)
			}
		}
		if err == nil {
			err = c.fill(b, in, shared)
		}
		if err != nil {
			return err
		}
		then, served := c.settle(b)
		if then != nil {
			then(b.err)
		}
		if served {
			return net.ErrClosed
		}
	}
}

// nextReply waits for a reply and returns its type. It drops pushes, which come if a client
// redirects its tracking to this connection.
func (c *connection) nextReply(in *resp.Reader) (byte, error) {
	for {
		kind, err := in.Peek()
		if err != nil || kind != '>' {
			return kind, err
		}
		c.received = 0
		if _, err := in.Append(nil, Heavy/2); err != nil {
			return 0, ErrClosed
		}
	}
}

func (c *connection) fill(b *Batch, in *resp.Reader, shared []byte) error {
	limit, i := c.pool.options.ReplyLimit, 0
	if shared == nil && in.Buffered() <= limit {
		b.Replies, i = in.AppendShort(b.Replies, b.Count)
	}
	for ; i < b.Count; i++ {
		if i > 0 && !b.Gets {
			if _, err := c.nextReply(in); err != nil {
				return err
			}
		}
		if shared != nil {
			b.Replies = append(b.Replies, shared...)
			continue
		}
		var err error
		if b.Replies, err = in.Append(b.Replies, limit); errors.Is(err, resp.ErrTooLarge) {
			b.err, limit = err, 0
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) head() *Batch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.idle() {
		return nil
	}
	return c.sent[c.next]
}

// settle wakes the head's client, or else returns what to call in its place. It also reports whether the connection has served its time.
func (c *connection) settle(b *Batch) (then func(error), served bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !b.finished && b.then != nil {
		then, b.finished = b.then, true
	} else {
		b.finish(b.err)
	}
	c.sent[c.next] = nil
	if c.next++; !c.idle() {
		return then, false
	}
	c.near = c.near || time.Since(c.began) < nearTrip
	if len(c.unsent) > 0 {
		c.signal()
	}
	return then, c.retired && len(c.unsent) == 0
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (c *connection) tick() time.Duration { return c.pool.options.Timeout / 4 }

// receive reads the socket, and watches for silence and for huge replies. Counting ticks costs no
// timer for each request, and does not mistake this process's own pause for Redis's.
func (c *connection) receive(p []byte) (int, error) {
	for {
		n, err := c.socket.Read(p)
		if n > 0 {
			c.heard(n)
			return n, nil
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, ErrClosed
		}
		if c.head() != nil {
			c.quiet += c.tick()
		}
		if c.quiet > c.pool.options.CommandTimeout {
			return 0, errSilent
		}
		if c.quiet > c.pool.options.Timeout {
			c.setSilent(true)
		}
		if err := c.socket.SetReadDeadline(time.Now().Add(c.tick())); err != nil {
			return 0, err
		}
	}
}

func (c *connection) heard(n int) {
	if c.quiet > c.pool.options.Timeout {
		c.setSilent(false)
	}
	c.quiet = 0
	if c.received += n; c.received > Heavy && !c.profile.Bulk {
		c.mu.Lock()
		c.retired = true // Later commands get a new connection, and do not wait behind this reply.
		c.mu.Unlock()
	}
}

func (c *connection) setSilent(silent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if silent && !c.silent {
		for _, b := range slices.Concat(c.sent[c.next:], c.unsent) {
			if b.HasFallback {
				b.finish(ErrAbandoned)
			}
		}
	}
	c.silent = silent
}
