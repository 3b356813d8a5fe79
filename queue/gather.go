package queue

import (
	"time"

	"lockstep/backend"
)

const (
	// crowd is the fewest jobs in a shard for which waiting for more pays.
	crowd = 6
	// longestGather is the most that gathering adds to a job's wait.
	longestGather = 4 * time.Millisecond
	// gatherRest is how many batches go without after a wait that was in vain.
	gatherRest = 8
)

// gathering is what a shard knows of its clients' habits. The shard's lock guards it.
type gathering struct {
	wanted  int    // the depth that the worker is waiting for
	arrived int    // jobs since the last batch ended
	turn    uint64 // the queue's at that time
	rest    int
}

// gather gives the clients that a batch has just answered a moment to come back. Without it they split
// into two groups that take turns, and each group pays for a batch's round trips and commit.
// Readers pay no commit, and do best as two even groups: one is answered while the other is read.
func (s *shard) gather(writers, readers int, took time.Duration) {
	groups := 1
	if readers > writers {
		groups = 2
	}
	if s.expect(writers+readers, groups) {
		s.awaitWanted(min(2*took, longestGather))
	}
}

func (s *shard) awaitWanted(limit time.Duration) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for late := false; !s.gathered(late); {
		select {
		case <-s.wake:
		case <-timer.C:
			late = true
		}
	}
}

// expect reports whether to wait. Of the clients answered, it expects this shard's recent share.
func (s *shard) expect(answered, groups int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, turn, depth := &s.gathering, s.queue.turns.Load(), s.depth()
	expected := answered
	if turn > g.turn {
		expected = answered * g.arrived / int(turn-g.turn)
	}
	g.arrived, g.turn, g.rest = 0, turn, max(g.rest-1, 0)
	if expected = min(expected, s.mostWanted()-depth); expected <= 0 || g.rest > 0 || depth+expected < crowd {
		return false
	}
	if share := (depth + expected + groups - 1) / groups; share > depth {
		g.wanted = share
	}
	return g.wanted > 0
}

func (s *shard) mostWanted() int { return min(backend.BatchKeys, s.queue.options.Depth) / 2 }

func (s *shard) gathered(late bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := &s.gathering
	missing := g.wanted - s.depth()
	if missing > 0 && !late {
		return false
	}
	if missing > g.wanted/5 { // These clients do not wait for one reply to send the next request.
		g.rest = gatherRest
	}
	g.wanted = 0
	return true
}

// nextTurn numbers a new job. Like announce, it needs the lock.
func (s *shard) nextTurn() uint64 {
	s.gathering.arrived++
	return s.queue.turns.Add(1)
}

// announce wakes the worker for the waiting jobs, unless it is waiting for more.
func (s *shard) announce() {
	if s.depth() >= s.gathering.wanted {
		signal(s.wake)
	}
}
