//go:build bench && linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// newMySQLScenario has rows from 1, each with its id as its stock. The server's own defaults are durable.
func newMySQLScenario(t *testing.T, rows int) *scenario {
	database := testenv.StartMySQL(t, "--innodb-buffer-pool-size=128M", "--loose-innodb-log-file-size=96M", "--loose-innodb-redo-log-capacity=100M").NewDatabase(t,
		"CREATE TABLE products (id bigint PRIMARY KEY, stock bigint NOT NULL CHECK (stock >= 0)); INSERT INTO products VALUES (1, 1)")
	r := &scenario{Rig: rig.New(rig.MySQL(t, database)).Untuned()}
	for have := 1; have < rows; have *= 2 {
		r.Exec(fmt.Sprintf("INSERT INTO products SELECT id + %[1]d, id + %[1]d FROM products WHERE id <= %d", have, rows-have))
	}
	r.Exec("ANALYZE TABLE products")
	r.DB.SetMaxIdleConns(clients)
	reportDetail("on", r.Scalar("SELECT SUBSTRING_INDEX(VERSION(), '-', 2)"))
	return r
}

func startMySQLScenario(t *testing.T, rows int) *scenario {
	r := newMySQLScenario(t, rows)
	r.startProxy(rig.StockMapping)
	return r
}

// direct is a side whose clients call the database themselves.
func (r *scenario) direct(name string, request func(client int) error) *side {
	return &side{name: name, measure: func() float64 {
		return drive(r.T, make([]*conn, clients), lasting(roundTime(), func(client int, _ *conn) error { return request(client) })).rate
	}}
}

func TestMySQLSpreadSet(t *testing.T) {
	rows := scaled(100_000)
	r := startMySQLScenario(t, rows)
	lockstep, _ := r.spreadSets(rows)
	update := r.prepare("UPDATE products SET stock = $1 WHERE id = $2")
	prepared := r.direct("prepared", func(int) error {
		_, err := update.Exec(rand.IntN(1_000_000), 1+rand.IntN(rows))
		return err
	})
	interleaveTurns(setTurns, lockstep, prepared)
	reportRatio(fmt.Sprintf("SET over %d rows", rows), lockstep, prepared, 1.25)
	r.reportBatches("update")
}

func TestMySQLHotRow(t *testing.T) {
	r := startMySQLScenario(t, 1)
	r.Exec("UPDATE products SET stock = 1e12")
	conns, update := r.dial(clients), r.prepare("UPDATE products SET stock = stock - 1 WHERE id = 1 AND stock > 0")
	lockstep := &side{measure: func() float64 {
		before := r.Number("SELECT stock FROM products")
		done := drive(t, conns, lasting(roundTime(), func(_ int, c *conn) error {
			reply, err := c.do("DECR", "stock:1")
			if err == nil && reply[0] != ':' {
				return fmt.Errorf("DECR gave %q", reply)
			}
			return err
		}))
		require.Equal(t, done.requests, before-r.Number("SELECT stock FROM products"))
		return done.rate
	}}
	prepared := r.direct("prepared", func(int) error {
		_, err := update.Exec()
		return err
	})
	// These bound what any proxy can reach, as they commit nothing.
	withoutRow := func(addr string) *side {
		conns := r.dialTo(addr, clients)
		return &side{measure: func() float64 {
			return drive(t, conns, lasting(roundTime(), func(_ int, c *conn) error {
				_, err := c.do("DECR", "plain")
				return err
			})).rate
		}}
	}
	redis, twemproxy := withoutRow(r.Redis.Addr), withoutRow(r.startTwemproxy())
	interleave(lockstep, prepared, redis, twemproxy)
	reportRatio("DECR on a hot row", lockstep, prepared, 10)
	reportRatio("DECR straight on Redis, with no row", redis, prepared, noTarget)
	reportRatio("The same through twemproxy", twemproxy, prepared, noTarget)
	r.reportBatches("update")
}

func TestMySQLColdGet(t *testing.T) {
	rows := scaled(100_000)
	startMySQLScenario(t, rows).coldReads(rows)
}

func TestMySQLMixed(t *testing.T) {
	rows := scaled(100_000)
	startMySQLScenario(t, rows).mixed(rows)
}

// TestMySQLLocks compares the two locks that could carry the fence, on one row at a time and with no proxy.
func TestMySQLLocks(t *testing.T) {
	rows := scaled(100_000)
	r := newMySQLScenario(t, rows)
	run := func(name, statements string) *side {
		return r.direct(name, func(client int) error {
			_, err := r.DB.Exec(fmt.Sprintf(statements, 1+client+clients*rand.IntN(rows/clients)))
			return err
		})
	}
	const write, read = "BEGIN; UPDATE products SET stock = stock + 1 WHERE id = %[1]d; COMMIT", "SELECT stock FROM products WHERE id = %[1]d"
	shared := " FOR SHARE NOWAIT"
	if testenv.IsMariaDB(t) {
		shared = " LOCK IN SHARE MODE NOWAIT"
	}
	namedWrite, rowWrite := run("", "DO GET_LOCK('%[1]d', 0);"+write+"; DO RELEASE_ALL_LOCKS()"), run("row lock", write)
	namedProbe, rowProbe := run("", "SELECT IS_FREE_LOCK('%[1]d');"+read), run("row lock", read+shared)
	interleave(namedWrite, rowWrite, namedProbe, rowProbe)
	reportRatio("Writes under a named lock", namedWrite, rowWrite, noTarget)
	reportRatio("Reads after a named lock's probe", namedProbe, rowProbe, noTarget)
}
