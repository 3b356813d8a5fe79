package queue

import (
	"context"
	"sync/atomic"
	"time"

	"lockstep/backend"
)

// flight is one read and all who wait for it.
type flight struct {
	backend.Read
	turn     uint64 // its place among its shard's jobs
	added    time.Time
	deadline time.Time // of the last to join
	done     chan struct{}
	landed   bool
	awaited  bool // by a client of the shard, unlike a refill
}

// flights is a line of reads that have not begun. Only such a read may be joined: one that has
// begun may have seen a value that was overwritten before the newcomer asked.
type flights struct {
	waiting []*flight
	byKey   map[backend.Key]*flight
}

// join returns the flight that will answer the keys. It starts one only if there is room.
func (l *flights) join(keys []backend.Key, deadline time.Time, turn uint64, room bool) *flight {
	if f := l.byKey[keys[0]]; f != nil && len(keys) == 1 {
		if deadline.After(f.deadline) {
			f.deadline = deadline
		}
		return f
	}
	if !room {
		return nil
	}
	f := &flight{Read: backend.Read{Keys: keys}, turn: turn, added: time.Now(), deadline: deadline, done: make(chan struct{})}
	l.waiting = append(l.waiting, f)
	if len(keys) == 1 {
		if l.byKey == nil {
			l.byKey = map[backend.Key]*flight{}
		}
		l.byKey[keys[0]] = f
	}
	return f
}

// take removes the flights whose turn is before the given one, up to about so many keys.
func (l *flights) take(before uint64, keys int) []*flight {
	var batch []*flight
	now := time.Now()
	for len(l.waiting) > 0 && l.waiting[0].turn < before && keys > 0 {
		f := l.waiting[0]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
		if len(f.Keys) == 1 {
			delete(l.byKey, f.Keys[0])
		}
		if f.deadline.After(now) { // Otherwise nobody waits for it any more.
			batch, keys = append(batch, f), keys-len(f.Keys)
		}
	}
	if len(l.waiting) == 0 {
		*l = flights{}
	}
	return batch
}

// fly runs a batch and wakes its waiters. It calls answered once all have their answers, which may be before run returns.
func (q *Queue) fly(batch []*flight, run func(context.Context, []*backend.Read), answered func()) {
	reads := make([]*backend.Read, len(batch))
	var landed atomic.Int64 // A Fence may answer its reads side by side.
	for i, f := range batch {
		reads[i], f.Answered = &f.Read, func() {
			if f.landed {
				return
			}
			f.landed = true
			close(f.done)
			if int(landed.Add(1)) == len(batch) {
				answered()
			}
		}
	}
	err := q.guarded(time.Now().Add(q.options.ReadTimeout), func(ctx context.Context) { run(ctx, reads) })
	for _, f := range batch {
		if err != nil && !f.landed {
			f.Err = backend.Unavailable.Because(err.Error())
		}
		f.Answered()
	}
}
