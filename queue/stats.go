package queue

import (
	"sync/atomic"
	"time"
)

// Batch describes what a shard's worker has run.
type Batch struct {
	Shard  int
	Writes bool          // it was updates, not refreshes
	Jobs   int           // writes, or reads after merging
	Depth  int           // the jobs that were waiting when it was taken, its own among them
	Waited time.Duration // by its oldest job
	Took   time.Duration
}

// Stats is a moment's view of a Queue.
type Stats struct {
	Depths    []int // waiting jobs, by shard
	Reads     int64 // all that were asked for
	Merged    int64 // those that joined another's refresh
	Fallbacks int64 // those that went to the database directly, after ReadWait or from a full shard
}

type counters struct{ reads, merged, fallbacks atomic.Int64 }

// Stats returns the current Stats.
func (q *Queue) Stats() Stats {
	stats := Stats{Reads: q.counters.reads.Load(), Merged: q.counters.merged.Load(), Fallbacks: q.counters.fallbacks.Load()}
	for _, s := range q.shards {
		s.mu.Lock()
		stats.Depths = append(stats.Depths, s.depth()+s.parked())
		s.mu.Unlock()
	}
	return stats
}

func (s *shard) depth() int { return len(s.updates.waiting) + len(s.refreshes.waiting) }

// measure reports a batch when the function that it returns is called.
func (s *shard) measure(b Batch, oldest time.Time) (done func()) {
	began := time.Now()
	return func() {
		if report := s.queue.options.OnBatch; report != nil {
			b.Shard, b.Waited, b.Took = s.number, began.Sub(oldest), time.Since(began)
			report(b)
		}
	}
}
