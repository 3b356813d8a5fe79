package outside

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const orders = products + `CREATE TABLE lines (order_id integer, product integer, quantity integer);
	INSERT INTO lines VALUES (1, 1, 2), (1, 2, 3), (2, 1, 1);`

func TestQueriesFollowTheTablesTheyDependOn(t *testing.T) {
	const total = `{key: "total:{id}", value: total, mode: read-through, missing_ttl: 1h,
      query: "SELECT l.order_id AS id, sum(l.quantity * p.stock) AS total FROM lines l JOIN products p ON p.id = l.product GROUP BY l.order_id;",
      depends_on: [{table: lines, key: {id: order_id}}, {table: products}]}`
	onEach(t, orders, []string{stock, total}, func(t *testing.T, s shop) {
		p := s.installAndServe()
		p.warm("total:2", "100")
		p.showsSQL("UPDATE lines SET quantity = 1 WHERE order_id = 1", change{"total:1", "500", "200"})
		require.Equal(t, "100", s.direct("GET", "total:2"), "a dependency with a key invalidated another key")
		p.showsSQL("UPDATE lines SET order_id = 3 WHERE product = 2", change{"total:1", "200", "100"}, change{"total:3", null, "100"})
		p.showsSQL("UPDATE products SET stock = 7", change{"total:1", "100", "7"}, change{"total:3", "100", "7"})
		p.shows(func() { p.expect("6", "DECR", "stock:1") }, change{"total:2", "7", "6"})
		p.showsSQL("INSERT INTO lines VALUES (4, 4, 1)", change{"total:4", null, null})
		p.showsSQL("INSERT INTO products VALUES (4, 'd', 4)", change{"total:4", null, "4"})

		p.expect("OK", "SET", "total:2", "999")
		p.expect("6", "GET", "total:2")
		require.Regexp(t, "^UNSUPPORTED ", p.do("INCR", "total:2"))
		s.run(0, "audit")

		p.Kill()
		s.exec("DELETE FROM lockstep_changes; UPDATE products SET stock = 1")
		require.Equal(t, "1", s.scalar("SELECT count(*) FROM lockstep_changes WHERE ids IS NULL"), "each row asked for a sweep")
	})
}

func TestRowAsJSONFollowsTheProxysOwnWrite(t *testing.T) {
	onEach(t, products, nil, func(_ *testing.T, s shop) {
		document := "json_object('sku', sku, 'stock', stock)"
		if s.postgres != nil {
			document = "(SELECT row_to_json(r) FROM (SELECT sku, stock) r)"
		}
		s.mappings = []string{stock, `{key: "json:{id}", query: "SELECT id, ` + document + ` AS doc FROM products -- a comment", value: doc,
      mode: read-through, depends_on: [{table: products, key: {id: id}}]}`}
		p := s.installAndServe()
		p.shows(func() { p.expect("99", "DECR", "stock:1") }, change{"json:1", `{"sku":"a","stock":100}`, `{"sku":"a","stock":99}`})
	})
}

func TestFaultyQueryMappingsAreExplained(t *testing.T) {
	const query = `query: "SELECT id, stock FROM products", `
	faults := map[string]string{
		query + `mode: write-through, depends_on: []`:                                     "a query cannot be written",
		query + `mode: read-through`:                                                      "list the tables that the query reads",
		query + `mode: read-through, table: products`:                                     "table is set too",
		query + `mode: read-through, depends_on: [{table: lines, key: {no: order_id}}]`:   "column for each placeholder",
		query + `mode: read-through, depends_on: [{table: lines, key: {id: nothing}}]`:    `has no column "nothing"`,
		query + `mode: read-through, depends_on: [{table: nowhere}]`:                      `no table or view "nowhere"`,
		query + `mode: read-through, depends_on: [{table: seen}]`:                         "is not a table",
		`query: "SELECT id FROM products", mode: read-through, depends_on: []`:            `the query has no column "stock"`,
		`query: "SELECT * FROM nowhere", mode: read-through, depends_on: []`:              "nowhere",
		`query: "SELECT * FROM lines WHERE 1 = {id}", mode: read-through, depends_on: []`: "takes no parameters",
	}
	onEach(t, orders+"CREATE VIEW seen AS SELECT * FROM products", nil, func(t *testing.T, s shop) {
		for settings, want := range faults {
			s.mappings = []string{`{key: "q:{id}", value: stock, ` + settings + "}"}
			_, complaint := s.run(1, "triggers", "print")
			require.Contains(t, complaint, want)
			require.Contains(t, complaint, "lockstep.yaml:7:")
		}
	})
}
