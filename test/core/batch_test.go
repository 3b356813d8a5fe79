package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/backend"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

const rejected = string(backend.Rejected)

func TestCounterStepsAreMergedOnlyWhereThatCannotBeSeen(t *testing.T) {
	t.Parallel()
	down := []int64{-1, -1, -1, -1}
	cases := []struct {
		table, column, extra, start string
		steps                       []int64
		want                        []string
		merged                      bool
	}{
		{table: "unchecked", column: "bigint", start: "4", steps: down, want: []string{"3", "2", "1", "0"}, merged: true},
		{table: "ranged", column: "int CHECK (stock BETWEEN -5 AND 9)", start: "4", steps: down, want: []string{"3", "2", "1", "0"}, merged: true},
		{table: "runs_out", column: "int CHECK (stock >= 0)", start: "2", steps: down, want: []string{"1", "0", rejected, rejected}},
		{table: "restocked", column: "int CHECK (stock >= 0)", start: "0", steps: []int64{-1, 1, -1}, want: []string{rejected, "1", "0"}},
		{table: "overflows", column: "smallint", start: "32766", steps: []int64{1, 1, -1}, want: []string{"32767", rejected, "32766"}},
		{table: "holed", column: "int CHECK (stock <> 2)", start: "4", steps: down, want: []string{"3", rejected, rejected, rejected}},
		{table: "from_null", column: "int CHECK (stock >= 2)", start: "NULL", steps: []int64{1, 1, 2}, want: []string{rejected, rejected, "2"}},
		{
			table: "not_valid", column: "int", extra: "ALTER TABLE not_valid ADD CHECK (stock <= 1) NOT VALID",
			start: "4", steps: down, want: slices.Repeat([]string{rejected}, 4),
		},
		{
			table: "whole_row", column: "int", extra: "ALTER TABLE whole_row ADD CHECK (whole_row::text <> '(1,2)')",
			start: "4", steps: down, want: []string{"3", rejected, rejected, rejected},
		},
		{
			table: "taken", column: "int UNIQUE", extra: "INSERT INTO taken VALUES (2, 2)",
			start: "4", steps: down, want: []string{"3", rejected, rejected, rejected},
		},
		{
			table: "audited", column: "int", start: "4", steps: down, want: []string{"3", "2", "1", "0"},
			extra: `CREATE TABLE audit (stock int);
				CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit VALUES (NEW.stock); RETURN NEW; END';
				CREATE TRIGGER audit AFTER UPDATE ON audited FOR EACH ROW EXECUTE FUNCTION audit()`,
		},
	}
	s := rig.OnPostgres(t, "SELECT 1")
	var tables []string
	for _, c := range cases {
		s.Exec(fmt.Sprintf("CREATE TABLE %[1]s (id int PRIMARY KEY, stock %s); INSERT INTO %[1]s VALUES (1, %[3]s); %s", c.table, c.column, c.start, c.extra))
		tables = append(tables, c.table)
	}
	s = s.Relayed()
	f := newFence(s, tables...)
	for _, c := range cases {
		var jobs []*job
		for _, step := range c.steps {
			jobs = append(jobs, f.add(step, c.table+":1"))
		}
		s.ToDatabase.Watch(rig.UpdateSQL)
		assert.Equal(t, c.want, f.run(jobs...), c.table)
		assert.Equal(t, c.merged, s.ToDatabase.Count(rig.UpdateSQL) == 1, c.table)
	}
	assert.Equal(t, "4", s.Scalar("SELECT count(*) FROM audit"))
}

func TestBatchGivesWhatItsWritesGiveOneByOne(t *testing.T) {
	t.Parallel()
	for name, column := range map[string]string{
		"range":      "integer CHECK (stock >= 2 AND stock <= 9)",
		"holes":      "integer CHECK (stock % 4 <> 3)",
		"unique":     "integer UNIQUE",
		"deferrable": "integer UNIQUE DEFERRABLE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.OnPostgres(t, fmt.Sprintf("CREATE TABLE batched (id int PRIMARY KEY, stock %s); CREATE TABLE serial (id int PRIMARY KEY, stock %[1]s)", column))
			f := newFence(s, "batched", "serial")
			for seed := range uint64(6) {
				var want []string
				for _, j := range randomJobs(f, "serial", seed) {
					want = append(want, f.run(j)...)
				}
				require.Equal(t, want, f.run(pipelined(randomJobs(f, "batched", seed)...)...), "seed %d", seed)
				const dump = "SELECT coalesce(json_agg(t ORDER BY id), '[]') FROM %s t"
				require.Equal(t, s.Scalar(fmt.Sprintf(dump, "serial")), s.Scalar(fmt.Sprintf(dump, "batched")), "seed %d", seed)
			}
		})
	}
}

func randomJobs(f fence, table string, seed uint64) (jobs []*job) {
	random := rand.New(rand.NewPCG(seed, 0))
	key := func() string { return fmt.Sprintf("%s:%d", table, random.IntN(3)) }
	for len(jobs) < 40 {
		switch value := fmt.Sprint(random.IntN(11)); random.IntN(10) {
		case 0:
			jobs = append(jobs, f.delete(key()))
		case 1:
			jobs = append(jobs, f.clear(key()))
		case 2:
			jobs = append(jobs, f.look(key()))
		case 3:
			jobs = append(jobs, f.set(value, key(), key()))
		case 4, 5, 6:
			jobs = append(jobs, f.set(value, key()))
		default:
			name, step := key(), []int64{-2, -1, 1, 2}[random.IntN(4)]
			for range 1 + random.IntN(4) {
				jobs = append(jobs, f.add(step, name))
			}
		}
	}
	return jobs
}

func TestWritesCannotTradeAUniqueValueBySharingABatch(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, `CREATE TABLE swapped (id int PRIMARY KEY, stock int UNIQUE DEFERRABLE); INSERT INTO swapped VALUES (1, 1), (2, 2);
		CREATE TABLE freed (id int PRIMARY KEY, stock int UNIQUE); INSERT INTO freed VALUES (1, 1), (2, 2), (3, 3)`)
	f := newFence(s, "swapped", "freed")
	assert.Equal(t, []string{rejected, rejected}, f.run(f.set("2", "swapped:1"), f.set("1", "swapped:2")))
	assert.Equal(t, []string{"OK", rejected, "OK"}, f.run(pipelined(f.delete("freed:3"), f.set("2", "freed:1"), f.delete("freed:2"))...))
}

func TestBadValuesFailOnlyTheirOwnJobs(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	f := newFence(s, "products")
	assert.Equal(t, []string{"OK", rejected, rejected, rejected, "OK", rejected, "101"}, f.run(
		f.set("1", "products:1"), f.set("a\x00", "products:2"), f.set("\xff", "products:3"), f.set("x", "products:4"),
		f.set("5", "products:5"), f.set("-1", "products:1", "products:2"), f.add(1, "products:2")))
	assert.Equal(t, "307", s.Scalar("SELECT sum(stock) FROM products"))
}

func TestDeferredConstraintFailsOnlyItsOwnJob(t *testing.T) {
	t.Parallel()
	rig.OnEachDatabase(t, products+`CREATE TABLE picks (id integer PRIMARY KEY, stock integer REFERENCES products DEFERRABLE INITIALLY DEFERRED)`,
		func(t *testing.T, s *rig.Rig) {
			f := newFence(s, "picks")
			assert.Equal(t, []string{"OK", rejected, "OK"}, f.run(f.set("1", "picks:1"), f.set("404", "picks:2"), f.set("3", "picks:3")))
			assert.Equal(t, "2", s.Scalar("SELECT count(*) FROM picks"))
		})
}

func TestLaterJobsSeeWhatTriggersDid(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, s *rig.Rig) {
		f := newFence(s, "products")
		assert.Equal(t, []string{"99", "109", rejected, "OK"},
			f.run(f.add(-1, "products:1"), f.add(-1, "products:2"), f.set("1", "products:3"), f.set("4", "products:4")))
		assert.Equal(t, []string{"99", "109", "100", "4"}, []string{s.Stock(1), s.Stock(2), s.Stock(3), s.Stock(4)})
	}
	t.Run("postgres", func(t *testing.T) {
		check(t, rig.OnPostgres(t, products+`CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
				IF NEW.id = 1 THEN UPDATE products SET stock = stock + 10 WHERE id = 2; END IF;
				IF NEW.id = 3 THEN RETURN NULL; END IF;
				RETURN NEW;
			END$$;
			CREATE TRIGGER meddle BEFORE UPDATE ON products FOR EACH ROW EXECUTE FUNCTION meddle()`))
	})
	t.Run("sqlite", func(t *testing.T) {
		check(t, rig.OnSQLite(t, products+`
			CREATE TRIGGER move AFTER UPDATE ON products WHEN NEW.id = 1 BEGIN UPDATE products SET stock = stock + 10 WHERE id = 2; END;
			CREATE TRIGGER skip BEFORE UPDATE ON products WHEN NEW.id = 3 BEGIN SELECT RAISE(IGNORE); END`))
	})
}

func TestJobThatEndsTheTransactionFailsAlone(t *testing.T) {
	t.Parallel()
	s := rig.OnSQLite(t, products+`CREATE TRIGGER veto BEFORE UPDATE ON products WHEN NEW.stock = 13 BEGIN SELECT RAISE(ROLLBACK, 'unlucky'); END`)
	f := newFence(s, "products")
	assert.Equal(t, []string{"99", string(backend.Unavailable), "98"}, f.run(f.add(-1, "products:1"), f.set("13", "products:1"), f.add(-1, "products:1")))
	assert.Equal(t, "98", s.Stock(1))
}

// On a busy server the short statement timeout can strike a savepoint, which ends the transaction.
func TestTimeoutThatEndsAQuickTransactionIsRetried(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+`
		CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE query_canceled; END';
		CREATE TRIGGER late BEFORE UPDATE ON products FOR EACH ROW EXECUTE FUNCTION late()`)
	s = s.Relayed()
	f := newFence(s, "products")
	s.ToDatabase.HoldRequest("ROLLBACK TO s").Drop()
	write := f.set("1", "products:1")
	f.once(false, write)
	require.ErrorIs(t, write.Err, backend.ErrBlocked)
}

// The app's locks are held throughout, so a batch that waited for them would never end.
func TestLockOfTheAppsHoldsUpOnlyItsOwnJobs(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"row":   "UPDATE busy SET stock = stock WHERE id = 1",
		"table": "LOCK TABLE busy",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.OnPostgres(t, products+"CREATE TABLE busy (LIKE products INCLUDING ALL); INSERT INTO busy VALUES (1, 100)")
			f := newFence(s, "products", "busy")
			app := s.DB.MustBegin()
			defer func() { _ = app.Rollback() }()
			app.MustExec(statement)

			chain, free := pipelined(f.add(-1, "busy:1"), f.add(-1, "products:1")), f.add(-1, "products:2")
			f.once(false, chain[0], free)
			require.ErrorIs(t, chain[0].Err, backend.ErrBlocked)
			if free.again() { // A slow machine can get it set aside too.
				f.run(free)
			}
			require.Equal(t, "99", free.outcome())
			f.once(false, chain...)
			require.True(t, chain[1].again(), "a write overtook its client's earlier one")
			require.Equal(t, "100", s.Stock(1))

			require.NoError(t, app.Rollback())
			require.Equal(t, []string{"99", "99"}, f.run(chain...))
		})
	}
}

// A rejection frees the rows that were loaded, and the app may take one of them at that moment.
func TestRejectionDoesNotLetAPipelineOvertakeItself(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	f := newFence(s, "products")
	jobs := pipelined(f.look("products:1"), f.set("-1", "products:2"), f.set("3", "products:2"))
	runs := 0
	apply := jobs[0].Apply
	jobs[0].Apply = func(rows backend.Rows) error { runs++; return apply(rows) }
	require.Equal(t, []string{"100", rejected, "OK"}, f.run(jobs...))
	require.Equal(t, 1, runs, "the first job was undecided when the second was decided")
}

func TestSoldOutRowCostsOneStatementAndSellsOnceRestocked(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+"UPDATE products SET stock = 0 WHERE id = 1")
	s = s.Relayed()
	f := newFence(s, "products")
	decr := func() *job { return f.add(-1, "products:1") }
	require.Equal(t, []string{rejected}, f.run(decr()))

	const undoSQL = "ROLLBACK TO s1;\x00"
	s.ToDatabase.Watch(rig.UpdateSQL)
	s.ToDatabase.Watch(undoSQL)
	require.Equal(t, []string{rejected, "99", rejected, "98", rejected}, f.run(decr(), f.add(-1, "products:2"), decr(), f.add(-1, "products:2"), decr()))
	require.Equal(t, 2, s.ToDatabase.Count(rig.UpdateSQL), "one for each row")
	require.Zero(t, s.ToDatabase.Count(undoSQL), "the refusal is undone along with COMMIT")
	require.Equal(t, "98", s.Scalar("SELECT stock FROM products WHERE id = 2"))

	require.Equal(t, []string{rejected, "1", "0", rejected}, f.run(decr(), f.add(1, "products:1"), decr(), decr()))
	s.Exec("UPDATE products SET stock = 2 WHERE id = 1")
	require.Equal(t, []string{"1", "0", rejected}, f.run(decr(), decr(), decr()))
}

func TestSoldOutStepsShareARefusalOnlyInTheirTurn(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+"UPDATE products SET stock = 1 WHERE id = 1")
	f := newFence(s, "products")
	add := func(step int64) *job { return f.add(step, "products:1") }
	require.Equal(t, []string{rejected}, f.run(add(-2)))
	require.Equal(t, []string{rejected, "0", rejected}, f.run(add(-2), add(-1), add(-2)), "a smaller step still fits")

	// The last step follows a restock that waits for the first.
	first, restock, last := add(-1), f.set("5", "products:2", "products:1"), add(-1)
	require.Equal(t, []string{rejected, "OK", "4"}, f.run(first, restock, last))

	require.Equal(t, []string{rejected}, f.run(add(-9)))
	jobs := pipelined(add(-9), f.set("7", "products:2"), add(-9))
	apply := jobs[1].Apply
	jobs[1].Apply = func(rows backend.Rows) error {
		assert.True(t, jobs[2].again(), "a step was refused ahead of its client's earlier write")
		return apply(rows)
	}
	require.Equal(t, []string{rejected, "OK", rejected}, f.run(jobs...))
}

// Each SET of one row takes a round, so these are more than a batch gets through.
func TestBusyRowDoesNotStarveASoldOutOne(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+"UPDATE products SET stock = 0 WHERE id = 1")
	f := newFence(s, "products")
	require.Equal(t, []string{rejected}, f.run(f.add(-1, "products:1")))
	s.Exec("UPDATE products SET stock = 5 WHERE id = 1")

	jobs := []*job{f.add(-1, "products:1")}
	for i := range 100 {
		jobs = append(jobs, f.set(fmt.Sprint(i), "products:2"))
	}
	f.once(true, jobs...)
	require.Equal(t, "4", jobs[0].outcome())
}

// The server refuses such a message whole, so the savepoint at its start is never made.
func TestValueOutsideTheDatabasesEncodingFailsOnlyItsOwnJob(t *testing.T) {
	t.Parallel()
	s := rig.New(rig.Postgres(t, testenv.StartPostgres(t).NewDatabase(t, "SELECT 1")))
	s.Exec("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	s.DatabaseURL = strings.Replace(s.DatabaseURL, "/"+s.Server.Name, "/latin", 1)
	require.NoError(t, backend.Execute(t.Context(), s.DatabaseURL, "CREATE TABLE notes (id int PRIMARY KEY, stock text);"))
	f := newFence(s, "notes")
	kept, refused := f.set("é", "notes:1"), f.set("€", "notes:1")
	assert.Equal(t, []string{"OK", string(backend.Unavailable)}, f.run(kept, refused))
	assert.Equal(t, []string{"é"}, f.run(f.look("notes:1")))
}
