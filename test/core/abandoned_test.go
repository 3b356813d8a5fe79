package core_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

const smallPool = 4

func proxyWithShortTimeouts(s *rig.Rig, mappings ...string) *rig.Conn {
	const timeout = 300 * time.Millisecond
	short := rig.Settings{CacheTimeout: time.Minute, Pool: smallPool, Shards: 1, ReadTimeout: timeout, WriteTimeout: timeout}
	return connect(s.Untuned().With(short), mappings...)
}

func waitingFor(s *rig.Rig, event string) int {
	return s.Number("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = $1", event)
}

func setStandbys(s *rig.Rig, names string) {
	s.Exec("ALTER SYSTEM SET synchronous_standby_names = '" + names + "'")
	s.Exec("SELECT pg_reload_conf()")
}

func awaitReply(t *testing.T, conn *rig.Conn, want string, command ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(command, " gives ", want), func() bool { return conn.Do(command...) == want })
}

func TestCommitsThatWaitForAnAbsentStandbyCountAgainstThePool(t *testing.T) {
	t.Parallel()
	const schema = products + "INSERT INTO products SELECT id, 100 FROM generate_series(6, 500) id"
	// fill writes one row after another, until the proxy says that it has no connection left for writes.
	fill := func(t *testing.T, s *rig.Rig, conn *rig.Conn) {
		setStandbys(s, "absent")
		for id := 3; !strings.Contains(conn.Do("SET", fmt.Sprint("stock:", id), "1"), "absent standby"); id++ {
			require.Less(t, waitingFor(s, "SyncRep"), smallPool)
			require.Less(t, id, 500)
		}
		assert.Equal(t, smallPool-1, waitingFor(s, "SyncRep"), "no wait is cancelled")
		awaitReply(t, conn, rig.Bulk("100"), "GET", "stock:1")
	}
	t.Run("until the setting is cleared", func(t *testing.T) {
		t.Parallel()
		s := rig.New(rig.Postgres(t, testenv.StartPostgres(t).NewDatabase(t, schema)))
		conn := proxyWithShortTimeouts(s, stock)
		fill(t, s, conn)
		setStandbys(s, "")
		awaitReply(t, conn, rig.OK, "SET", "stock:2", "2")
	})
	t.Run("until the server is replaced", func(t *testing.T) {
		t.Parallel()
		primary := testenv.StartPostgres(t)
		s := rig.New(rig.Postgres(t, primary.NewDatabase(t, schema)))
		standby, relay := primary.StartStandby(t), testenv.StartRelay(t, primary.Addr)
		s.DatabaseURL = s.Server.URLVia(relay.Addr)
		conn := proxyWithShortTimeouts(s, stock)
		fill(t, s, conn)
		standby.Promote()
		relay.Retarget(standby.Addr)
		primary.Freeze() // It never closes its connections.
		awaitReply(t, conn, rig.OK, "SET", "stock:2", "2")
	})
}

func TestReadsThatOutliveTheirTimeoutCountAgainstThePool(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+`CREATE TABLE released ();
		CREATE FUNCTION stubborn(n int) RETURNS int LANGUAGE plpgsql AS $$BEGIN
			WHILE NOT EXISTS (SELECT FROM released) LOOP
				BEGIN PERFORM pg_sleep(0.5); EXCEPTION WHEN query_canceled THEN END;
			END LOOP;
			RETURN n;
		END$$;
		CREATE VIEW slow AS SELECT id, stubborn(stock) AS stock FROM products`)
	conn := proxyWithShortTimeouts(s, `{key: "slow:{id}", table: slow, value: stock, mode: read-through}`)
	for range 2 * smallPool {
		rig.RequirePrefix(t, "-UNAVAILABLE", conn.Do("GET", "slow:1"), "GET")
	}
	assert.LessOrEqual(t, waitingFor(s, "PgSleep"), smallPool)
	s.Exec("INSERT INTO released DEFAULT VALUES")
	awaitReply(t, conn, rig.Bulk("100"), "GET", "slow:1")
}
