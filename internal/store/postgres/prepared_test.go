package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/test/testenv"
)

// single is a store with one connection, on a table whose row 1 holds 1.
type single struct {
	*testing.T
	db   *database
	ctx  context.Context
	app  *testenv.Database
	view *store.View
}

func newSingle(t *testing.T) *single {
	app := testenv.NewDatabase(t, "CREATE TABLE items (id int PRIMARY KEY, n int CHECK (n >= 0)); INSERT INTO items VALUES (1, 1)")
	db, err := Driver{}.Open(app.URL(), 1, func(string) {})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	items, err := db.Inspect(ctx, "items")
	require.NoError(t, err)
	return &single{t, db.(*database), ctx, app, &store.View{Relation: items, Keys: items.Columns[:1], Columns: items.Columns[1:]}}
}

func (s *single) get() string {
	row := &store.Row{View: s.view, IDs: "1"}
	_, err := s.db.Read(s.ctx, []int64{1}, []*store.Row{row})
	require.NoError(s, err)
	return row.Values[0].String
}

func (s *single) set(n string) error {
	row := &store.Row{View: s.view, IDs: "1", ForUpdate: true}
	tx, err := s.db.Begin(s.ctx, []store.Lock{{ID: 1}}, []*store.Row{row}, true)
	require.NoError(s, err)
	defer tx.Close()
	if err := tx.Write([]store.Change{{Row: row, Columns: []int{0}, Values: texts(n), Plain: true}}); err != nil {
		return err
	}
	return tx.Commit(time.Now().Add(time.Minute))
}

func (s *single) plans(aggregate string) (n int) {
	require.NoError(s, s.db.Pool.Get(&n, "SELECT "+aggregate+" FROM pg_prepared_statements"))
	return n
}

func TestABatchsStatementsArePlannedOnce(t *testing.T) {
	s := newSingle(t)
	require.ErrorContains(t, s.set("-1"), "check constraint") // The server skips the PREPARE that follows.
	for n := range 20 {
		require.NoError(t, s.set(fmt.Sprint(n)))
		require.Equal(t, fmt.Sprint(n), s.get())
	}
	require.Equal(t, 7, s.plans("count(*)"))
	require.GreaterOrEqual(t, s.plans("min(generic_plans)"), 14, "the server plans only the first five runs apart")
}

func TestPreparedStatementsFollowTheSchema(t *testing.T) {
	s := newSingle(t)
	for range 8 {
		require.NoError(t, s.set(s.get()))
	}
	s.app.DB.MustExec("ALTER TABLE items RENAME TO old; CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 7)")
	require.Equal(t, "7", s.get())
	require.NoError(t, s.set("-1"))
	s.app.DB.MustExec("CREATE TRIGGER same BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	require.ErrorIs(t, s.set("2"), store.ErrNotPlain)
}

func TestPreparedStatementsOutliveAChangeOfCollation(t *testing.T) {
	s := newSingle(t)
	for _, change := range []string{"text", `text COLLATE "POSIX"`, "varchar(9)", "int USING n::int"} {
		s.app.DB.MustExec("ALTER TABLE items DROP CONSTRAINT IF EXISTS items_n_check, ALTER n TYPE " + change)
		require.NoError(t, s.set(s.get()), change)
	}
}

func TestAPlanDoesNotOutliveItsTablesGrowth(t *testing.T) {
	s := newSingle(t)
	s.app.DB.MustExec("ALTER TABLE items SET (autovacuum_enabled = off); ANALYZE items")
	plan := func() string {
		s.get()
		var name string
		require.NoError(t, s.db.Pool.Get(&name, "SELECT max(name) FROM pg_prepared_statements")) // The read follows the probe.
		var lines []string
		require.NoError(t, s.db.Pool.Select(&lines, "EXPLAIN EXECUTE "+name+"('{1}')"))
		return fmt.Sprint(lines)
	}
	for range 8 {
		s.get()
	}
	require.Contains(t, plan(), "Seq Scan")
	s.app.DB.MustExec("INSERT INTO items SELECT generate_series(2, 20000)")
	time.Sleep(planLife)
	require.NotContains(t, plan(), "Seq Scan")
}

func TestAConditionIsReadAnewEachTime(t *testing.T) {
	s := newSingle(t)
	s.app.DB.MustExec("ALTER TABLE items ADD opens timestamptz DEFAULT now()")
	s.view.Where = "opens <= 'now'"
	for range 3 {
		require.Equal(t, "1", s.get())
		s.app.DB.MustExec("UPDATE items SET opens = now()")
	}
}

func TestAConnectionThatLosesItsStatementsIsReplaced(t *testing.T) {
	s := newSingle(t)
	require.Equal(t, "1", s.get())
	s.db.Pool.MustExec("DEALLOCATE ALL")
	require.Equal(t, "1", s.get())
}

func TestAConnectionKeepsABoundedSetOfStatements(t *testing.T) {
	s := newSingle(t)
	run := func(n int, age time.Duration) {
		require.NoError(t, s.db.Once(s.ctx, func(c *session) error {
			c.prepared.since = c.prepared.since.Add(-age)
			var got []string
			err := c.query(c.prepared.sql("*/ odd /*", func(arrayFunc) string { return fmt.Sprint("SELECT ", n) }), func(row []sql.NullString) { got = append(got, row[0].String) })
			require.Equal(t, []string{fmt.Sprint(n)}, got)
			return err
		}))
	}
	for n := range 2 * (maxPrepared + 5) {
		run(n/2, 0)
	}
	require.Equal(t, maxPrepared, s.plans("count(*)"))
	run(1000, preparedLife)
	run(1, 0)
	require.Equal(t, 2, s.plans("count(*)"))
}
