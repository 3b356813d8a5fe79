package queue

import (
	"slices"
	"time"

	"lockstep/backend"
)

const (
	// overlapCrowd is the fewest writers for whom two groups repay the second commit.
	overlapCrowd = 32
	// quickBatch is the longest that a batch of theirs takes. A slower one waits for distance, the disk or a lock.
	quickBatch = 8 * time.Millisecond
	// overlapRest is the fewest batches from the start of one overlap to the next, as one that ends at once is a loss.
	overlapRest = 32
)

// group is a batch of updates that runs beside its worker. The zero group is empty.
type group struct {
	batch []*update
	depth int
	rows  []int64
	ended chan outcome
}

// overlap splits a crowd of writers into two groups, each with its own transaction, so that the database works
// for one while the other gets its replies. It returns once the updates cease to suit that, with neither under way.
func (s *shard) overlap(clients int) {
	s.mu.Lock()
	s.mostWriters = clients
	s.mu.Unlock()
	s.overlapRest = overlapRest
	groups := make(chan group)
	defer close(groups)
	for range 2 { // They outlive their batches, as the refreshers do.
		s.queue.workers.Go(func() { s.runGroups(groups) })
	}
	var last group
	for !s.queue.stopped() {
		next := s.takeGroup(last)
		if next.ended != nil {
			groups <- next
		}
		smooth := s.endGroup(last)
		s.runRefreshes()
		if last = next; last.ended == nil || !smooth {
			break
		}
		s.overlapRest--
	}
	s.endGroup(last)
	s.runRefreshes()
}

// mayOverlap follows a batch that could have been split.
func (s *shard) mayOverlap() bool {
	s.overlapRest = max(s.overlapRest-1, 0)
	return s.overlapRest == 0 && cap(s.queue.sideSlots) >= 2
}

// takeGroup waits for half of the writers, and takes a side slot for them.
// The group is empty if fewer come, or if they may not run beside the last.
func (s *shard) takeGroup(last group) group {
	s.mu.Lock()
	wanted := min(s.mostWriters/2, s.mostWanted())
	s.gathering.wanted = wanted
	s.mu.Unlock()
	s.awaitWanted(longestGather)

	s.mu.Lock()
	defer s.mu.Unlock()
	depth, size := s.depth(), min(len(s.updates.waiting), (s.mostWriters+1)/2, backend.BatchKeys)
	rows, apart := rowsApart(s.updates.waiting[:size], last.rows)
	if depth < wanted || size == 0 || !apart {
		return group{}
	}
	select {
	case s.queue.sideSlots <- struct{}{}:
	default:
		return group{}
	}
	front := updates{waiting: s.updates.waiting[:size]}
	s.updates.waiting = s.updates.waiting[size:]
	return group{batch: front.take(s.margin(), s.followLane), depth: depth, rows: rows, ended: make(chan outcome, 1)}
}

func (s *shard) runGroups(groups <-chan group) {
	for g := range groups {
		ran := s.runBatch(g.batch, g.depth)
		<-s.queue.sideSlots
		g.ended <- ran
	}
}

// endGroup waits for a group, and reports whether the overlap may go on.
func (s *shard) endGroup(g group) (smooth bool) {
	if g.ended == nil {
		return true
	}
	ran := <-g.ended
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putBack(ran.unfinished)
	return ran.smooth()
}

// smooth ends an overlap that meets writes under triggers, as two such transactions may deadlock, like those of two shards.
func (o outcome) smooth() bool {
	return o.independent && len(o.unfinished) == 0 && o.took <= quickBatch
}

// rowsApart reports whether each update is one SET or counter step, on a row of its own that is none of the others.
// Two such batches do not wait for each other's row locks, and no write overtakes an earlier one to its row.
func rowsApart(batch []*update, others []int64) (rows []int64, apart bool) {
	rows = make([]int64, 0, len(batch))
	for _, u := range batch {
		write := u.writes[0]
		row := write.Keys[0].Row()
		if u.keys() > 1 || !write.Blind && write.Step == 0 || slices.Contains(rows, row) || slices.Contains(others, row) {
			return nil, false
		}
		rows = append(rows, row)
	}
	return rows, true
}
