package queue_test

import (
	"database/sql"
	"sync"
	"testing"
	"time"

	"lockstep/backend"
	"lockstep/queue"
)

func TestMissJoinsOnlyARefreshThatHasNotBegun(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		first := w.get(1)
		begun := w.expect("refresh 1")
		a, b, other := w.get(1), w.get(1), w.get(2)
		begun.answer("old")
		w.outcomes("old", first)
		w.outcomes("waiting", a, b)
		w.expect("refresh 1 2").answer("new")
		w.outcomes("new", a, b, other)
	})
}

func TestMissWaitsForTheWritesBeforeIt(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.set(2)
		running := w.expect("update 2")
		w.set(1)
		reader := w.get(1)
		running.settle()
		w.expect("update 1").settle()
		w.expect("refresh 1").answer("new")
		w.outcomes("new", reader)
	})
}

func TestSlowRefreshDoesNotHoldUpWrites(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		w.get(1)
		slow := w.expect("refresh 1")
		writer := w.set(2)
		time.Sleep(100 * time.Millisecond)
		w.expect("update 2").settle()
		w.outcomes("OK", writer)
		slow.answer("")
	})
}

func TestDirectReadsAreMergedAndBounded(t *testing.T) {
	const readWait = 200 * time.Millisecond
	inWorld(t, queue.Options{ReadWait: readWait, WriteTimeout: time.Hour}, func(_ *testing.T, w *world) {
		w.set(9)
		backlog := w.expect("update 9")
		late := func(id int) client {
			reader := w.get(id)
			time.Sleep(readWait - time.Nanosecond)
			w.idle()
			time.Sleep(time.Nanosecond)
			return reader
		}
		a := late(1)
		first := w.expect("query 1")
		b := late(1)
		second := w.expect("query 1")
		c, d := late(1), late(1)
		w.idle()

		first.answer("a")
		second.answer("b")
		w.expect("query 1").answer("rest")
		w.outcomes("a", a)
		w.outcomes("b", b)
		w.outcomes("rest", c, d)
		backlog.settle()
		w.expect("refresh 1").answer("")
	})
}

func TestOverflowLeavesRoomForAdmittedReads(t *testing.T) {
	const readWait = 200 * time.Millisecond
	inWorld(t, queue.Options{Depth: 1, ReadWait: readWait, WriteTimeout: time.Hour}, func(_ *testing.T, w *world) {
		w.set(9)
		backlog := w.expect("update 9")
		admitted := w.get(1)
		w.get(2)
		first := w.expect("query 2")
		w.get(3)
		second := w.expect("query 3")
		overflow := []client{w.get(4), w.get(5), w.get(6)}
		w.outcomes("UNAVAILABLE", w.get(7))
		time.Sleep(readWait)
		w.idle()

		first.answer("")
		w.expect("query 4 5 6 1").answer("direct")
		w.outcomes("direct", append(overflow, admitted)...)
		second.answer("")
		backlog.settle()
		w.expect("refresh 1").answer("")
	})
}

func TestReadOfALockedTableIsTriedAgain(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		reader := w.get(1)
		for _, name := range []string{"refresh 1", "query 1"} {
			c := w.expect(name)
			c.finish(func() { c.reads[0].Err = backend.ErrBlocked })
		}
		time.Sleep(100 * time.Millisecond)
		w.expect("query 1").answer("one")
		w.outcomes("one", reader)
	})
}

func TestReadThatTimedOutIsNotRunLater(t *testing.T) {
	inWorld(t, queue.Options{ReadTimeout: time.Second, WriteTimeout: time.Hour}, func(_ *testing.T, w *world) {
		w.set(9)
		backlog := w.expect("update 9")
		reader := w.get(1)
		time.Sleep(2 * time.Second)
		w.outcomes("UNAVAILABLE", reader)
		w.expect("query 1").answer("")
		backlog.settle()
	})
}

// answerEarly answers the reads side by side, and leaves the call to its fills.
func (c *call) answerEarly(value string) {
	var answers sync.WaitGroup
	defer answers.Wait()
	for _, read := range c.reads {
		read.Values = []backend.Value{{sql.NullString{String: value, Valid: true}}}
		answers.Go(read.Answered)
	}
}

func TestTheNextBatchBeginsWhileOneFills(t *testing.T) {
	inWorld(t, queue.Options{}, func(_ *testing.T, w *world) {
		one := w.get(1)
		first := w.expect("refresh 1")
		two, five := w.get(2), w.get(5)
		time.Sleep(60 * time.Millisecond) // The worker stops waiting, but a slow read holds only one connection.
		w.idle()
		first.answerEarly("a")
		second := w.expect("refresh 2 5")
		three := w.get(3)
		second.answerEarly("b")
		w.outcomes("a", one)
		w.outcomes("b", two, five)
		w.idle() // Fills do not pile up.
		w.set(4)
		w.expect("update 4").settle()
		first.finish(func() {})
		w.expect("refresh 3").answer("c")
		w.outcomes("c", three)
		second.finish(func() {})
	})
}
