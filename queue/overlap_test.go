package queue_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/backend"
	"lockstep/queue"
)

// underTrigger is the first id whose writes are not independent.
const underTrigger = 1000

// setEach sends a plain SET for each id in a range, each from a client of its own.
func (w *world) setEach(first, last int) (clients []client) {
	for id := first; id <= last; id++ {
		clients = append(clients, w.write(&backend.Write{Keys: w.keys(fmt.Sprint("stock:", id)), Blind: true, Independent: id < underTrigger}))
	}
	return clients
}

func updateOf(first, last int) string {
	name := "update"
	for id := first; id <= last; id++ {
		name += fmt.Sprint(" ", id)
	}
	return name
}

// crowd runs one batch of so many writers.
func (w *world) crowd(writers int, took time.Duration) {
	w.set(0)
	first := w.expect("update 0")
	w.setEach(1, writers)
	first.settle()
	batch := w.expect(updateOf(1, writers))
	time.Sleep(took)
	batch.settle()
}

// overlapping passes on the first group of a crowd of 32, which has the rows 101 to 116.
func overlapping(t *testing.T, run func(w *world, first *call)) {
	inWorld(t, queue.Options{Pool: 10}, func(_ *testing.T, w *world) {
		w.crowd(32, time.Millisecond)
		w.setEach(101, 115)
		w.idle()
		w.setEach(116, 116)
		run(w, w.expect(updateOf(101, 116)))
	})
}

func TestACrowdOfWritersRunsAsTwoGroups(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		clients := w.setEach(201, 216)
		second := w.expect(updateOf(201, 216))
		first.settle()
		w.setEach(301, 316)
		third := w.expect(updateOf(301, 316))
		w.setEach(401, 418) // New writers wait for one of the two, and then make the groups larger.
		w.idle()
		w.outcomes("waiting", clients...)
		second.settle()
		w.outcomes("OK", clients...)
		w.idle()
		w.setEach(419, 425)
		w.expect(updateOf(401, 425)).settle()
		third.settle()
	})
}

func TestAWriteThatCouldMeetTheOtherGroupWaitsForIt(t *testing.T) {
	for name, writes := range map[string]func(*world) []*backend.Write{
		"its row":   func(w *world) []*backend.Write { return []*backend.Write{{Keys: w.keys("stock:116"), Step: 1}} },
		"a hot row": func(w *world) []*backend.Write { return []*backend.Write{{Keys: w.keys("stock:215"), Step: 1}} },
		"a script":  func(w *world) []*backend.Write { return []*backend.Write{{Keys: w.keys("stock:1")}} },
		"a second key": func(w *world) []*backend.Write {
			return []*backend.Write{{Keys: w.keys("stock:1", "stock:116"), Blind: true}}
		},
		"a second write": func(w *world) []*backend.Write {
			return []*backend.Write{{Keys: w.keys("stock:1"), Blind: true}, {Keys: w.keys("stock:116"), Blind: true}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			overlapping(t, func(w *world, first *call) {
				w.setEach(201, 215)
				last := w.write(writes(w)...)
				w.idle()
				first.settle()
				synctest.Wait()
				(<-w.calls).settle()
				require.Contains(w.t, last.outcome(), "OK")
			})
		})
	}
}

func TestWhatAGroupLeavesKeepsItsPlace(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		w.setEach(201, 216)
		second := w.expect(updateOf(201, 216))
		w.setEach(101, 102)
		first.settle(backend.ErrNotRun, backend.ErrBlocked)
		lane := w.expect("mayBlock 102")
		second.settle()
		w.expect("update 101 101").settle()
		lane.settle()
		w.expect("mayBlock 102").settle()
	})
}

func TestAnOverlapEndsWhenTheWritersLeaveAndThenRests(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		w.setEach(201, 201)
		first.settle()
		w.idle()
		time.Sleep(4 * time.Millisecond)
		w.expect("update 201").settle()
		w.crowd(32, 0)
		w.setEach(1, 1)
		w.expect("update 1").settle()
	})
}

func TestAMissIsAnsweredBesideTheGroups(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		reader := w.get(1)
		w.setEach(201, 215)
		second := w.expect(updateOf(201, 215))
		first.settle()
		w.expect("refresh 1").answer("v")
		w.outcomes("v", reader)
		second.settle()
	})
}

func TestOnlyALargeAndQuickBatchIsSplit(t *testing.T) {
	for writers, took := range map[int]time.Duration{31: time.Millisecond, 32: 9 * time.Millisecond} {
		inWorld(t, queue.Options{Pool: 10}, func(_ *testing.T, w *world) {
			w.crowd(writers, took)
			w.setEach(1, writers)
			w.expect(updateOf(1, writers)).settle()
		})
	}
}

func TestWritesUnderTriggersEndAnOverlap(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		w.setEach(underTrigger-15, underTrigger)
		second := w.expect(updateOf(underTrigger-15, underTrigger))
		first.settle()
		w.setEach(301, 316)
		third := w.expect(updateOf(301, 316))
		second.settle()
		w.setEach(401, 416)
		w.idle()
		third.settle()
		w.expect(updateOf(401, 416)).settle()
	})
}

func TestASmallPoolKeepsACrowdInOneBatch(t *testing.T) {
	inWorld(t, queue.Options{Pool: 7}, func(_ *testing.T, w *world) {
		w.crowd(32, time.Millisecond)
		w.setEach(1, 32)
		w.expect(updateOf(1, 32)).settle()
	})
}

func TestAMissWaitsForOneGroupAtMostAsAnOverlapEnds(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		w.setEach(201, 216)
		second := w.expect(updateOf(201, 216))
		w.get(1)
		time.Sleep(9 * time.Millisecond)
		first.settle()
		w.expect("refresh 1").answer("v")
		w.get(2)
		w.setEach(301, 301)
		second.settle()
		w.expect("refresh 2").answer("v")
		w.expect("update 301").settle()
	})
}

func TestCloseWaitsForBothGroups(t *testing.T) {
	overlapping(t, func(w *world, first *call) {
		clients := w.setEach(201, 216)
		second := w.expect(updateOf(201, 216))
		late := w.setEach(301, 301)
		w.closed = true
		closer := start(func() string { w.Close(); return "closed" })
		first.settle()
		w.outcomes("waiting", closer)
		second.settle(nil, backend.ErrNotRun)
		w.outcomes("closed", closer)
		w.outcomes("OK", clients[0])
		w.outcomes("UNAVAILABLE", clients[1], late[0])
	})
}

func TestRandomCrowdsWriteEachRowInOneBatchAtATime(t *testing.T) {
	const writers, steps = 40, 400
	inWorld(t, queue.Options{Pool: 10}, func(t *testing.T, w *world) {
		var clients sync.WaitGroup
		for seed := range uint64(writers) {
			clients.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range steps {
					write := &backend.Write{Keys: w.keys(fmt.Sprint("stock:", random.IntN(20_000))), Step: 1, Independent: true}
					w.Write([]*backend.Write{write})
					assert.NoError(t, write.Err)
					time.Sleep(time.Duration(random.IntN(500)) * time.Microsecond)
				}
			})
		}
		running, committed, overlaps := map[*call]bool{}, 0, 0
		random, due := rand.New(rand.NewPCG(1, 1)), make(chan *call)
		for committed < writers*steps {
			select {
			case c := <-w.calls:
				for other := range running {
					overlaps++
					for _, id := range strings.Fields(c.name)[1:] {
						require.NotContains(t, strings.Fields(other.name), id)
					}
				}
				running[c] = true
				require.LessOrEqual(t, len(running), 2)
				time.AfterFunc(time.Duration(1+random.IntN(3))*time.Millisecond, func() { due <- c })
			case c := <-due:
				delete(running, c)
				if committed += len(c.writes); random.IntN(30) > 0 {
					c.settle()
				} else {
					committed--
					c.settle(backend.ErrNotRun)
				}
			}
		}
		clients.Wait()
		require.Positive(t, overlaps)
	})
}
