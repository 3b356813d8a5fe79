package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/backend"
	"lockstep/queue"
)

// twoWriters runs a batch of two clients.
func (w *world) twoWriters() {
	w.set(0)
	first := w.expect("update 0")
	w.set(1)
	w.set(2)
	first.settle()
	w.expect("update 1 2").settle()
}

func TestABusyProxyLetsAFewWritesGather(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.SetBacklog(20)
		w.twoWriters()
		w.set(3)
		time.Sleep(15 * time.Millisecond)
		w.set(4)
		w.get(5)
		w.expect("refresh 5").answer("v") // A miss does not wait with them.
		w.idle()
		time.Sleep(time.Millisecond)
		w.expect("update 3 4").settle()

		w.set(6, 7, 8, 9, 10)
		w.idle()
		w.set(11)
		w.expect("update 6 7 8 9 10 11").settle()
	})
}

func TestWritesAreNotHeldOnAnIdleProxyOrForALoneWriter(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.twoWriters()
		w.set(3)
		w.expect("update 3").settle()
	})
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.SetBacklog(20)
		for range 3 {
			w.set(3)
			w.expect("update 3").settle()
		}
	})
}

func TestOnlyABusyProxyRefillsAndOnlyWhatWasCached(t *testing.T) {
	for backlog, refills := range map[float64]bool{0: false, 20: true} {
		inWorld(t, queue.Options{}, func(t *testing.T, w *world) {
			w.SetBacklog(backlog)
			w.set(1, 2, 3, 4)
			batch := w.expect("update 1 2 3 4")
			for i, write := range batch.writes {
				write.WasCached = i != 1
			}
			reader := w.get(4)
			batch.settle(backend.Rejected.Because("no"))
			w.expect(map[bool]string{false: "refresh 4", true: "refresh 4 3"}[refills]).answer("v")
			w.outcomes("v", reader)
			require.Zero(t, w.Stats().Merged)
		})
	}
}

func TestAKeyThatNobodyReadsIsNotRefilledForEver(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.SetBacklog(20)
		for write := 1; write <= 17; write++ { // The last finds a reader's fill.
			w.set(1, 1)
			batch := w.expect("update 1 1")
			batch.writes[0].WasCached, batch.writes[1].WasCached = true, true
			if batch.settle(); write != 16 {
				w.expect("refresh 1").answer("v")
			}
			w.idle()
		}
	})
}
