package wire

import (
	"errors"
	"os"
	"sync/atomic"
	"time"
)

// longAgo, as a deadline, interrupts a read.
var longAgo = time.Unix(1, 0)

// Close ends the input at once, and delivers in the background what has been
// written. It does not block, and may be called again.
func (c *Conn) Close() error {
	if !c.closed.Swap(true) {
		c.stopReading()
		go c.finish()
	}
	return nil
}

// Closed reports whether the connection is closed. Redcon goes on handling the
// commands that it has already parsed, so the handler must check.
func (c *Conn) Closed() bool { return c.closed.Load() }

// abort closes without delivering anything more.
func (c *Conn) abort() {
	_ = c.Close()
	c.aborting.Do(func() {
		close(c.aborted)
		go c.socket.Close() // It waits for a shortcut that is running.
	})
}

func (c *Conn) stopReading() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopping.Swap(true) {
		close(c.stopped)
		_ = c.socket.SetReadDeadline(longAgo)
	}
}

// finish delivers the backlog and closes the socket. Input is discarded all the
// while: a client may read only once it has sent everything, and closing with
// input unread resets the connection, which destroys replies in transit.
func (c *Conn) finish() {
	defer c.listener.forget(c)
	closing := c.listener.timing.closing
	limit := time.AfterFunc(closing, c.abort)
	defer limit.Stop()
	c.out.onProgress(func() { limit.Reset(closing) })

	var delivered atomic.Bool
	quiet := make(chan struct{})
	go func() {
		defer close(quiet)
		c.discardInput(&delivered)
	}()

	c.writing.Lock()
	if c.tls != nil {
		c.out.exempt(true) // the closing alert need not wait for room
		_ = c.tls.CloseWrite()
	}
	c.writing.Unlock()
	c.out.flush()
	if socket, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = socket.CloseWrite()
	}
	delivered.Store(true)
	select {
	case <-quiet:
		_ = c.socket.Close()
	case <-c.aborted:
	}
}

// discardInput reads until the client hangs up, or falls silent after delivery.
func (c *Conn) discardInput(delivered *atomic.Bool) {
	// Taking the lock waits out an interrupted read; later ones see stopping.
	c.reading.Lock()
	c.reading.Unlock() //nolint:staticcheck // a barrier
	scratch := make([]byte, releaseSize)
	for {
		last := delivered.Load()
		_ = c.socket.SetReadDeadline(time.Now().Add(c.listener.timing.silence))
		_, err := c.socket.Read(scratch)
		if err != nil && (last || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return
		}
	}
}
