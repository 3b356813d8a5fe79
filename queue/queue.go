// Package queue orders and batches the work of one proxy. A row belongs to a shard, and a shard's
// worker takes what is waiting as one batch. The queue makes the fence cheap; it is not what makes it safe.
package queue

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"lockstep/backend"
)

// Fence runs the jobs. *backend.Backend is one.
type Fence interface {
	Refresh(ctx context.Context, reads []*backend.Read)
	Query(ctx context.Context, reads []*backend.Read)
	Update(ctx context.Context, writes []*backend.Write, mayBlock bool)
	Evict(ctx context.Context, keys []backend.Key) error
}

// Options sizes a Queue. Zero values get the defaults.
type Options struct {
	Shards       int           // default 2
	Depth        int           // waiting jobs a shard; default 4096
	Pool         int           // the database connections that the Fence has
	ReadWait     time.Duration // after which a read goes to the database directly; default 200ms
	ReadTimeout  time.Duration // default 2s
	WriteTimeout time.Duration // default 900ms
	Logger       *slog.Logger
	OnBatch      func(Batch) // called by the workers, so it must be quick
}

const (
	directReaders = 2
	evictors      = 8
)

// Queue is the shards, and the direct readers that stand in for them when they are behind.
type Queue struct {
	fence    Fence
	options  Options
	shards   []*shard
	direct   *direct
	counters counters
	turns    atomic.Uint64
	backlog  func(answered int) float64

	sideSlots  chan struct{} // bounds the transactions that run beside the workers
	evictSlots chan struct{}
	stop       chan struct{}
	workers    sync.WaitGroup
}

var (
	errFull    = backend.Unavailable.Because("the queue is full; nothing was done")
	errStopped = backend.Unavailable.Because("the proxy is shutting down; nothing was done")
)

// New starts the workers.
func New(fence Fence, o Options) *Queue {
	o.Shards, o.Depth = cmp.Or(o.Shards, 2), cmp.Or(o.Depth, 4096)
	o.ReadWait, o.ReadTimeout = cmp.Or(o.ReadWait, 200*time.Millisecond), cmp.Or(o.ReadTimeout, 2*time.Second)
	o.WriteTimeout, o.Logger = cmp.Or(o.WriteTimeout, 900*time.Millisecond), cmp.Or(o.Logger, slog.Default())
	q := &Queue{
		fence: fence, options: o, backlog: schedulerBacklog, stop: make(chan struct{}), evictSlots: make(chan struct{}, evictors),
		// A shard may need two connections, and the backend's own work two.
		sideSlots: make(chan struct{}, max(o.Pool-2*o.Shards-directReaders-2, 1)),
	}
	q.direct = &direct{queue: q, wake: make(chan struct{}, 1)}
	for range directReaders {
		q.workers.Go(q.direct.work)
	}
	for number := range o.Shards {
		s := &shard{queue: q, number: number, wake: make(chan struct{}, 1), batches: make(chan refreshBatch, refreshers), lanes: map[int64]*lane{}}
		q.shards = append(q.shards, s)
		q.workers.Go(s.work)
		for range refreshers {
			q.workers.Go(s.refresher)
		}
	}
	return q
}

// Close waits for the batches under way. Jobs that have not begun are refused.
func (q *Queue) Close() {
	close(q.stop)
	q.workers.Wait()
}

func (q *Queue) stopped() bool {
	select {
	case <-q.stop:
		return true
	default:
		return false
	}
}

// Shard returns the number of the shard that runs a key's jobs.
func (q *Queue) Shard(key backend.Key) int { return int(key.Row() % int64(len(q.shards))) }

func (q *Queue) shardOf(key backend.Key) *shard { return q.shards[q.Shard(key)] }

// guarded turns a panic into an error, so that no job ends a worker.
func (q *Queue) guarded(by time.Time, run func(context.Context)) (err error) {
	ctx, cancel := context.WithDeadline(context.Background(), by)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			q.options.Logger.Error("a batch panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	run(ctx)
	return nil
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
