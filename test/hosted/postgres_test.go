package hosted

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestAWithheldTimelineIsNamedAndDoneWithout(t *testing.T) {
	for cause, withhold := range map[string]string{
		"function pg_current_wal_lsn": "REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn FROM PUBLIC",
		"function pg_control_system":  "REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC",
		"wal_level is too low": `ALTER FUNCTION pg_current_wal_lsn RENAME TO withheld;
			CREATE FUNCTION pg_catalog.pg_current_wal_lsn() RETURNS pg_lsn LANGUAGE plpgsql
			AS $$ BEGIN RAISE 'wal_level is too low' USING ERRCODE = '55000'; END $$`,
	} {
		t.Run(cause, func(t *testing.T) {
			r, _ := asTenant(newShop(t))
			r.Exec(withhold)
			require.Regexp(t, "warning .*"+cause+".*every restart of the database sweeps", check(r, 0))
			first := r.Start()
			first.Expect("99", "DECR", "stock:1")
			first.Warm("stock:1", "99")
			r.Start().Expect("99", "GET", "stock:1")
			first.Retry("98", "DECR", "stock:1") // The two agree on the database.
		})
	}
}

func TestARestoreIsSweptWithoutTheTimeline(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	r, _ := asTenant(rig.New(rig.Postgres(t, server.NewDatabase(t, products))).Map(rig.StockMapping))
	r.Exec("REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_control_system FROM PUBLIC")
	p := r.Start()
	p.Warm("stock:1", "100")
	r.Exec("UPDATE products SET stock = 42") // No trigger records it.
	p.Expect("100", "GET", "stock:1")
	server.Restart()
	rig.Await(t, p.Client(), "42", "GET", "stock:1")
	p.WaitReady()
	p.Warm("stock:1", "42")
}

func TestAProvidersURLConnectsUnlessItDemandsTooMuch(t *testing.T) {
	r := newShop(t)
	with := func(query string) *rig.Rig { return r.With(rig.Settings{DatabaseURL: r.DatabaseURL + "&" + query}) }
	with("channel_binding=prefer&gssencmode=disable&keepalives=1&keepalives_idle=30&sslcompression=0").Start().Expect("99", "DECR", "stock:1")
	for _, name := range []string{"channel_binding", "gssencmode"} {
		require.Regexp(t, "error .*"+name+" in database.url .*verify-full", check(with(name+"=require"), 1))
	}
	require.Contains(t, check(with("requiressl=1"), 1), "SSL is not enabled on the server")
}

func TestWritesWaitTheirTurnUnderAConnectionLimit(t *testing.T) {
	for _, kind := range []string{"ROLE", "DATABASE"} {
		t.Run(kind, func(t *testing.T) {
			r, name := asTenant(newShop(t).With(rig.Settings{Shards: 8, Pool: 24}))
			r.DB.SetMaxOpenConns(1) // The database's limit counts the test's own connections.
			if kind == "DATABASE" {
				name = r.Server.Name
			}
			r.Exec("ALTER " + kind + " " + name + " CONNECTION LIMIT 4")
			require.Contains(t, check(r, 0), kind+" "+name+" has a connection limit of 4, below database.pool of 24")
			p := r.Start()
			var clients sync.WaitGroup
			for id := 1; id <= 20; id++ {
				clients.Go(func() {
					for range 10 {
						assert.NoError(t, p.Client().Decr(t.Context(), rig.StockKey(id)).Err())
					}
				})
			}
			clients.Wait()
			require.Equal(t, 20, r.Number("SELECT count(*) FROM products WHERE stock = 90"))
		})
	}
}

func TestAProxyWithNoConnectionLeftNamesTheLimit(t *testing.T) {
	r, role := asTenant(newShop(t))
	r.Exec("ALTER ROLE " + role + " CONNECTION LIMIT 0")
	p := r.Launch()
	p.AwaitLog("raise the connection limit")
	rig.Eventually(t, "/readyz names the limit", func() bool { return strings.Contains(p.Get("/readyz"), "too many connections for role") })
	r.Exec("ALTER ROLE " + role + " CONNECTION LIMIT -1")
	p.WaitReady()
}
