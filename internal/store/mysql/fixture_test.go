package mysql

import (
	"context"
	"database/sql"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/test/testenv"
)

// fixture has one connection, so that its session's counters show how each statement went.
type fixture struct {
	*testing.T
	ctx context.Context
	app *testenv.Database
	db  *database
}

func newFixture(t *testing.T, schema string) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, app: testenv.NewMySQLDatabase(t, schema)}
	f.db = f.open()
	return f
}

func (f *fixture) open() *database {
	db, err := Driver{}.Open(f.app.URL(), 1, func(string) {})
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, db.Close()) })
	return db.(*database)
}

// view has table t's first column as its key, and all the others as its values.
func (f *fixture) view() *store.View {
	relation, err := f.db.Inspect(f.ctx, "t")
	require.NoError(f, err)
	return &store.View{Relation: relation, Keys: relation.Columns[:1], Columns: relation.Columns[1:]}
}

// blind makes changes, each from an id and its values. The text NULL stands for NULL.
func blind(view *store.View, rows ...[]string) []store.Change {
	changes := make([]store.Change, len(rows))
	for i, row := range rows {
		changes[i] = store.Change{Row: &store.Row{View: view, IDs: row[0]}, Plain: true, Unordered: true, Blind: true}
		for j, value := range row[1:] {
			changes[i].Columns = append(changes[i].Columns, j)
			changes[i].Values = append(changes[i].Values, sql.NullString{String: value, Valid: value != "NULL"})
		}
	}
	return changes
}

// set commits such changes.
func (f *fixture) set(view *store.View, rows ...[]string) error {
	f.Helper()
	locks := []store.Lock{{ID: -1, Shared: true}}
	for i := range rows {
		locks = append(locks, store.Lock{ID: int64(i)})
	}
	tx, err := f.db.Begin(f.ctx, locks, nil, false)
	require.NoError(f, err)
	defer tx.Close()
	if err := tx.Write(blind(view, rows...)); err != nil {
		return err
	}
	return tx.Commit(time.Now().Add(time.Minute))
}

// warm commits one change. It sets the session's fencedVariable, so that the next write can be prepared.
func (f *fixture) warm(view *store.View, row ...string) {
	require.NoError(f, f.set(view, row))
}

func (f *fixture) status(name string) (n int) {
	require.NoError(f, f.db.Once(f.ctx, func(s *session) error {
		return s.query("SHOW SESSION STATUS LIKE '"+name+"'", func(row []sql.NullString) { n, _ = strconv.Atoi(row[1].String) })
	}))
	return n
}

func (f *fixture) scalar(query string) (text string) {
	f.Helper()
	require.NoError(f, f.app.DB.Get(&text, query))
	return text
}

// holder is a connection of the app's that plays a writer.
func (f *fixture) holder() (conn *sql.Conn, id string) {
	conn, err := f.app.DB.Conn(f.ctx)
	require.NoError(f, err)
	f.Cleanup(func() { _ = conn.Close() })
	require.NoError(f, conn.QueryRowContext(f.ctx, "SELECT CONNECTION_ID()").Scan(&id))
	return conn, id
}

func (f *fixture) do(conn *sql.Conn, expressions string) {
	_, err := conn.ExecContext(f.ctx, "DO "+expressions)
	require.NoError(f, err)
}

// awaitWaiter returns the connection that waits for a named lock.
func (f *fixture) awaitWaiter() (id string) {
	require.Eventually(f, func() bool {
		return f.app.DB.Get(&id, "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'") == nil
	}, time.Minute, 2*time.Millisecond)
	return id
}
