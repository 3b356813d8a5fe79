package schemas

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

const (
	table       = `CREATE TABLE a (id int PRIMARY KEY, v numeric(9,2)); INSERT INTO a VALUES (1, 1.5);`
	partitioned = `CREATE TABLE a (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
		CREATE TABLE a0 PARTITION OF a FOR VALUES FROM (0) TO (10); INSERT INTO a VALUES (1, 5);`
	overView = `{key: "a:{id}", table: seen, value: v, mode: read-through, depends_on: [{table: a, key: {id: id}}]}`
)

func TestAMigrationShowsAndCostsOtherMappingsNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ schema, mapping, key, before, change, after string }{
		"a new type":        {table, byID, "a:1", "1.50", "ALTER TABLE a ALTER v TYPE int USING v * 100", "150"},
		"the same type":     {table, byID, "a:1", "1.50", "ALTER TABLE a ALTER v TYPE numeric(9,2) USING v * 2", "3.00"},
		"a column replaced": {table, byID, "a:1", "1.50", "ALTER TABLE a ADD w numeric(9,2) DEFAULT 7; ALTER TABLE a RENAME v TO old; ALTER TABLE a RENAME w TO v", "7.00"},
		"a wider id":        {table, byID, "a:3000000000", "", "ALTER TABLE a ALTER id TYPE bigint; INSERT INTO a VALUES (3000000000, 2)", "2.00"},
		"an enum's label":   {"CREATE TYPE state AS ENUM ('new'); CREATE DOMAIN states AS state[]; CREATE TABLE a (id int PRIMARY KEY, v states); INSERT INTO a VALUES (1, '{new}')", byID, "a:1", "{new}", "ALTER TYPE state RENAME VALUE 'new' TO 'open'", "{open}"},
		"a view replaced":   {table + "CREATE VIEW inside AS TABLE a; CREATE VIEW seen AS TABLE inside", overView, "a:1", "1.50", "CREATE OR REPLACE VIEW inside AS SELECT id, (v + 1)::numeric(9,2) AS v FROM a", "2.50"},
		"a function replaced": {table + "CREATE FUNCTION f(numeric) RETURNS numeric IMMUTABLE RETURN $1; CREATE VIEW seen AS SELECT id, f(v) AS v FROM a", overView, "a:1", "1.50",
			"CREATE OR REPLACE FUNCTION f(numeric) RETURNS numeric IMMUTABLE RETURN -$1", "-1.50"},
		"under a query": {table, `{key: "a:{id}", query: "SELECT id, v::text FROM a", value: v, mode: read-through, depends_on: [{table: a, key: {id: id}}]}`, "a:1", "1.50",
			"ALTER TABLE a ALTER v TYPE int", "2"},
		"a refresh": {table + "CREATE MATERIALIZED VIEW m AS TABLE a; CREATE UNIQUE INDEX ON m (id)", `{key: "a:{id}", table: m, value: v, mode: read-through}`, "a:1", "1.50",
			"UPDATE a SET v = 2; REFRESH MATERIALIZED VIEW CONCURRENTLY m", "2.00"},
		"a partition detached":   {partitioned, byID, "a:1", "5", "ALTER TABLE a DETACH PARTITION a0", rig.Nil},
		"a partition dropped":    {partitioned, byID, "a:1", "5", "DROP TABLE a0", rig.Nil},
		"a partition attached":   {partitioned + "CREATE TABLE a1 (LIKE a); INSERT INTO a1 VALUES (11, 6)", byID, "a:11", rig.Nil, "ALTER TABLE a ATTACH PARTITION a1 FOR VALUES FROM (10) TO (20)", "6"},
		"a write to a partition": {partitioned, byID, "a:1", "5", "UPDATE a0 SET v = 6", "6"},
		"a write to a child":     {table + "CREATE TABLE child () INHERITS (a); INSERT INTO child VALUES (2, 1)", byID, "a:2", "1.00", "UPDATE child SET v = 2", "2.00"},
		"a replica's write":      {table, byID, "a:1", "1.50", "SET LOCAL session_replication_role = replica; UPDATE a SET v = 2", "2.00"},
		"triggers off for a while": {table, byID, "a:1", "1.50", `ALTER TABLE a DISABLE TRIGGER USER; UPDATE a SET v = 2; DO $$ DECLARE t name; BEGIN
			FOR t IN SELECT tgname FROM pg_trigger WHERE tgrelid = 'a'::regclass LOOP EXECUTE 'ALTER TABLE a ENABLE ALWAYS TRIGGER ' || t; END LOOP; END $$`, "2.00"},
	} {
		t.Run(name, func(t *testing.T) {
			p := onPostgres(t, c.schema, c.mapping)
			if c.before != "" {
				p.Warm(c.key, c.before)
			}
			defer undisturbed(p)()
			p.Exec(c.change)
			becomes(p, c.key, c.after)
		})
	}
}

func TestARenamedTypeIsFollowed(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"ALTER TYPE kinds.state RENAME TO phase", "ALTER TYPE kinds.state SET SCHEMA public", "ALTER SCHEMA kinds RENAME TO sorts"} {
		t.Run(change, func(t *testing.T) {
			p := onPostgres(t, `CREATE SCHEMA kinds; CREATE TYPE kinds.state AS ENUM ('new', 'paid'); CREATE DOMAIN order_state AS kinds.state;
				CREATE TABLE a (id int PRIMARY KEY, v order_state); INSERT INTO a VALUES (1, 'new')`, byID)
			p.Expect("OK", "SET", "a:1", "new")
			p.Exec(change)
			rig.Await(t, p.Client(), "OK", "SET", "a:1", "paid")
			p.Expect("paid", "GET", "a:1")
		})
	}
}

func TestALaterPartitionIsFollowed(t *testing.T) {
	p := onPostgres(t, partitioned, byID)
	p.Exec("CREATE TABLE a1 PARTITION OF a FOR VALUES FROM (10) TO (20); INSERT INTO a1 VALUES (11, 1)")
	for _, step := range [][2]string{{"UPDATE a1 SET v = 2", "2"}, {"UPDATE a1 SET v = 3", "3"}, {"TRUNCATE a1", rig.Nil}} {
		p.Exec(step[0])
		p.Sync()
		p.Warm("a:11", step[1])
	}
}

func TestAMappingThatNoLongerFitsIsUnavailableUntilItDoes(t *testing.T) {
	t.Parallel()
	rig.OnEachDatabase(t, bystanders+"CREATE TABLE a (id int PRIMARY KEY, v int, w int); INSERT INTO a VALUES (1, 1, 1)", func(t *testing.T, r *rig.Rig) {
		p := serve(tune(r, byID, `{key: "w:{id}", table: a, value: w, mode: write-through}`))
		p.Warm("a:1", "1")
		defer undisturbed(p)()
		p.Exec("ALTER TABLE a DROP v")
		p.AwaitLog(`no longer fits the schema, so its keys are unavailable" mapping=a:{id}`)
		c := p.Dial(t)
		for _, command := range []string{"GET a:1", "SET a:1 2", "LPUSH a:1 x", "MGET plain a:1"} {
			c.Like(command, `-UNAVAILABLE mapping a:{id} *no column "v"*`)
		}
		rig.Like(t, "ready\nbut mapping a:{id} is unavailable: *", p.Get("/readyz"))
		require.Contains(t, p.Get("/metrics"), "lockstep_mappings_broken 1")
		c.Like("INCR w:1", "2")
		p.Exec("ALTER TABLE a ADD v int DEFAULT 9")
		becomes(p, "a:1", "9")
		c.Like("INCR a:1", "10")
	})
}

// Tools for online migration, and Rails and Django on SQLite, fill a new table and give it the old one's name.
func TestAMappingThatLosesItsTriggersIsNotCached(t *testing.T) {
	t.Parallel()
	const swap = `CREATE TABLE fresh (id int PRIMARY KEY, v int); INSERT INTO fresh VALUES (1, 2); DROP TABLE a; ALTER TABLE fresh RENAME TO a`
	const schema = bystanders + "CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1)"
	loses := func(r *rig.Rig, change string) {
		p := serve(tune(r, byID))
		p.Warm("a:1", "1")
		defer undisturbed(p)()
		p.Exec(change)
		p.AwaitLog("triggers have been dropped or disabled")
		rig.Await(p.T, p.Client(), "2", "GET", "a:1")
		if r.Server != nil {
			out, _ := p.Run(0, "check")
			rig.Like(p.T, "*a:{id}*triggers have been dropped or disabled*nothing is cached*", out)
		}
		for _, v := range []string{"3", "4", "5"} {
			p.Exec("UPDATE a SET v = " + v)
			p.Expect(v, "GET", "a:1")
		}
		p.InstallTriggers()
		becomes(p, "a:1", "5")
	}
	rig.OnEachDatabase(t, schema, func(_ *testing.T, r *rig.Rig) { loses(r, swap) })
	for name, change := range map[string]string{
		"renamed away": strings.Replace(swap, "DROP TABLE a", "ALTER TABLE a RENAME TO former", 1),
		"as fixtures":  "ALTER TABLE a DISABLE TRIGGER ALL; UPDATE a SET v = 2; ALTER TABLE a ENABLE TRIGGER ALL",
		"a new child":  "CREATE TABLE child () INHERITS (a); DELETE FROM a; INSERT INTO child VALUES (1, 2)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			loses(rig.OnPostgres(t, schema), change)
		})
	}
}

func TestAMigrationThatChangesNoValueKeepsTheCache(t *testing.T) {
	p := onPostgres(t, table, byID)
	p.Warm("a:1", "1.50")
	expiry := p.Direct("PEXPIRETIME", "a:1")
	for _, change := range []string{"ALTER TABLE a ADD w int DEFAULT 1 NOT NULL", "ALTER TABLE a ALTER w DROP DEFAULT", "CREATE INDEX CONCURRENTLY ON a (v)",
		"ALTER TABLE a ADD CHECK (v > 0) NOT VALID", "ALTER TABLE a ALTER v SET NOT NULL", "ALTER TABLE a DROP w", "VACUUM ANALYZE a"} {
		p.Exec(change)
	}
	p.InstallTriggers()
	p.Sync()
	p.Warm("a:1", "1.50")
	require.Equal(t, expiry, p.Direct("PEXPIRETIME", "a:1"))
}

func TestAllProxiesFollowAndOneThatStartsLater(t *testing.T) {
	a := onPostgres(t, table, byID, `{key: "object:{id}", table: a, mode: cache-aside}`)
	b := a.Start()
	a.Warm("a:1", "1.50")
	a.Direct("SET", "object:1", "pickled")
	defer undisturbed(a)()
	a.Exec("ALTER TABLE a ALTER v TYPE int USING v * 100")
	becomes(a, "a:1", "150")
	becomes(b, "a:1", "150")
	b.Expect(rig.Nil, "GET", "object:1")
	b.Retry("151", "INCR", "a:1")
	a.Warm("a:1", "151")

	a.Kill()
	b.Kill()
	a.Exec("ALTER TABLE a ALTER v TYPE int USING v * 2")
	a.Start().Warm("a:1", "302")
}

func TestALockedTableHidesNoOtherMigration(t *testing.T) {
	p := onPostgres(t, table+"CREATE TABLE b (id int PRIMARY KEY)", byID,
		`{key: "b:{id}", query: "SELECT id, id AS v FROM b", value: v, mode: read-through, depends_on: [{table: b, key: {id: id}}]}`)
	p.Warm("a:1", "1.50")
	long := p.DB.MustBegin()
	defer func() { require.NoError(t, long.Rollback()) }()
	long.MustExec("LOCK TABLE b")
	p.Exec("ALTER TABLE a ALTER v TYPE int")
	becomes(p, "a:1", "2")
}
