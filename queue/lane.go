package queue

import (
	"slices"
	"time"
)

// lane is a side line for the updates of one row that is locked or slow. It keeps them in order,
// and out of the way of the shard's other rows. It ends when it is empty.
type lane struct{ updates }

// followLane sends an update after the earlier ones of its rows, if those are in a lane.
func (s *shard) followLane(u *update) bool {
	if len(s.lanes) == 0 {
		return false
	}
	for _, write := range u.writes {
		for _, key := range write.Keys {
			if s.lanes[key.Row()] != nil {
				s.park(u, key.Row())
				return true
			}
		}
	}
	return false
}

// park has a bound of its own, so that a locked row does not fill the shard.
func (s *shard) park(u *update, row int64) {
	l := s.lanes[row]
	if l == nil && len(s.lanes) < s.queue.options.Depth {
		l = &lane{}
		s.lanes[row] = l
		s.queue.workers.Go(func() { s.drain(l, row) })
	}
	if l == nil || s.parked() >= s.queue.options.Depth {
		u.finish(errFull)
		return
	}
	s.requeue(&l.updates, u)
}

func (s *shard) parked() int {
	n := 0
	for _, l := range s.lanes {
		n += len(l.waiting)
	}
	return n
}

func (s *shard) drain(l *lane, row int64) {
	for {
		s.queue.sideSlots <- struct{}{}
		batch := s.takeFromLane(l, row)
		if len(batch) == 0 {
			<-s.queue.sideSlots
			return
		}
		unfinished := s.queue.run(batch, true).unfinished
		<-s.queue.sideSlots

		blocked := slices.ContainsFunc(unfinished, (*update).blocked)
		s.mu.Lock()
		for _, u := range unfinished {
			s.requeue(&l.updates, u)
		}
		s.mu.Unlock()
		if blocked {
			time.Sleep(blockedPause)
		}
	}
}

// takeFromLane removes the lane if it has nothing to run.
func (s *shard) takeFromLane(l *lane, row int64) []*update {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch := l.take(s.margin(), func(u *update) bool {
		stopped := s.queue.stopped()
		if stopped {
			u.finish(errStopped)
		}
		return stopped
	})
	if len(batch) == 0 {
		delete(s.lanes, row)
	}
	return batch
}
