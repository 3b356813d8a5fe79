package queue_test

import (
	"testing"
	"time"

	"lockstep/queue"
)

// busy runs a batch of eight clients that takes a millisecond.
func (w *world) busy() {
	w.set(0)
	first := w.expect("update 0")
	for id := 1; id <= 8; id++ {
		w.set(id)
	}
	first.settle()
	batch := w.expect("update 1 2 3 4 5 6 7 8")
	time.Sleep(time.Millisecond)
	batch.settle()
}

func TestClientsThatComeStraightBackShareABatchAgain(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.busy()
		for id := 8; id > 0; id-- {
			w.idle()
			w.set(id)
		}
		w.expect("update 8 7 6 5 4 3 2 1").settle()
	})
}

func TestAWaitInVainIsShortAndNotRepeated(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.busy()
		w.set(9)
		w.idle()
		time.Sleep(2 * time.Millisecond) // twice as long as the batch took
		w.expect("update 9").settle()

		w.busy()
		w.set(9)
		w.expect("update 9").settle()
	})
}

func TestReadersThatComeStraightBackSplitEvenly(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.get(0)
		first := w.expect("refresh 0")
		for id := 1; id <= 8; id++ {
			w.get(id)
		}
		first.answer("v")
		batch := w.expect("refresh 1 2 3 4 5 6 7 8")
		time.Sleep(time.Millisecond)
		batch.answer("v")
		for id := 1; id <= 4; id++ {
			w.idle()
			w.get(id)
		}
		w.expect("refresh 1 2 3 4").answer("v")
	})
}
