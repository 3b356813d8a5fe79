package queue

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"time"

	"lockstep/backend"
)

const (
	// pacePeriod is the least time from one small batch of updates to the next, while the proxy is short of CPU time.
	pacePeriod = 16 * time.Millisecond
	// busyBacklog is how many goroutines wait for each thread, on average, when it is.
	busyBacklog = 1

	mostRefills = 2 * crowd // keys of a batch
	// One refill in refillGap is left out, or a key that nobody reads would be refilled for ever.
	refillGap = 16
)

// pacing is a group commit for a busy proxy. A batch costs as much CPU time as fifty hits, however few
// its writes, so beside a flood of hits it pays to let a few gather. It belongs to the shard's worker.
type pacing struct {
	backlog float64 // a moving average
	due     time.Time
	timer   *time.Timer // wakes the worker then
	refills int         // so far, with those left out
}

// pace follows a batch of updates, and reports whether the proxy is busy. A lone writer is never held, as nobody would join it.
func (s *shard) pace(began time.Time, clients int) (busy bool) {
	p := &s.pacing
	p.backlog += (s.queue.backlog(clients) - p.backlog) / 8
	busy, p.due = p.backlog >= busyBacklog, began
	if busy && clients > 1 {
		p.due = began.Add(min(pacePeriod, s.margin()))
		p.timer.Reset(time.Until(p.due))
	}
	return busy
}

// refill refreshes the keys that a small batch has evicted, since their readers would each miss in a batch of their own.
// It needs the lock.
func (s *shard) refill(evicted []backend.Key) {
	p := &s.pacing
	if len(evicted) > mostRefills || s.depth()+len(evicted) > s.queue.options.Depth/2 {
		return
	}
	deadline := time.Now().Add(s.queue.options.ReadWait)
	for i, key := range evicted {
		if slices.Contains(evicted[:i], key) {
			continue
		}
		if p.refills++; p.refills%refillGap != 0 {
			s.refreshes.join([]backend.Key{key}, deadline, s.queue.turns.Load(), true)
		}
	}
}

// held reports whether the updates should wait for more. It needs the lock.
func (s *shard) held() bool {
	if !time.Now().Before(s.pacing.due) {
		return false
	}
	writes := 0
	for _, u := range s.updates.waiting {
		if writes += len(u.writes); writes >= crowd {
			return false
		}
	}
	return true
}

// schedulerBacklog is how many goroutines are waiting for each thread, besides the clients just answered.
func schedulerBacklog(answered int) float64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	metrics.Read(sample)
	return max(float64(sample[0].Value.Uint64())-float64(answered), 0) / float64(runtime.GOMAXPROCS(0))
}
