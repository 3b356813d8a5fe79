// Package storetest holds every database to the interfaces of package store.
package storetest

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
)

// Target is a database under test, with the few things that standard SQL leaves open.
type Target struct {
	Driver store.Driver
	// Create makes an empty database for one test, and returns its URL and an app's own connection to it.
	Create func(t *testing.T) (url string, app *sql.DB)
	// NewGate makes a closed gate in the app's database.
	NewGate          func(t *testing.T, app *sql.DB) Gate
	BinaryType       string // of a column that takes any bytes
	CaselessType     string // of a text column that ignores case
	OneWriter        bool   // a transaction keeps out all others, whichever rows it locks
	NoPartialIndexes bool
	// Rewrite puts the suite's SQL into the database's dialect. It may be nil.
	Rewrite func(statements string) string
}

// Gate stops a query in mid-run, so that a test can force a race.
type Gate struct {
	SQL   string // an expression that waits for Open
	Await func() // returns once a query waits
	Open  func()
}

// Run runs the suite.
func Run(t *testing.T, target Target) {
	for name, test := range map[string]func(*fixture){
		"the probe sees a writer's locks":         probeSeesWriter,
		"the probe comes before the read":         probePrecedesRead,
		"a free lock means a committed value":     freeLockMeansCommitted,
		"a read is one snapshot":                  readIsOneSnapshot,
		"a lock has one writer":                   lockHasOneWriter,
		"a row that the app locked is busy":       appLockIsBusy,
		"only shared locks admit many proxies":    claimFollowsLocks,
		"writes show what was stored":             writesShowStored,
		"undo goes back to the last keep":         undoStopsAtKeep,
		"a refusal spares the kept work":          refusalSparesKeptWork,
		"a write changes exactly one row":         writeReachesOneRow,
		"odd text stays text":                     oddTextStaysText,
		"binary values keep their bytes":          binaryKeepsBytes,
		"inspection describes the schema":         inspectionDescribesSchema,
		"a view with no index is reported":        unindexedViewIsReported,
		"a scratch table is filled":               scratchIsFilled,
		"listing pages through the ids":           listingPages,
		"a condition hides rows":                  conditionHidesRows,
		"a condition bounds writes":               conditionBoundsWrites,
		"a condition stays one expression":        conditionStaysOneExpression,
		"a partial index identifies rows":         partialIndexIdentifies,
		"an invalid condition is refused":         invalidConditionIsRefused,
		"related rows are found":                  relatedRowsAreFound,
		"ids of another type match nothing":       foreignIDsMatchNothing,
		"equal spellings are all related":         equalSpellingsAreAllRelated,
		"a migration changes the version":         migrationChangesVersion,
		"a trace finds the tables behind":         traceFindsTables,
		"a write in turn needs its row as it was": writeInTurnChecksItsRow,
		"triggers come and go":                    triggersComeAndGo,
		"triggers record outside writes":          triggersRecordOutsideWrites,
		"blind writes find their rows":            blindWritesFindTheirRows,
		"padded ids are pending":                  paddedIDsArePending,
		"fenced writes are not recorded":          fencedWritesAreNotRecorded,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, target))
		})
	}
}

// timeout ends a test that hangs.
const timeout = time.Minute

const schema = `CREATE TABLE items (id bigint PRIMARY KEY, name text, stock integer NOT NULL CHECK (stock >= 0));
	INSERT INTO items VALUES (1, 'cup', 10), (2, NULL, 20)`

// fixture is one test's database. Its methods fail the test on any error.
type fixture struct {
	*testing.T
	Target
	ctx   context.Context
	url   string
	app   *sql.DB
	db    store.DB
	stock *store.View // of items, by id
}

func newFixture(t *testing.T, target Target) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	f := &fixture{T: t, Target: target, ctx: ctx}
	f.url, f.app = target.Create(t)
	f.exec(schema)
	var err error
	f.db, err = target.Driver.Open(f.url, 4, func(string) {})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, f.db.Close()) })
	_, err = f.db.Prepare(ctx)
	require.NoError(t, err)
	f.stock = f.view("items", "id", "stock")
	return f
}

func (f *fixture) dialect(statements string) string {
	if f.Rewrite == nil {
		return statements
	}
	return f.Rewrite(statements)
}

func (f *fixture) exec(statements string) {
	f.Helper()
	_, err := f.app.ExecContext(f.ctx, f.dialect(statements))
	require.NoError(f, err)
}

// view takes its keys and columns as lists with spaces.
func (f *fixture) view(table, keys, columns string) *store.View {
	f.Helper()
	relation, err := f.db.Inspect(f.ctx, table)
	require.NoError(f, err)
	return f.viewOf(relation, keys, columns)
}

func (f *fixture) queryView(query, columns string) *store.View {
	f.Helper()
	relation, err := f.db.InspectQuery(f.ctx, f.dialect(query))
	require.NoError(f, err)
	return f.viewOf(relation, "id", columns)
}

func (f *fixture) viewOf(relation *store.Relation, keys, columns string) *store.View {
	f.Helper()
	find := func(names string) (found []store.Column) {
		for name := range strings.FieldsSeq(names) {
			column, err := relation.Column(name)
			require.NoError(f, err)
			found = append(found, column)
		}
		return found
	}
	return &store.View{Relation: relation, Keys: find(keys), Columns: find(columns)}
}

// read returns a row's committed values.
func (f *fixture) read(view *store.View, ids ...string) []sql.NullString {
	f.Helper()
	r := row(view, ids...)
	_, err := f.db.Read(f.ctx, nil, []*store.Row{r})
	require.NoError(f, err)
	require.False(f, r.Ambiguous)
	return r.Values
}

// closeOnce lets a test close a transaction before its cleanup does.
type closeOnce struct {
	store.Tx
	closed bool
}

func (tx *closeOnce) Close() {
	if !tx.closed {
		tx.closed = true
		tx.Tx.Close()
	}
}

// begin may block, which frees statements from a time limit that a busy machine could pass.
func (f *fixture) begin(locks []store.Lock, rows ...*store.Row) store.Tx {
	f.Helper()
	inner, err := f.db.Begin(f.ctx, locks, rows, true)
	require.NoError(f, err)
	tx := &closeOnce{Tx: inner}
	f.Cleanup(tx.Close)
	return tx
}

func (f *fixture) write(tx store.Tx, changes ...store.Change) {
	f.Helper()
	require.NoError(f, tx.Write(changes))
}

func (f *fixture) commit(tx store.Tx) {
	f.Helper()
	require.NoError(f, tx.Commit(time.Now().Add(timeout)))
	tx.Close()
}

// apply writes and commits.
func (f *fixture) apply(changes ...store.Change) {
	f.Helper()
	tx := f.begin(nil)
	f.write(tx, changes...)
	f.commit(tx)
}

// refuse requires that a change is refused, and commits what Undo leaves.
func (f *fixture) refuse(c store.Change) error {
	f.Helper()
	tx := f.begin(nil)
	err := tx.Write([]store.Change{c})
	require.ErrorAs(f, err, new(store.Refusal))
	require.NoError(f, tx.Undo())
	f.commit(tx)
	return err
}

func row(view *store.View, ids ...string) *store.Row {
	return &store.Row{View: view, IDs: strings.Join(ids, store.Separator)}
}

func forUpdate(view *store.View, ids ...string) *store.Row {
	r := row(view, ids...)
	r.ForUpdate = true
	return r
}

// change writes the view's first columns.
func change(verb store.Verb, r *store.Row, texts ...string) store.Change {
	c := store.Change{Row: r, Verb: verb, Values: values(texts...)}
	for i := range texts {
		c.Columns = append(c.Columns, i)
	}
	return c
}

func values(texts ...string) (out []sql.NullString) {
	for _, text := range texts {
		out = append(out, sql.NullString{String: text, Valid: true})
	}
	return out
}

// pages gathers a listing one row at a time, so that every row ends a page.
func (f *fixture) pages(next func(after []string, limit int) ([][]string, error)) (all [][]string) {
	f.Helper()
	for after := []string(nil); ; {
		page, err := next(after, 1)
		require.NoError(f, err)
		if len(page) == 0 {
			whole, err := next(nil, len(all)+1)
			require.NoError(f, err)
			require.True(f, slices.EqualFunc(all, whole, slices.Equal), "in pages %q, at once %q", all, whole)
			return all
		}
		require.Len(f, page, 1)
		require.NotContains(f, all, page[0])
		all, after = append(all, page[0]), page[0]
	}
}
