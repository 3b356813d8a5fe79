package queue

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"lockstep/backend"
)

// shard is the jobs of some rows, and the worker that runs them in turn.
type shard struct {
	queue   *Queue
	number  int
	wake    chan struct{}
	batches chan refreshBatch // for the refreshers
	writers atomic.Int64      // the clients whose updates are waiting or running

	// Only the worker uses these.
	pacing      pacing
	overlapRest int // batches that must pass before the next overlap

	mu          sync.Mutex
	updates     updates
	refreshes   flights
	refreshing  refreshing
	gathering   gathering
	lanes       map[int64]*lane // by the row that they wait for
	closed      bool
	mostWriters int // at one time, since an overlap began
}

func (s *shard) hasRoom() bool {
	return !s.closed && s.depth() < s.queue.options.Depth
}

// refresh returns the flight that will answer the keys, or nil if the shard is full.
func (s *shard) refresh(keys []backend.Key, deadline time.Time) *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.announce()
	f := s.refreshes.join(keys, deadline, s.nextTurn(), s.hasRoom())
	if f == nil {
		return nil
	}
	if f.awaited {
		s.queue.counters.merged.Add(1)
	}
	f.awaited = true
	return f
}

func (s *shard) add(u *update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mostWriters = max(s.mostWriters, int(s.writers.Load()))
	switch u.turn = s.nextTurn(); {
	case s.closed:
		u.finish(errStopped)
	case s.hasRoom():
		s.updates.pushBack(u)
		s.announce()
	default:
		u.finish(errFull)
	}
}

// withdraw refuses an update if it is still waiting, so that it never runs.
func (s *shard) withdraw(u *update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if line := u.line; line != nil {
		at := slices.Index(line.waiting, u)
		line.waiting, u.line = slices.Delete(line.waiting, at, at+1), nil
		u.finish(errWriteTimeout)
	}
}

func (s *shard) work() {
	defer s.close()
	defer close(s.batches)
	s.pacing.timer = time.NewTimer(0)
	for !s.queue.stopped() {
		began := time.Now()
		writers, spread := s.runUpdates()
		readers := s.runRefreshes()
		switch {
		case spread && s.mayOverlap():
			s.overlap(writers)
		case writers+readers > 0:
			s.gather(writers, readers, time.Since(began))
		default:
			select {
			case <-s.wake:
			case <-s.pacing.timer.C:
			case <-s.queue.stop:
			}
		}
	}
}

func (s *shard) margin() time.Duration {
	return min(s.queue.options.WriteTimeout/10, 100*time.Millisecond)
}

// runUpdates runs a batch, and reports whether its clients' next updates may overlap.
func (s *shard) runUpdates() (clients int, spread bool) {
	s.mu.Lock()
	depth := s.depth()
	var batch []*update
	if !s.held() {
		batch = s.updates.take(s.margin(), s.followLane)
	}
	s.mu.Unlock()
	if len(batch) == 0 {
		return 0, false
	}
	if clients = len(batch); clients >= overlapCrowd {
		_, spread = rowsApart(batch, nil)
	}
	ran := s.runBatch(batch, depth)
	busy := s.pace(ran.began, clients)

	s.mu.Lock()
	defer s.mu.Unlock()
	if busy {
		s.refill(ran.evicted)
	}
	s.putBack(ran.unfinished)
	return clients, spread && ran.smooth()
}

func (s *shard) runBatch(batch []*update, depth int) outcome {
	if len(batch) == 0 {
		return outcome{}
	}
	report := Batch{Writes: true, Depth: depth}
	for _, u := range batch {
		report.Jobs += len(u.writes)
	}
	defer s.measure(report, batch[0].added)()
	return s.queue.run(batch, false)
}

// putBack takes the updates that a batch has left. It needs the lock.
func (s *shard) putBack(unfinished []*update) {
	for _, u := range unfinished {
		if u.blocked() {
			s.park(u, u.writes[0].Blocker)
		} else {
			s.requeue(&s.updates, u)
		}
	}
}

// requeue puts back an update that came out of a batch. Its caller may already have tried to withdraw it.
func (s *shard) requeue(line *updates, u *update) {
	if time.Until(u.deadline) <= 0 {
		u.finish(errWriteTimeout)
		return
	}
	line.reinsert(u)
}

func (s *shard) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for len(s.updates.waiting) > 0 {
		s.updates.popFront().finish(errStopped)
	}
}
