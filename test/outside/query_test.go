package outside

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

const orders = products + `CREATE TABLE order_lines (order_id integer, product integer, quantity integer);
	INSERT INTO order_lines VALUES (1, 1, 2), (1, 2, 3), (2, 1, 1);`

func TestQueriesFollowTheTablesTheyDependOn(t *testing.T) {
	const total = `{key: "total:{id}", value: total, mode: read-through, missing_ttl: 1h,
      query: "SELECT l.order_id AS id, sum(l.quantity * p.stock) AS total FROM order_lines l JOIN products p ON p.id = l.product GROUP BY l.order_id;",
      depends_on: [{table: order_lines, key: {id: order_id}}, {table: products}]}`
	onEach(t, orders, []string{stock, total}, func(t *testing.T, s *rig.Rig) {
		p := installAndServe(s)
		p.Warm("total:2", "100")
		showsSQL(p, "UPDATE order_lines SET quantity = 1 WHERE order_id = 1", change{"total:1", "500", "200"})
		require.Equal(t, "100", s.Direct("GET", "total:2"), "a dependency with a key invalidated another key")
		showsSQL(p, "UPDATE order_lines SET order_id = 3 WHERE product = 2", change{"total:1", "200", "100"}, change{"total:3", rig.Nil, "100"})
		showsSQL(p, "UPDATE products SET stock = 7", change{"total:1", "100", "7"}, change{"total:3", "100", "7"})
		shows(p, func() { p.Expect("6", "DECR", "stock:1") }, change{"total:2", "7", "6"})
		showsSQL(p, "INSERT INTO order_lines VALUES (4, 4, 1)", change{"total:4", rig.Nil, rig.Nil})
		showsSQL(p, "INSERT INTO products VALUES (4, 'd', 4)", change{"total:4", rig.Nil, "4"})

		p.Expect("OK", "SET", "total:2", "999")
		p.Expect("6", "GET", "total:2")
		require.Regexp(t, "^-UNSUPPORTED ", p.Do("INCR", "total:2"))
		s.Run(0, "audit")

		p.Kill()
		s.Exec("DELETE FROM lockstep_changes; UPDATE products SET stock = 1")
		entries := 1
		if s.IsMySQL() { // It has no triggers for a whole statement.
			entries = 4
		}
		require.Equal(t, entries, s.Number("SELECT count(*) FROM lockstep_changes WHERE ids IS NULL"), "requests for a sweep")
	})
}

func TestRowAsJSONFollowsTheProxysOwnWrite(t *testing.T) {
	onEach(t, products, nil, func(_ *testing.T, s *rig.Rig) {
		document := "json_object('sku', sku, 'stock', stock)"
		if s.IsMySQL() {
			document = "REPLACE(" + document + ", ' ', '')"
		} else if s.Server != nil {
			document = "(SELECT row_to_json(r) FROM (SELECT sku, stock) r)"
		}
		s.Mappings = []string{stock, `{key: "json:{id}", query: "SELECT id, ` + document + ` AS doc FROM products -- a comment", value: doc,
      mode: read-through, depends_on: [{table: products, key: {id: id}}]}`}
		p := installAndServe(s)
		shows(p, func() { p.Expect("99", "DECR", "stock:1") }, change{"json:1", `{"sku":"a","stock":100}`, `{"sku":"a","stock":99}`})
	})
}

func TestFaultyQueryMappingsAreExplained(t *testing.T) {
	const query = `query: "SELECT id, stock FROM products", `
	faults := map[string]string{
		query + `mode: write-through, depends_on: []`:                                           "a query cannot be written",
		query + `mode: read-through`:                                                            "list the tables that the query reads",
		query + `mode: read-through, table: products`:                                           "table is set too",
		query + `mode: read-through, depends_on: [{table: order_lines, key: {no: order_id}}]`:   "column for some placeholders",
		query + `mode: read-through, depends_on: [{table: order_lines, key: {id: nothing}}]`:    `has no column "nothing"`,
		query + `mode: read-through, depends_on: [{table: nowhere}]`:                            `no table or view "nowhere"`,
		query + `mode: read-through, depends_on: [{table: seen}]`:                               "is not a table",
		`query: "SELECT id FROM products", mode: read-through, depends_on: []`:                  `the query has no column "stock"`,
		`query: "SELECT * FROM nowhere", mode: read-through, depends_on: []`:                    "nowhere",
		`query: "SELECT * FROM order_lines WHERE 1 = {id}", mode: read-through, depends_on: []`: "takes no parameters",
	}
	onEach(t, orders+"CREATE VIEW seen AS SELECT * FROM products", nil, func(t *testing.T, s *rig.Rig) {
		for settings, want := range faults {
			s.Mappings = []string{`{key: "q:{id}", value: stock, ` + settings + "}"}
			_, complaint := s.Run(1, "triggers", "print")
			require.Contains(t, complaint, want)
			require.Contains(t, complaint, fmt.Sprintf("lockstep.yaml:%d:", rig.LineOf(s.YAML(), "q:{id}")))
		}
	})
}
