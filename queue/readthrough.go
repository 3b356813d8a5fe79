package queue

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"lockstep/backend"
)

func isReadThrough(write *backend.Write) bool {
	return !write.Patient && !slices.ContainsFunc(write.Keys, func(k backend.Key) bool { return !k.Mapping().ReadThrough })
}

// invalidate serves a write whose rows the app changes itself. It goes past the shards, as an
// invalidation lost to a backlog or a slow database would leave a stale value.
func (q *Queue) invalidate(write *backend.Write) {
	deadline := time.Now().Add(q.options.WriteTimeout)
	select {
	case q.evictSlots <- struct{}{}:
		if err := q.guarded(deadline, func(ctx context.Context) { write.Err = q.fence.Evict(ctx, write.Keys) }); err != nil {
			write.Err = backend.Unavailable.Because(err.Error())
		}
		<-q.evictSlots
	case <-time.After(q.options.WriteTimeout):
		write.Err = errWriteTimeout
	}
	if write.Err != nil {
		return
	}
	rows := &unwritten{queue: q, keys: write.Keys}
	if write.Err = write.Apply(rows); rows.err != nil {
		write.Err = rows.err
	}
}

// unwritten is Rows that ignore changes. They are read only if the reply needs them, and never
// fill the cache: the app's own transaction may not have committed yet.
type unwritten struct {
	queue  *Queue
	keys   []backend.Key
	values map[backend.Key]backend.Value
	err    error
}

func (u *unwritten) Set(backend.Key, int, sql.NullString) error { return nil }

func (u *unwritten) Delete(backend.Key) {}

func (u *unwritten) Get(key backend.Key) backend.Value {
	if u.values == nil {
		read := &backend.Read{Keys: u.keys}
		u.queue.readDirectly([]waiter{{read: read}}, time.Now().Add(u.queue.options.ReadTimeout))
		u.values, u.err = map[backend.Key]backend.Value{}, read.Err
		for i, value := range read.Values {
			u.values[u.keys[i]] = value
		}
	}
	return u.values[key]
}
