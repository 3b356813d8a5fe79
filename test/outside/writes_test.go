package outside

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachKindOfWriteShowsUnderEveryUniqueColumn(t *testing.T) {
	onEach(t, products, []string{stock, bySKU}, func(t *testing.T, s shop) {
		p := s.installAndServe()
		p.warm("stock:3", "100")
		p.showsSQL("INSERT INTO products VALUES (4, 'd', 4)", change{"stock:4", null, "4"}, change{"sku:d", null, "4"})
		p.showsSQL("UPDATE products SET stock = 1 WHERE id = 1", change{"stock:1", "100", "1"}, change{"sku:a", "100", "1"})
		p.showsSQL("UPDATE products SET id = 9, sku = 'z' WHERE id = 1",
			change{"stock:1", "1", null}, change{"stock:9", null, "1"}, change{"sku:a", "1", null}, change{"sku:z", null, "1"})
		p.showsSQL("UPDATE products SET sku = NULL WHERE id = 9", change{"sku:z", "1", null})
		p.showsSQL("DELETE FROM products WHERE id = 4", change{"stock:4", "4", null}, change{"sku:d", "4", null})
		p.showsSQL("INSERT INTO products VALUES (2, 'b', 0) ON CONFLICT (id) DO UPDATE SET stock = 8", change{"stock:2", "100", "8"})
		p.shows(func() { p.expect("7", "DECR", "stock:2") }, change{"sku:b", "8", "7"})
		p.shows(func() { p.expect("6", "DECR", "sku:b") }, change{"stock:2", "7", "6"})
		require.Equal(t, "100", s.direct("GET", "stock:3"), "an untouched row lost its key")
		p.showsSQL("DELETE FROM products", change{"stock:3", "100", null})
	})
}

func TestWritesShowWithoutSync(t *testing.T) {
	onEach(t, products, []string{stock}, func(t *testing.T, s shop) {
		p := s.serve()
		p.warm("stock:1", "100")
		s.exec("UPDATE products SET stock = 1")
		s.install()
		eventually(t, "the write from before the triggers shows", func() bool { return p.do("GET", "stock:1") == "1" && s.entries() == "0" })
		p.warm("stock:1", "1")
		s.exec("UPDATE products SET stock = 2")
		eventually(t, "the write shows", func() bool { return p.do("GET", "stock:1") == "2" && s.entries() == "0" })
	})
}

func TestCopyTruncateAndReplicatedWritesShow(t *testing.T) {
	s := onPostgres(t, products, stock)
	p := s.installAndServe()
	p.shows(func() {
		tx := s.db.MustBegin()
		rows, err := tx.Prepare("COPY products FROM STDIN")
		require.NoError(t, err)
		_, err = rows.Exec(4, "d", 4)
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		require.NoError(t, tx.Commit())
	}, change{"stock:4", null, "4"})
	p.showsSQL("BEGIN; SET LOCAL session_replication_role = replica; UPDATE products SET stock = 5; COMMIT", change{"stock:1", "100", "5"})
	p.expect("OK", "SET", "stock:1:note", "unmapped")
	p.showsSQL("TRUNCATE products", change{"stock:1", "5", null}, change{"stock:4", "5", null})
	p.expect("unmapped", "GET", "stock:1:note")
}

func TestCascadesShowAlsoFromTheProxysOwnDelete(t *testing.T) {
	const schema = products + `
		CREATE TABLE parts (id integer PRIMARY KEY, n integer,
			product integer REFERENCES products ON DELETE CASCADE, parent integer REFERENCES parts ON DELETE CASCADE);
		INSERT INTO parts VALUES (1, 1, 1, NULL), (2, 2, 2, NULL), (3, 3, 3, NULL), (4, 4, 3, 3);`
	const part = `{key: "part:{id}", table: parts, value: n, mode: write-through, delete: true}`
	onEach(t, schema, []string{stock, part}, func(_ *testing.T, s shop) {
		p := s.installAndServe()
		p.showsSQL("DELETE FROM products WHERE id = 1", change{"part:1", "1", null})
		p.shows(func() { p.expect("1", "DEL", "stock:2") }, change{"part:2", "2", null})
		p.shows(func() { p.expect("1", "DEL", "part:3") }, change{"part:4", "4", null})
	})
}

const partitioned = `CREATE TABLE products (id integer PRIMARY KEY, stock integer) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF products FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF products FOR VALUES FROM (10) TO (20);
	INSERT INTO products VALUES (1, 100), (2, 100);`

func TestWritesToPartitionsShow(t *testing.T) {
	s := onPostgres(t, partitioned, stock)
	owner, url := s.role("owner")
	s.exec("ALTER TABLE products OWNER TO " + owner + "; GRANT CREATE ON SCHEMA public TO " + owner)
	p := s.installAndServe()
	p.showsSQL("UPDATE low SET stock = 5", change{"stock:1", "100", "5"})
	p.showsSQL("UPDATE products SET id = 11 WHERE id = 1", change{"stock:1", "5", null}, change{"stock:11", null, "5"})
	p.showsSQL("TRUNCATE high", change{"stock:11", "5", null})

	_, err := s.connect(url).Exec("CREATE TABLE later PARTITION OF products FOR VALUES FROM (20) TO (30)")
	require.NoError(t, err, "the table's owner did not install the triggers, and must still be able to add a partition")
	p.showsSQL("INSERT INTO later VALUES (21, 21)", change{"stock:21", null, "21"})
	p.showsSQL("TRUNCATE products", change{"stock:2", "5", null})
}

func TestOddIDsAndNamesShow(t *testing.T) {
	const schema = `CREATE TABLE "It's 100%s ""odd"" table" ("Zone" text, "order" bigint, "the value" text, PRIMARY KEY ("Zone", "order"));
		INSERT INTO "It's 100%s ""odd"" table" VALUES ('a"b\c', -9223372036854775807, 'old'), ('{é} <*>,', 0, 'old'), ('null', 1, 'old'), ('x:y', 2, 'old'), ('', 3, 'old');`
	const odd = `{key: "odd:{order}:{Zone}", table: 'It''s 100%s "odd" table', value: the value, mode: write-through}`
	t.Parallel()
	run := func(s shop) {
		p := s.installAndServe()
		p.expect("OK", "SET", "odd:2:x:y", "unmapped")
		p.expect("OK", "SET", "odd:3:", "unmapped")
		p.showsSQL(`UPDATE "It's 100%s ""odd"" table" SET "the value" = 'new'`, change{`odd:-9223372036854775807:a"b\c`, "old", "new"},
			change{"odd:0:{é} <*>,", "old", "new"}, change{"odd:1:null", "old", "new"})
		p.expect("[unmapped unmapped]", "MGET", "odd:2:x:y", "odd:3:")
	}
	t.Run("sqlite", func(t *testing.T) { run(onSQLite(t, schema, odd)) })
	t.Run("postgres", func(t *testing.T) {
		run(onPostgres(t, schema, `{key: "odd:{order}:{Zone}", table: '"It''s 100%s ""odd"" table"', value: the value, mode: write-through}`))
	})
}

func TestTransactionThatCommitsLateShows(t *testing.T) {
	s := onPostgres(t, products, stock)
	p := s.installAndServe()
	late := s.db.MustBegin()
	late.MustExec("UPDATE products SET stock = 1 WHERE id = 1")
	p.showsSQL("UPDATE products SET stock = 2 WHERE id = 2", change{"stock:2", "100", "2"})
	p.shows(func() { require.NoError(t, late.Commit()) }, change{"stock:1", "100", "1"})
}

func TestRolledBackWriteLeavesTheCacheAlone(t *testing.T) {
	onEach(t, products, []string{stock}, func(t *testing.T, s shop) {
		p := s.installAndServe()
		p.sync()
		p.warm("stock:1", "100")
		tx := s.db.MustBegin()
		tx.MustExec("UPDATE products SET stock = 1")
		p.sync()
		require.NoError(t, tx.Rollback())
		p.sync()
		require.Equal(t, "100", s.direct("GET", "stock:1"))
	})
}

func TestProxysOwnWritesLeaveNoEntry(t *testing.T) {
	const name = `{key: "name:{name}", table: names, value: n, mode: write-through, create: true}`
	onEach(t, products+"CREATE TABLE names (name text PRIMARY KEY, n integer)", []string{stock, name}, func(t *testing.T, s shop) {
		s.poll = "1h"
		p := s.installAndServe()
		eventually(t, "the backlog is gone", func() bool { p.sync(); return s.entries() == "0" })
		p.expect("99", "DECR", "stock:1")
		p.expect("OK", "MSET", "stock:2", 2, "stock:4", 4, "name:<é&\">", 1)
		p.expect("1", "DEL", "stock:3")
		require.Equal(t, "0", s.entries())
		s.exec("UPDATE products SET stock = 1 WHERE id = 1")
		require.Equal(t, "1", s.entries())
	})
}

func TestEachRedisFollowsItsOwnChangeTable(t *testing.T) {
	s := onPostgres(t, products+"CREATE SCHEMA other", stock)
	second := onDatabase(t, s.postgres, stock)
	second.table = "other.changes"
	a, b := s.installAndServe(), second.installAndServe()
	b.shows(func() { a.showsSQL("UPDATE products SET stock = 5", change{"stock:1", "100", "5"}) }, change{"stock:1", "100", "5"})
	b.shows(func() { a.expect("4", "DECR", "stock:1") }, change{"stock:1", "5", "4"})
	s.run(0, "triggers", "remove")
	b.showsSQL("UPDATE products SET stock = 6", change{"stock:1", "4", "6"})
}
