//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// durableSettings put back PostgreSQL's defaults where testenv departs from them.
var durableSettings = []string{
	"fsync=on", "synchronous_commit=on", "shared_buffers=128MB", "wal_buffers=4MB",
	"min_wal_size=80MB", "max_wal_size=1GB", "wal_keep_size=0",
}

// A scenario is one measurement's servers. The rig's DatabaseURL is for the proxy and for pgbench.
type scenario struct {
	*rig.Rig
	proxy *rig.Proxy
}

// products is a table with the given range of ids, each with its id as its stock.
func products(first, count int) string {
	return fmt.Sprintf(`
		CREATE TABLE products (id bigint PRIMARY KEY, stock bigint NOT NULL CHECK (stock >= 0));
		INSERT INTO products SELECT id, id FROM generate_series(%d, %d) id;`, first, first+count-1)
}

// startScenario starts Redis, a durable PostgreSQL, and a proxy with default settings.
func startScenario(t *testing.T, schemaSQL, mapping string) *scenario {
	r := newScenario(t, schemaSQL)
	r.startProxy(mapping)
	return r
}

func newScenario(t *testing.T, schemaSQL string) *scenario {
	database := testenv.StartPostgres(t, durableSettings...).NewDatabase(t, schemaSQL)
	r := &scenario{Rig: rig.New(rig.Postgres(t, database)).Untuned()}
	r.Exec("VACUUM ANALYZE")
	r.Exec("CHECKPOINT")
	return r
}

func (r *scenario) startProxy(mapping string) {
	r.proxy = r.Map(mapping).Start()
}

// named tells apart, in the chart, a work that runs on each database.
func (r *scenario) named(work string) string {
	if r.IsMySQL() {
		return work + ", MySQL"
	}
	return work
}

// cachedKeys lists the stock keys that are in Redis.
func (r *scenario) cachedKeys() []string {
	r.T.Helper()
	keys, err := r.Redis.Client().Keys(r.T.Context(), "stock:*").Result()
	require.NoError(r.T, err)
	return keys
}

// requireStocks checks that the rows hold the stocks in want, by id.
func (r *scenario) requireStocks(want map[int]int) {
	r.T.Helper()
	var rows []struct{ ID, Stock int }
	require.NoError(r.T, r.DB.Select(&rows, "SELECT id, stock FROM products"))
	found := 0
	for _, row := range rows {
		if stock, ok := want[row.ID]; ok {
			require.Equal(r.T, stock, row.Stock, "the stock of row %d", row.ID)
			found++
		}
	}
	require.Equal(r.T, len(want), found, "rows")
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakRSS is the most memory that the proxy has had resident, in bytes.
func (r *scenario) peakRSS() int64 {
	r.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.proxy.Pid()))
	require.NoError(r.T, err)
	return int64(figure(r.T, highWaterMark, string(status))) << 10
}
