//go:build mysql

package mysql

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

func TestMigrationsShow(t *testing.T) {
	const bystander = `{key: "other:{id}", table: others, value: v, mode: read-through}`
	const swap = "CREATE TABLE b LIKE a; INSERT INTO b VALUES (1, 9); RENAME TABLE a TO old, b TO a"
	for name, c := range map[string]struct{ options, change, want string }{
		"truncate":             {"", "TRUNCATE a", rig.Nil},
		"truncate a partition": {"PARTITION BY HASH (id) PARTITIONS 2", "ALTER TABLE a TRUNCATE PARTITION p1", rig.Nil},
		"exchange a partition": {"PARTITION BY HASH (id) PARTITIONS 2",
			"CREATE TABLE b (id int PRIMARY KEY, v decimal(9,2)); INSERT INTO b VALUES (1, 9); ALTER TABLE a EXCHANGE PARTITION p1 WITH TABLE b", "9.00"},
		"change the type":         {"", "ALTER TABLE a MODIFY v decimal(9,3)", "1.500"},
		"drop and add the column": {"", "DO SLEEP(1); ALTER TABLE a DROP v, ADD v decimal(9,2) DEFAULT 4", "4.00"},
		"swap in a copy":          {"", swap, "9.00"},
		"restore from a dump":     {"", "DROP TABLE a; CREATE TABLE a (id int PRIMARY KEY, v decimal(9,2)); INSERT INTO a VALUES (1, 2)", "2.00"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := tune(rig.OnMySQL(t, "CREATE TABLE others (id int PRIMARY KEY, v int); INSERT INTO others VALUES (1, 1);"+
				"CREATE TABLE a (id int PRIMARY KEY, v decimal(9,2)) "+c.options+"; INSERT INTO a VALUES (1, 1.5)"),
				`{key: "a:{id}", table: a, value: v, mode: write-through}`, bystander)
			p := serve(r)
			p.Warm("a:1", "1.50")
			p.Warm("other:1", "1")
			kept := p.Direct("PEXPIRETIME", "other:1")
			r.Exec(c.change)
			began := time.Now()
			rig.Await(t, p.Client(), c.want, "GET", "a:1")
			t.Logf("shown after %v", time.Since(began))

			r.InstallTriggers()
			r.Exec("REPLACE INTO a VALUES (1, NULL); DELETE FROM a")
			p.Retry("OK", "LOCKSTEP", "SYNC")
			p.Expect(rig.Nil, "GET", "a:1")
			require.Equal(t, kept, p.Direct("PEXPIRETIME", "other:1"))
		})
	}
}

func TestTruncateShowsUnderAnyNameAndInAnyDatabase(t *testing.T) {
	t.Parallel()
	r := rig.OnMySQL(t, "")
	table := "`" + r.Server.Name + "-é`.`Stock é@1`"
	r.Exec("CREATE DATABASE `" + r.Server.Name + "-é`; CREATE TABLE " + table + " (id int PRIMARY KEY, v int); INSERT INTO " + table + " VALUES (1, 1)")
	p := serve(tune(r, `{key: "a:{id}", table: "`+table+`", value: v, mode: write-through}`))
	p.Warm("a:1", "1")
	r.Exec("UPDATE " + table + " SET v = 2")
	p.Sync()
	p.Warm("a:1", "2")
	r.Exec("TRUNCATE " + table)
	becomes(p, "a:1", rig.Nil)
}

func TestViewsAreTracedAndFollowed(t *testing.T) {
	r := shared(t, products+`CREATE TABLE prices (id bigint unsigned PRIMARY KEY, price int); INSERT INTO prices VALUES (1, 3);
		CREATE TABLE rates (rate int); INSERT INTO rates VALUES (1);
		CREATE FUNCTION taxed(n int) RETURNS int DETERMINISTIC RETURN n * (SELECT rate FROM rates);
		CREATE VIEW priced AS SELECT id, stock * price AS worth FROM products JOIN prices USING (id);
		CREATE VIEW shelf AS SELECT id, taxed(worth) AS worth FROM priced WHERE now() > '2000-01-01'`,
		`{key: "worth:{id}", table: shelf, value: worth, mode: read-through, depends_on: [{table: products, key: {id: id}}]}`)
	p := serve(r)
	says(r, 0, "*it reads *`prices`, *`rates`, whose*it calls *()*", "check")
	p.Warm("worth:1", "300")
	r.Exec("CREATE OR REPLACE VIEW priced AS SELECT id, stock + price AS worth FROM products JOIN prices USING (id)")
	becomes(p, "worth:1", "103")
	r.Exec("DROP FUNCTION taxed; CREATE FUNCTION taxed(n int) RETURNS int DETERMINISTIC RETURN n * 2")
	becomes(p, "worth:1", "206")
}

func TestALockedTableSparesTheOthers(t *testing.T) {
	r := shared(t, products+"CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1)", stock, `{key: "a:{id}", table: a, value: v, mode: write-through}`)
	p := r.With(rig.Settings{ReadWait: 200 * time.Millisecond, ReadTimeout: 1500 * time.Millisecond, WriteTimeout: 1500 * time.Millisecond}).Start()
	holder, err := r.DB.Connx(t.Context())
	require.NoError(t, err)
	defer holder.Close()
	_, err = holder.ExecContext(t.Context(), "LOCK TABLES a WRITE")
	require.NoError(t, err)
	c := p.Dial(t)
	c.Fails("GET a:1", "UNAVAILABLE")
	c.Fails("INCR a:1", "UNAVAILABLE")
	c.Expect("DECR stock:1", rig.Integer(99))
	p.Warm("stock:1", "99")
	_, err = holder.ExecContext(t.Context(), "UNLOCK TABLES")
	require.NoError(t, err)
	p.Retry("2", "INCR", "a:1")
}
