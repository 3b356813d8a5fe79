package queue

import (
	"errors"
	"math"
	"sync"
	"time"

	"lockstep/backend"
)

const (
	directKeys = 16384
	// blockedPause is the time between tries at something that is locked.
	blockedPause = 20 * time.Millisecond
)

var errReadTimeout = backend.Unavailable.Because("the database did not answer within queue.read_timeout")

// waiter is one read of a caller. Whichever of its flights lands first answers it.
type waiter struct {
	read            *backend.Read
	refresh, direct *flight
}

// Read answers the reads, all at once, and returns when each has Values or an Err.
// The Values may be shared with other callers.
func (q *Queue) Read(reads []*backend.Read) {
	deadline := time.Now().Add(q.options.ReadTimeout)
	waiters := make([]waiter, len(reads))
	for i, read := range reads {
		waiters[i] = waiter{read: read, refresh: q.shardOf(read.Keys[0]).refresh(read.Keys, deadline)}
	}
	q.counters.reads.Add(int64(len(reads)))
	if late := await(waiters, time.Now().Add(q.options.ReadWait)); len(late) > 0 {
		q.counters.fallbacks.Add(int64(len(late)))
		q.readDirectly(late, deadline)
	}
}

func (q *Queue) readDirectly(waiters []waiter, deadline time.Time) {
	for len(waiters) > 0 && time.Now().Before(deadline) && !q.stopped() {
		joined := waiters[:0]
		for _, w := range waiters {
			if w.direct = q.direct.join(w.read.Keys, deadline, w.refresh != nil); w.direct == nil && w.refresh == nil {
				w.read.Err = errFull
				continue
			}
			joined = append(joined, w)
		}
		if waiters = await(joined, deadline); len(waiters) > 0 {
			time.Sleep(min(blockedPause, time.Until(deadline)))
		}
	}
	for _, w := range waiters {
		if w.read.Err = errReadTimeout; q.stopped() {
			w.read.Err = errStopped
		}
	}
}

// await returns the waiters that have no answer by the given time, or no flight to wait for.
func await(waiters []waiter, until time.Time) []waiter {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	left, late := waiters[:0], false
	for _, w := range waiters {
		landed := w.landed()
		if landed == nil && !late && (w.refresh != nil || w.direct != nil) {
			select {
			case <-done(w.refresh):
			case <-done(w.direct):
			case <-timer.C:
				late = true
			}
			landed = w.landed()
		}
		if landed != nil && !errors.Is(landed.Err, backend.ErrBlocked) {
			w.read.Values, w.read.Err = landed.Values, landed.Err
			continue
		}
		if landed == w.refresh {
			w.refresh = nil
		}
		left = append(left, w)
	}
	return left
}

func (w waiter) landed() *flight {
	select {
	case <-done(w.refresh):
		return w.refresh
	case <-done(w.direct):
		return w.direct
	default:
		return nil
	}
}

func done(f *flight) <-chan struct{} {
	if f == nil {
		return nil
	}
	return f.done
}

// direct reads the database for those who cannot wait for their shard. Its reads are merged and
// batched over a few connections, so a backlog does not become a stampede.
type direct struct {
	queue *Queue
	wake  chan struct{}
	mu    sync.Mutex
	reads flights
}

// join keeps room for the reads that the shards have admitted, whatever has overflowed from them.
func (d *direct) join(keys []backend.Key, deadline time.Time, admitted bool) *flight {
	limit := d.queue.options.Depth * (d.queue.options.Shards + directReaders)
	if admitted {
		limit *= 2
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	defer signal(d.wake)
	return d.reads.join(keys, deadline, 0, len(d.reads.waiting) < limit)
}

func (d *direct) work() {
	for !d.queue.stopped() {
		d.mu.Lock()
		batch := d.reads.take(math.MaxUint64, directKeys)
		if len(d.reads.waiting) > 0 {
			signal(d.wake)
		}
		d.mu.Unlock()
		if len(batch) > 0 {
			d.queue.fly(batch, d.queue.fence.Query, func() {})
			continue
		}
		select {
		case <-d.wake:
		case <-d.queue.stop:
		}
	}
}
