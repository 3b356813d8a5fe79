//go:build topology

package topology

import (
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestHistoryThroughPgBouncerIsLinearizable(t *testing.T) {
	t.Parallel()
	cache, db := testenv.StartRedis(t), testenv.StartPostgres(t).NewDatabase(t, schema)
	r := onCache(t, cache.URL(), db).Map(rig.StockMapping, priceMapping)
	r.DatabaseURL = db.URLVia(testenv.StartPgBouncer(t, db.Addr))
	proxies, addrs := startProxies(r, 3)
	first := proxies[0].Client()

	l := startLoad(t, addrs...)
	l.progress()
	proxies[0].InstallTriggers()
	rig.Await(t, first, "OK", "LOCKSTEP", "SYNC")
	warm(t, first, cache.Client(), "price:1", "7")
	_, err := db.DB.Exec(`UPDATE products SET price = 8`)
	require.NoError(t, err)
	rig.Expect(t, first, "OK", "LOCKSTEP", "SYNC")
	proxies[1].Expect("8", "GET", "price:1")

	// Both read the schema while other clients take turns on the same server connections.
	report, _ := proxies[0].Run(0, "audit")
	require.Contains(t, report, "Differences: 0")
	require.Zero(t, proxies[2].Terminate())
	proxies[2].Restart()
	l.progress()
	l.check(first, cache.Client(), rig.Postgres(t, db))
	proxies[0].Run(0, "triggers", "remove")

	pooled, err := sqlx.Open("postgres", r.DatabaseURL)
	require.NoError(t, err)
	defer pooled.Close()
	for range 8 { // The pool's sessions take turns.
		var prepared int
		require.NoError(t, pooled.Get(&prepared, "SELECT count(*) FROM pg_prepared_statements"))
		require.Zero(t, prepared)
	}
}

func TestValuesThatAPromotedStandbyLacksStopBeingServed(t *testing.T) {
	t.Parallel()
	cache, primary := testenv.StartRedis(t), testenv.StartPostgres(t)
	db := primary.NewDatabase(t, schema)
	standby := primary.StartStandby(t)
	promoted := rig.Postgres(t, db.On(t, standby))
	address := testenv.StartRelay(t, primary.Addr)
	proxies, _ := startProxies(onCache(t, cache.URL(), db).With(rig.Settings{DatabaseURL: db.URLVia(address.Addr)}), 2)

	for _, statement := range []string{`ALTER SYSTEM SET primary_conninfo = ''`, `SELECT pg_reload_conf()`} {
		_, err := promoted.DB.Exec(statement)
		require.NoError(t, err)
	}
	rig.Eventually(t, "the standby stops receiving", func() bool {
		var receiving bool
		err := promoted.DB.Get(&receiving, `SELECT current_setting('primary_conninfo') <> '' OR EXISTS (SELECT FROM pg_stat_wal_receiver)`)
		return err == nil && !receiving
	})
	proxies[0].Expect("OK", "SET", "stock:1", 5)
	warm(t, proxies[1].Client(), cache.Client(), "stock:1", "5")

	primary.Crash()
	standby.Promote()
	require.Equal(t, "100", promoted.Stock(1))
	address.Retarget(standby.Addr)
	moved := time.Now()
	for _, p := range proxies {
		rig.Eventually(t, "the lost value is gone", func() bool {
			got := p.Do("GET", "stock:1")
			return got == "100" || strings.HasPrefix(got, "-UNAVAILABLE ")
		})
	}
	t.Logf("the lost value was served for %v after the address moved", time.Since(moved).Round(time.Millisecond))
	for _, p := range proxies {
		warm(t, p.Client(), cache.Client(), "stock:1", "100")
		rig.Await(t, p.Client(), "OK", "SET", "stock:2", 6)
	}
	require.Equal(t, "6", promoted.Stock(2))
}
