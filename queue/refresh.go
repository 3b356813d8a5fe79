package queue

import (
	"math"
	"time"
)

const (
	refreshKeys = 1024
	// refreshHold is how long a slow refresh keeps the worker from the updates behind it.
	refreshHold = 50 * time.Millisecond
	// refreshers lets a shard's next batch begin while the last one fills its keys.
	refreshers = 2
)

// refreshing is a shard's batches of refreshes that are under way. The shard's lock guards it.
type refreshing struct {
	batches    int
	unanswered bool // a batch has reads to answer, and not only keys to fill
}

// refreshBatch is what the worker hands to a refresher.
type refreshBatch struct {
	flights  []*flight
	depth    int
	answered chan struct{}
}

// runRefreshes runs the refreshes that no update is ahead of, unless that is held. It waits for their answers, up to refreshHold.
func (s *shard) runRefreshes() (readers int) {
	batch := s.takeRefreshes()
	if len(batch.flights) == 0 {
		return 0
	}
	batch.answered = make(chan struct{})
	s.batches <- batch
	select {
	case <-batch.answered:
	case <-time.After(refreshHold):
	}
	for _, f := range batch.flights {
		if f.awaited {
			readers++
		}
	}
	return readers
}

func (s *shard) takeRefreshes() refreshBatch {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch, r := refreshBatch{depth: s.depth()}, &s.refreshing
	if r.unanswered || r.batches == refreshers {
		return batch
	}
	before := uint64(math.MaxUint64)
	if len(s.updates.waiting) > 0 && !s.held() {
		before = s.updates.waiting[0].turn
	}
	if batch.flights = s.refreshes.take(before, refreshKeys); len(batch.flights) > 0 {
		r.batches, r.unanswered = r.batches+1, true
	}
	return batch
}

// refresher outlives its batches, as a new goroutine would have to grow its stack for each.
func (s *shard) refresher() {
	r := &s.refreshing
	for batch := range s.batches {
		done := s.measure(Batch{Jobs: len(batch.flights), Depth: batch.depth}, batch.flights[0].added)
		s.queue.fly(batch.flights, s.queue.fence.Refresh, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			r.unanswered = false
			close(batch.answered)
			s.announce()
		})
		done()
		s.mu.Lock()
		r.batches--
		s.announce()
		s.mu.Unlock()
	}
}
