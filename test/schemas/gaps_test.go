package schemas

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

func TestWhatCanBeStaleIsNamed(t *testing.T) {
	t.Parallel()
	const schema = bystanders + `CREATE TABLE products (id int PRIMARY KEY, until timestamp); CREATE TABLE prices (id int PRIMARY KEY, v int);
		CREATE VIEW priced AS SELECT id, v FROM products JOIN prices USING (id); CREATE VIEW seen AS SELECT * FROM priced;`
	rig.OnEachDatabase(t, schema, func(t *testing.T, r *rig.Rig) {
		clock, named := "datetime('now')", "datetime()"
		if r.Server != nil {
			clock, named = "now()", "now()"
		}
		const rest = "value: v, mode: read-through, depends_on: [{table: products, key: {id: id}}"
		p := serve(tune(r,
			`{key: "leaky:{id}", table: seen, `+rest+`]}`,
			`{key: "timed:{id}", query: "SELECT id, 1 AS v FROM products WHERE until > `+clock+`", `+rest+`]}`,
			`{key: "sound:{id}", query: "SELECT id, lower('now()' || v) AS v FROM seen", `+rest+`, {table: prices, key: {id: id}}]}`))
		out, _ := p.Run(0, "check")
		rig.Like(t, `*leaky:{id}": it reads *prices*timed:{id}": it calls `+named+`, *only the ttl bounds*`+
			"leaky:{id} is read-through: it can be stale for up to 1h*timed:{id} is read-through: it can be stale*sound:{id} is read-through: never stale*", out)
		p.AwaitLog(`mapping=leaky:{id} reason="it reads`)
		p.AwaitLog(`mapping=timed:{id} reason="it calls ` + named)
		rig.Like(t, `*"gaps":["it reads *prices*"gaps":["it calls *"gaps":null*`, p.Get("/status.json"))
	})
}

func TestFunctionsAndPoliciesOnPostgres(t *testing.T) {
	t.Parallel()
	r := tune(rig.OnPostgres(t, bystanders+table+`CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
		CREATE FUNCTION rate(int) RETURNS int IMMUTABLE RETURN 1; CREATE SEQUENCE counter;
		CREATE FUNCTION plus(int, int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END'; CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = plus)`),
		`{key: "own:{id}", query: "SELECT id, rate() AS v FROM a", value: v, mode: read-through, depends_on: [{table: a}]}`,
		`{key: "today:{id}", table: a, where: "current_date > '2020-01-01'", value: v, mode: read-through}`,
		`{key: "odd:{id}", query: "SELECT id, id ### 1 AS v FROM a, counter WHERE last_value > 0 AND 'now'::date > '2020-01-01'", value: v, mode: read-through, depends_on: [{table: a}]}`,
		`{key: "json:{id}", query: "SELECT id, row_to_json(a) AS v FROM a", value: v, mode: read-through, depends_on: [{table: a}]}`)
	r.InstallTriggers()
	out, _ := r.Run(0, "check")
	rig.Like(t, "*it calls rate(),*it calls CURRENT_DATE,*it calls 'now', plus(), the sequence counter,*json:{id} is read-through: never stale*", out)
}

func TestOneRowUnderTwoKeys(t *testing.T) {
	t.Parallel()
	rig.OnEachDatabase(t, bystanders+"CREATE TABLE a (id int PRIMARY KEY, sku text UNIQUE, v int); INSERT INTO a VALUES (1, 'x', 0)", func(t *testing.T, r *rig.Rig) {
		r = tune(r, byID, `{key: "sku:{sku}", table: a, value: v, mode: write-through, missing_ttl: 1h}`, `{key: "skuof:{id}", table: a, value: sku, mode: write-through}`)
		out, _ := r.Run(0, "check")
		rig.Like(t, "*without triggers, a write through sku:{sku} shows here only after the ttl*a:{id} is write-through: it can be stale*", out)
		p := serve(r)
		for _, v := range []string{"1", "2", "3"} {
			p.Expect("OK", "SET", "sku:x", v)
			p.Warm("a:1", v)
			p.Expect("OK", "SET", "a:1", v+"0")
			p.Warm("sku:x", v+"0")
		}
		p.Warm("sku:y", rig.Nil)
		p.Expect("OK", "SET", "skuof:1", "y")
		p.Expect("[nil 30]", "MGET", "sku:x", "sku:y")
	})
}

func TestADependencyWithNoKeySendsNoScanOnceRedisHasGrown(t *testing.T) {
	p := onPostgres(t, table+"CREATE TABLE rates (rate int); INSERT INTO rates VALUES (1)",
		`{key: "a:{id}", query: "SELECT id, v * rate AS v FROM a, rates", value: v, mode: read-through, depends_on: [{table: a, key: {id: id}}, {table: rates}]}`)
	other := p.Start()
	p.Warm("a:1", "1.50")
	require.Contains(t, p.Direct("HGET", "lockstep:marker", "doc"), `{"format":1`)
	p.Direct("EVAL", "for i = 1, 10001 do redis.call('set', 'session:' .. i, '') end", 0)
	rig.Eventually(t, "both proxies use a stamp", func() bool {
		doc := p.Direct("HGET", "lockstep:marker", "doc")
		return strings.HasPrefix(doc, `{"format":2`) && !strings.Contains(doc, "sweep") && p.Ready() && other.Ready() &&
			other.Do("GET", "a:1") == "1.50" && p.Direct("KEYS", "lockstep:s:*") != "[]"
	})
	p.Warm("a:1", "1.50")
	p.Direct("CONFIG", "RESETSTAT")
	p.Exec("UPDATE rates SET rate = 2")
	p.Sync()
	p.Warm("a:1", "3.00")
	require.NotContains(t, p.Direct("INFO", "commandstats"), "cmdstat_scan")
}

func TestARowThatSQLiteReplacesIsInvalidated(t *testing.T) {
	t.Parallel()
	p := serve(tune(rig.OnSQLite(t, bystanders+"CREATE TABLE a (id integer PRIMARY KEY, email text UNIQUE, v int); INSERT INTO a VALUES (1, 'x', 1), (3, 'y', 3)"), byID))
	for _, step := range [][3]string{{"a:1", "1", "INSERT OR REPLACE INTO a VALUES (2, 'x', 2)"}, {"a:2", "2", "UPDATE OR REPLACE a SET email = 'x' WHERE id = 3"}} {
		p.Warm(step[0], step[1])
		p.Exec(step[2])
		p.Sync()
		p.Expect(rig.Nil, "GET", step[0])
	}
}
