package transactions

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

// Writes that share a trip are computed from rows as they were before it, and here each one changes its neighbour too.
func TestWritesThatShareATripLoseNoneOfATriggersChanges(t *testing.T) {
	t.Parallel()
	const rows, each = 8, 40
	rig.OnEachDatabase(t, `CREATE TABLE products (id integer PRIMARY KEY, stock integer);
		INSERT INTO products VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0), (8, 0)`, func(t *testing.T, r *rig.Rig) {
		const when, bump = "AFTER UPDATE ON products FOR EACH ROW WHEN (NEW.id % 2 = 1)", "UPDATE products SET stock = stock + 1000 WHERE id = NEW.id + 1;"
		switch {
		case r.IsMySQL(): // A trigger cannot write to its own table, so here the server must refuse.
			r.Exec("CREATE TRIGGER bump AFTER UPDATE ON products FOR EACH ROW " + bump)
			r.Map(rig.StockMapping).Start().Dial(t).Fails("INCR stock:1", "REJECTED")
			return
		case r.Server != nil:
			r.Exec("CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN " + bump + " RETURN NULL; END'; CREATE TRIGGER bump " + when + " EXECUTE FUNCTION bump()")
		default:
			r.Exec("CREATE TRIGGER bump " + when + " BEGIN " + bump + " END")
		}
		p := r.Map(rig.StockMapping).Start()
		var clients sync.WaitGroup
		for id := 1; id <= rows; id++ {
			clients.Go(func() {
				for i := 1; i <= each; i++ {
					command := [][]any{{"INCR"}, {"EVAL", "redis.call('incr', KEYS[1]) return tonumber(redis.call('get', KEYS[1]))", 1},
						{"EVAL", "redis.call('get', KEYS[1]) return redis.call('incr', KEYS[1])", 1}}[i%3]
					reply, _ := strconv.Atoi(p.Do(append(command, rig.StockKey(id))...))
					assert.Equal(t, i, reply%1000)
				}
			})
		}
		clients.Wait()
		for id := 1; id <= rows; id++ {
			require.Equal(t, strconv.Itoa(each+(1-id%2)*1000*each), r.Stock(id))
		}
	})
}
