package mysql

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
)

func TestACommitThatBeginsDuringAReadBlocksOnlyItsRow(t *testing.T) {
	for _, committing := range []bool{false, true} {
		t.Run(fmt.Sprint(committing), func(t *testing.T) {
			f := newFixture(t, `CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 0), (2, 0);
				CREATE FUNCTION gate() RETURNS int NO SQL RETURN GET_LOCK(DATABASE(), 60) - RELEASE_LOCK(DATABASE());
				CREATE VIEW t AS SELECT id, v + gate() AS v FROM a`)
			view := f.view()
			writer, id := f.holder()
			f.do(writer, "GET_LOCK(DATABASE(), 0)")
			rows := []*store.Row{{View: view, IDs: "1", Locks: store.RowLocks{Row: 1, Table: -1}}, {View: view, IDs: "2", Locks: store.RowLocks{Row: 2, Table: -1}}}
			read := make(chan error)
			go func() {
				_, err := f.db.Read(f.ctx, []int64{1, 2}, rows)
				read <- err
			}()
			f.awaitWaiter()
			if f.do(writer, f.db.locks.take(store.Lock{ID: 1}, 0, "0")); committing {
				f.do(writer, f.db.locks.takeCommit(id))
			}
			f.do(writer, "RELEASE_LOCK(DATABASE())")

			require.NoError(t, <-read)
			require.Equal(t, []bool{committing, false}, []bool{rows[0].Blocked, rows[1].Blocked})
			require.Equal(t, "0", rows[1].Values[0].String)
		})
	}
}

func TestNothingIsCommittedWithoutTheCommitLock(t *testing.T) {
	f := newFixture(t, counters)
	view := f.view()
	tx, err := f.db.Begin(f.ctx, []store.Lock{{ID: 1}}, nil, false)
	require.NoError(t, err)
	require.NoError(t, tx.Write(blind(view, []string{"1", "5"})))
	reader, _ := f.holder()
	f.do(reader, f.db.locks.takeCommit(strconv.Itoa(tx.(*transaction).id)))
	committed := make(chan error)
	go func() { committed <- tx.Commit(time.Now().Add(time.Minute)) }()
	f.app.DB.MustExec("KILL QUERY " + f.awaitWaiter())

	require.Error(t, <-committed)
	tx.Close()
	require.Equal(t, "0", f.scalar("SELECT v FROM t WHERE id = 1"))
}
