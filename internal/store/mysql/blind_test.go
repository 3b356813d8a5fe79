package mysql

import (
	"database/sql"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/test/testenv"
)

const counters = "CREATE TABLE t (id int PRIMARY KEY, v int CHECK (v >= 0)); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0);"

func TestBlindWritesOfNearSizesShareTheirPreparedStatements(t *testing.T) {
	f := newFixture(t, counters)
	view := f.view()
	f.warm(view, "1", "1")
	f.warm(view, "1", "1")
	prepares, executes, sets := f.status("Com_stmt_prepare"), f.status("Com_stmt_execute"), f.status("Com_set_option")
	require.NoError(t, f.set(view, []string{"1", "10"}, []string{"2", "NULL"}, []string{"3", "0"}))
	require.Equal(t, "10,null,0", f.scalar("SELECT GROUP_CONCAT(IFNULL(v, 'null') ORDER BY id) FROM t"))
	require.Equal(t, prepares, f.status("Com_stmt_prepare"))
	if testenv.IsMariaDB(t) {
		require.Equal(t, executes+2, f.status("Com_stmt_execute"))
		require.Equal(t, sets+3, f.status("Com_set_option"), "one takes the rows' locks, one the commit lock, and one frees them")
	} else {
		require.Equal(t, executes+1, f.status("Com_stmt_execute"))
		require.Equal(t, sets+4, f.status("Com_set_option"), "and one precedes the write")
	}
	require.ErrorIs(t, f.set(view, []string{"1", "11"}, []string{"4", "4"}), store.ErrUntouched)
	require.ErrorAs(t, f.set(view, []string{"1", "11"}, []string{"2", "-1"}), new(store.Refusal))
	require.Equal(t, "10", f.scalar("SELECT v FROM t WHERE id = 1"))
}

func TestBlindWritesHonourKeepAndUndo(t *testing.T) {
	f := newFixture(t, counters)
	view := f.view()
	f.warm(view, "1", "1")
	tx, err := f.db.Begin(f.ctx, nil, nil, false)
	require.NoError(t, err)
	defer tx.Close()
	write := func(id string) { require.NoError(t, tx.Write(blind(view, []string{id, "9"}))) }
	require.Error(t, tx.Write(blind(view, []string{"1", "-1"})))
	require.NoError(t, tx.Undo())
	write("2")
	tx.Keep()
	write("3")
	require.NoError(t, tx.Undo())
	require.NoError(t, tx.Commit(time.Now().Add(time.Minute)))
	require.Equal(t, "1,9,0", f.scalar("SELECT GROUP_CONCAT(v ORDER BY id) FROM t"))
}

// Each pair of values goes to one table by a prepared statement, if it can, and to another as text.
func TestArgumentsMeanWhatLiteralsDo(t *testing.T) {
	texts := []string{"NULL", "7", " +7 ", "-0", "1.5", "1e2", "18446744073709551615", "-9223372036854775808", "abc", "", "a ", "é😀", "it's", `a\b`, "a\x00b",
		"?", "a", "2026-03-01", "2026-03-01 10:20:30.7", `{"a": 1}`, "\xff"}
	for _, c := range []struct{ key, one, two, value string }{
		{"int", "1", "2", "int"},
		{"bigint unsigned", "9223372036854775807", "2", "bigint unsigned"},
		{"bigint unsigned", "18446744073709551615", "2", "bigint"},
		{"decimal(9,2)", "1", "2", "decimal(5,1)"},
		{"date", "2026-03-01", "2026-03-02", "datetime"},
		{"year", "2026", "2027", "double"},
		{"varchar(8) COLLATE utf8mb4_bin", "é", "É", "varchar(4)"},
		{"varchar(8) CHARACTER SET latin1 COLLATE latin1_bin", "a", "A", "varchar(8) CHARACTER SET latin1"},
		{"int", "1", "2", "enum('a', '7')"},
		{"int", "1", "2", "bit(8)"},
		{"int", "1", "2", "json"},
		{"int", "1", "2", "blob"},
	} {
		t.Run(c.key+" to "+c.value, func(t *testing.T) {
			t.Parallel()
			schema := fmt.Sprintf("CREATE TABLE t (id %s PRIMARY KEY, v %s, w int); INSERT INTO t (id) VALUES ('%s'), ('%s')", c.key, c.value, c.one, c.two)
			byArguments, byText := newFixture(t, schema), newFixture(t, schema)
			outcome := func(f *fixture, view *store.View, a, b string) string {
				err := f.set(view, []string{c.one, a, "1"}, []string{c.two, b, "2"})
				return fmt.Sprint(err == nil, f.scalar("SELECT GROUP_CONCAT(IFNULL(HEX(CONCAT(v)), 'null'), '/', IFNULL(w, 0) ORDER BY id) FROM t"))
			}
			one, other := byArguments.view(), byText.view()
			for i, a := range texts {
				for _, b := range []string{a, "NULL", texts[(i+1)%len(texts)]} {
					byArguments.warm(one, c.one, "NULL")
					byText.warm(other, c.one, "NULL")
					require.NoError(t, byText.db.Once(byText.ctx, func(s *session) error { s.fencing = ""; return nil }))
					require.Equal(t, outcome(byText, other, a, b), outcome(byArguments, one, a, b), "%q and %q", a, b)
				}
			}
		})
	}
}

func TestAPreparedWriteFollowsAMigrationAndDoesNotWaitForOne(t *testing.T) {
	if !testenv.IsMariaDB(t) {
		return // MySQL's writes are never prepared.
	}
	f := newFixture(t, counters)
	view := f.view()
	f.warm(view, "1", "1")
	require.NoError(t, f.db.Once(f.ctx, func(s *session) error { return s.exec("SET lock_wait_timeout = 3600, innodb_lock_wait_timeout = 3600") }))
	app, err := f.app.DB.Connx(f.ctx)
	require.NoError(t, err)
	defer app.Close()
	run := func(statements string) {
		_, err := app.ExecContext(f.ctx, statements)
		require.NoError(t, err)
	}
	for range 2 { // while it is prepared, and while it runs
		run("LOCK TABLES t WRITE")
		require.ErrorIs(t, f.set(view, []string{"1", "2"}), store.ErrBusy)
		run("UNLOCK TABLES")
		f.warm(view, "1", "1")
	}
	run("BEGIN; UPDATE t SET v = 5 WHERE id = 2")
	require.ErrorIs(t, f.set(view, []string{"1", "2"}, []string{"2", "2"}), store.ErrBusy)
	run("COMMIT; ALTER TABLE t ADD extra int FIRST, MODIFY v bigint; CREATE TRIGGER doubled BEFORE UPDATE ON t FOR EACH ROW SET NEW.v = 2 * NEW.v")
	f.warm(view, "1", "5000000000")
	require.Equal(t, "10000000000,5,0", f.scalar("SELECT GROUP_CONCAT(v ORDER BY id) FROM t"))
	run("ALTER TABLE t DROP v")
	require.ErrorAs(t, f.set(view, []string{"1", "2"}), new(store.Refusal))
}

func TestAnUnfencedBlindWriteIsRecordedAfterAFencedOne(t *testing.T) {
	f := newFixture(t, counters)
	plain, fenced := f.view(), f.view()
	fenced.FencedFrom = "changes"
	install, err := f.db.Changes("changes").InstallSQL(f.ctx, []store.Watch{plain.Watch()})
	require.NoError(t, err)
	require.NoError(t, f.db.Execute(f.ctx, install))
	f.app.DB.MustExec("DELETE FROM changes")
	for i, view := range []*store.View{fenced, fenced, plain, plain, fenced} {
		f.warm(view, "1", strconv.Itoa(i))
	}
	require.Equal(t, "2", f.scalar("SELECT count(*) FROM changes"))

	f.warm(plain, "1", "1")
	require.Error(t, f.set(fenced, []string{"1", "-1"}), "it fails after it has set the variable")
	f.warm(plain, "1", "2")
	require.Equal(t, "4", f.scalar("SELECT count(*) FROM changes"))
}

// A frozen proxy's locks go only by the short wait_timeout, so no lock may be held without it.
func TestPreparedLocksComeAllWithTheirTimeoutOrNotAtAll(t *testing.T) {
	f := newFixture(t, "")
	locks := []store.Lock{{ID: -1, Shared: true}, {ID: 7}, {ID: 8}}
	try := func() (state string, failure error) {
		require.NoError(t, f.db.Once(f.ctx, func(s *session) error {
			statement, ok := f.db.locks.allOrNone("wait_timeout = 9", locks, s.id)
			require.True(t, ok)
			_, failure = s.execPrepared(statement)
			return s.query("SELECT CONCAT_WS(' ', @@wait_timeout, @@autocommit + 0, RELEASE_ALL_LOCKS() > 0);"+resetSQL, func(row []sql.NullString) { state = row[0].String })
		}))
		return state, failure
	}
	state, err := try()
	require.NoError(t, err)
	require.Equal(t, "9 0 1", state)

	other, err := f.open().Begin(f.ctx, locks[2:], nil, false)
	require.NoError(t, err)
	defer other.Close()
	state, err = try()
	require.ErrorAs(t, err, new(store.Refusal))
	require.Equal(t, fmt.Sprint(idleSeconds, " 1 0"), state)
}

func TestWritesGoOnWhenTheServerPreparesNoMore(t *testing.T) {
	f := newFixture(t, counters)
	defer f.app.DB.MustExec("SET GLOBAL max_prepared_stmt_count = DEFAULT")
	f.app.DB.MustExec("SET GLOBAL max_prepared_stmt_count = 0")
	view := f.view()
	for i := range 3 {
		f.warm(view, "1", strconv.Itoa(i))
	}
	require.Equal(t, "2", f.scalar("SELECT v FROM t WHERE id = 1"))
	require.LessOrEqual(t, f.status("Com_stmt_prepare"), 1)
}

func TestAFailedScriptLeavesNoConnectionInAnotherDatabase(t *testing.T) {
	f := newFixture(t, "")
	require.ErrorAs(t, f.db.Execute(f.ctx, "USE information_schema; DO nothing"), new(store.Refusal))
	rows, err := f.db.ask(f.ctx, "SELECT DATABASE()")
	require.NoError(t, err)
	require.Equal(t, [][]string{{f.db.schema}}, rows)
}
