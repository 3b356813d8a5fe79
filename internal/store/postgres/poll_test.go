package postgres

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/test/testenv"
)

// polled is a change table on a server of its own, since any transaction there changes the snapshots.
type polled struct {
	*testing.T
	changeTable
	ctx context.Context
	app *testenv.Database
}

func newPolled(t *testing.T) *polled {
	app := testenv.StartPostgres(t, "autovacuum=off").NewDatabase(t, "CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE other (id int)")
	db, err := Driver{}.Open(app.URL(), 1, func(string) {})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	p := &polled{t, db.Changes("changes").(changeTable), ctx, app}
	p.install()
	p.drain()
	p.skips.known.expires = time.Now().Add(time.Hour)
	return p
}

func (p *polled) install() {
	items, err := p.db.Inspect(p.ctx, "items")
	require.NoError(p, err)
	statements, err := p.InstallSQL(p.ctx, []store.Watch{{Relation: items, Columns: items.Columns}})
	require.NoError(p, err)
	p.app.DB.MustExec(statements)
}

func (p *polled) read() []store.Entry {
	entries, err := p.Read(p.ctx, 0, 5000)
	require.NoError(p, err)
	return entries
}

func (p *polled) remove(entries []store.Entry) {
	var ids []int64
	for _, entry := range entries {
		ids = append(ids, entry.ID)
	}
	require.NoError(p, p.Remove(p.ctx, ids))
}

// drain returns the rows' ids of the entries that it removes, and then polls twice more.
func (p *polled) drain() (rows [][]string) {
	entries := p.read()
	for _, entry := range entries {
		rows = append(rows, entry.IDs)
	}
	p.remove(entries)
	require.Empty(p, append(p.read(), p.read()...))
	return rows
}

// walked returns how many index entries three polls visit. It asks on their connection, which first reports its counts.
func (p *polled) walked(before func()) int {
	count := func() (n int) {
		p.db.Pool.MustExec("SELECT pg_stat_force_next_flush()")
		require.NoError(p, p.db.Pool.Get(&n, "SELECT pg_stat_get_tuples_returned('changes_pkey'::regclass)"))
		return n
	}
	start := count()
	for range 3 {
		before()
		require.Empty(p, p.read())
	}
	return count() - start
}

func TestPollsDoNotWalkDeadRows(t *testing.T) {
	p := newPolled(t)
	old := p.app.DB.MustBegin()
	defer func() { _ = old.Rollback() }()
	old.MustExec("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
	p.app.DB.MustExec("INSERT INTO items SELECT generate_series(1, 1000)")
	require.Len(t, p.drain(), 1000)
	require.Zero(t, p.walked(func() { p.app.DB.MustExec("INSERT INTO other VALUES (1)") }), "while other tables change")

	p.skips.known.expires = time.Time{}
	require.InDelta(t, 1000, p.walked(func() { p.app.DB.MustExec("INSERT INTO other VALUES (1)") }), 1, "once, when the floor expires")

	p.changeTable = p.db.Changes("changes").(changeTable)
	p.drain()
	require.Zero(t, p.walked(func() {}), "by a proxy that has removed nothing, while nothing changes")
}

func TestAnEntryThatCommitsLateIsFound(t *testing.T) {
	p := newPolled(t)
	for _, readFirst := range []bool{false, true} {
		late := p.app.DB.MustBegin()
		late.MustExec("SAVEPOINT s; INSERT INTO items VALUES (1)")
		for _, id := range []string{"2", "3"} {
			p.app.DB.MustExec("INSERT INTO items VALUES (" + id + ")")
			require.Equal(t, [][]string{{id}}, p.drain())
		}
		require.NoError(t, late.Commit())
		if readFirst { // as when Redis refuses the invalidation
			require.Len(t, p.read(), 1)
		}
		require.Equal(t, [][]string{{"1"}}, p.drain())
		p.app.DB.MustExec("TRUNCATE items")
		p.drain()
	}
}

func TestIDsThatStartAgainAreFound(t *testing.T) {
	p := newPolled(t)
	raiseFloor := func() {
		p.app.DB.MustExec("TRUNCATE items; INSERT INTO items SELECT generate_series(1, 10)")
		p.drain()
		require.Greater(t, p.skips.known.floor, int64(10))
	}
	reinstall := func() {
		statements, err := p.RemoveSQL(p.ctx)
		require.NoError(t, err)
		p.app.DB.MustExec(statements)
		p.install()
	}
	raiseFloor()
	reinstall()
	require.Equal(t, [][]string{nil}, p.drain())

	reinstall()
	former := p.read()
	reinstall()
	p.remove(former)
	require.Equal(t, [][]string{nil}, p.drain(), "an entry of the new table has the id of one that was applied")

	raiseFloor()
	p.app.DB.MustExec("TRUNCATE changes RESTART IDENTITY; INSERT INTO items VALUES (11)")
	require.Equal(t, [][]string{{"11"}}, p.drain())

	raiseFloor()
	p.app.DB.MustExec("SELECT setval('changes_id_seq', 1); INSERT INTO items VALUES (12)")
	p.read()
	p.skips.known.expires = time.Time{}
	require.Equal(t, [][]string{{"12"}}, p.drain())
}

func TestTheFloorRisesWhileRemovalsKeepComing(t *testing.T) {
	s := &skips{known: skipState{incarnation: "a"}}
	s.noteRemoval("a", removal{id: 10, xid: 100})
	s.noteRemoval("a", removal{id: 20, xid: 200})
	s.noteRead(s.known, reading{incarnation: "a", snapshot: "150:201:150", fromStart: true})
	require.EqualValues(t, 10, s.known.floor)
}
