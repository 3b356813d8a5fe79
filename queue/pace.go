package queue

import (
	"runtime"
	"runtime/metrics"
	"time"
)

const (
	// pacePeriod is the least time from one small batch of updates to the next, while the proxy is short of CPU time.
	pacePeriod = 12 * time.Millisecond
	// busyBacklog is how many goroutines wait for each thread, on average, when it is.
	busyBacklog = 2
)

// pacing is a group commit for a busy proxy. A batch costs as much CPU time as fifty hits, however few
// its writes, so beside a flood of hits it pays to let a few gather. It belongs to the shard's worker.
type pacing struct {
	backlog float64 // a moving average
	due     time.Time
	timer   *time.Timer // wakes the worker then
}

// pace follows a batch of updates. A lone writer is never held, as nobody would join it.
func (s *shard) pace(began time.Time, clients int) {
	p := &s.pacing
	p.backlog += (s.queue.backlog(clients) - p.backlog) / 8
	if p.due = began; clients > 1 && p.backlog >= busyBacklog {
		p.due = began.Add(min(pacePeriod, s.margin()))
		p.timer.Reset(time.Until(p.due))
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
