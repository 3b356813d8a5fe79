package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"lockstep/backend"
)

var errWriteTimeout = backend.Unavailable.Because(
	"the write could not be made within queue.write_timeout, as its row is locked or the database is slow; nothing was written")

// update is one client's consecutive writes, which stay together and in order.
type update struct {
	writes   []*backend.Write // those with no result yet
	turn     uint64
	added    time.Time
	deadline time.Time
	done     chan struct{}

	line *updates // where it waits, or nil while it runs; the shard's lock guards it
}

// Write runs the writes in order, and returns when each has its result in Err.
func (q *Queue) Write(writes []*backend.Write) {
	for len(writes) > 0 {
		n := 1
		if isReadThrough(writes[0]) {
			q.invalidate(writes[0])
		} else {
			for keys := len(writes[0].Keys); n < len(writes) && !isReadThrough(writes[n]); n++ {
				if keys += len(writes[n].Keys); keys > backend.BatchKeys/2 {
					break
				}
				writes[n].After = writes[n-1]
			}
			q.update(writes[:n])
		}
		writes = writes[n:]
	}
}

// WriteTimeout is the time that a write has, unless it brings a Deadline.
func (q *Queue) WriteTimeout() time.Duration { return q.options.WriteTimeout }

func (q *Queue) update(writes []*backend.Write) {
	u := &update{writes: writes, added: time.Now(), deadline: writes[0].Deadline, done: make(chan struct{})}
	if u.deadline.IsZero() {
		u.deadline = u.added.Add(q.options.WriteTimeout)
	}
	s := q.shardOf(writes[0].Keys[0])
	s.writers.Add(1)
	defer s.writers.Add(-1)
	s.add(u)
	timer := time.AfterFunc(time.Until(u.deadline), func() { s.withdraw(u) })
	<-u.done // If it is running, its batch ends by the same deadline.
	timer.Stop()
}

func (u *update) finish(err error) {
	for _, write := range u.writes {
		write.Err = err
	}
	close(u.done)
}

func (u *update) keys() int {
	n := 0
	for _, write := range u.writes {
		n += len(write.Keys)
	}
	return n
}

// updates is a line of updates that are not running.
type updates struct{ waiting []*update }

func (l *updates) pushBack(u *update) { u.line, l.waiting = l, append(l.waiting, u) }

// reinsert puts an update back in its turn.
func (l *updates) reinsert(u *update) {
	at := slices.IndexFunc(l.waiting, func(other *update) bool { return other.turn > u.turn })
	if at < 0 {
		at = len(l.waiting)
	}
	u.line, l.waiting = l, slices.Insert(l.waiting, at, u)
}

func (l *updates) popFront() *update {
	u := l.waiting[0]
	if l.waiting[0], l.waiting, u.line = nil, l.waiting[1:], nil; len(l.waiting) == 0 {
		l.waiting = nil
	}
	return u
}

// take removes a batch. It refuses updates with less than margin left: the first deadline ends a
// whole batch, so under overload they would spoil every one. divert may claim an update instead.
func (l *updates) take(margin time.Duration, divert func(*update) bool) []*update {
	var batch []*update
	for room := backend.BatchKeys; len(l.waiting) > 0 && (len(batch) == 0 || l.waiting[0].keys() <= room); {
		switch u := l.popFront(); {
		case time.Until(u.deadline) < margin:
			u.finish(errWriteTimeout)
		case !divert(u):
			batch, room = append(batch, u), room-u.keys()
		}
	}
	return batch
}

// outcome is what came of a batch of updates.
type outcome struct {
	began       time.Time
	took        time.Duration
	unfinished  []*update     // they have writes left to run
	evicted     []backend.Key // cached keys that were written
	independent bool          // all its writes were Independent
}

// run gives a batch to the fence.
func (q *Queue) run(batch []*update, mayBlock bool) outcome {
	ran := outcome{began: time.Now(), independent: true}
	writes := make([]*backend.Write, 0, len(batch))
	deadline := batch[0].deadline
	for _, u := range batch {
		if writes = append(writes, u.writes...); u.deadline.Before(deadline) {
			deadline = u.deadline
		}
	}
	if err := q.guarded(deadline, func(ctx context.Context) { q.fence.Update(ctx, writes, mayBlock) }); err != nil {
		for _, write := range writes {
			write.Err = backend.Uncertain.Because(err.Error())
			q.options.Logger.Warn(backend.UncertainWrite, "key", write.Keys[0].Name(), "keys", len(write.Keys), "error", err)
		}
	}
	ran.took = time.Since(ran.began)
	for _, write := range writes {
		if write.WasCached && write.Err == nil {
			ran.evicted = append(ran.evicted, write.Keys[0])
		}
		ran.independent = ran.independent && write.Independent
	}
	ran.unfinished = slices.DeleteFunc(batch, func(u *update) bool {
		u.writes = slices.DeleteFunc(slices.Clone(u.writes), func(w *backend.Write) bool {
			return !errors.Is(w.Err, backend.ErrNotRun) && !errors.Is(w.Err, backend.ErrBlocked)
		})
		for i := 1; i < len(u.writes); i++ { // A finished write may have left a gap in the chain.
			u.writes[i].After = u.writes[i-1]
		}
		if len(u.writes) > 0 {
			return false
		}
		close(u.done)
		return true
	})
	return ran
}

func (u *update) blocked() bool { return errors.Is(u.writes[0].Err, backend.ErrBlocked) }
