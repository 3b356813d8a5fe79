//go:build bench && linux

package bench

import (
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

// delay returns an address that leads to target, but is so much further away.
func delay(t *testing.T, target string, trip time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relayLate(client, target, trip)
		}
	}()
	return listener.Addr().String()
}

func relayLate(client net.Conn, target string, trip time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for chunk := make([]byte, 256<<10); err == nil; {
		var n int
		if n, err = client.Read(chunk); err == nil {
			time.Sleep(trip)
			_, err = server.Write(chunk[:n])
		}
	}
}

func TestDistantDatabase(t *testing.T) {
	rows := scaled(100_000)
	r := newScenario(t, products(1, rows))
	r.DatabaseURL = r.Server.URLVia(delay(t, r.Server.Addr, time.Millisecond))
	r.startProxy(rig.StockMapping)
	lockstep, pgbench := r.coldGets(rows / 4)
	interleave(lockstep, pgbench)
	reportRatio("Cold GETs, database 1 ms away", lockstep, pgbench, noTarget)
	lockstep, pgbench = r.spreadSets(rows)
	interleave(lockstep, pgbench)
	reportRatio("SETs, database 1 ms away", lockstep, pgbench, noTarget)
}

func TestAnotherZone(t *testing.T) {
	const rows, sell = 10_000, `if tonumber(redis.call('get', KEYS[1])) > 0 then return redis.call('decr', KEYS[1]) end return -1`
	r := newScenario(t, products(1, rows)+`UPDATE products SET stock = 1e6;
		CREATE TABLE dated (LIKE products INCLUDING ALL, updated_at timestamptz); INSERT INTO dated TABLE products;
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END';
		CREATE TRIGGER touch BEFORE UPDATE ON dated FOR EACH ROW EXECUTE FUNCTION touch()`)
	r.DatabaseURL = r.Server.URLVia(delay(t, r.Server.Addr, 20*time.Millisecond))
	r.proxy = r.Map(rig.StockMapping, `{key: "dated:{id}", table: dated, value: stock, mode: write-through}`).Start()
	conns := r.dial(clients)
	var failed atomic.Int64
	sales := func(name, table, prefix string, command ...string) *side {
		return &side{name: name, measure: func() float64 {
			stock := func() int { return r.Number("SELECT sum(stock) FROM " + table) }
			before, sold := stock(), new(atomic.Int64)
			done := drive(t, conns, lasting(roundTime(), func(_ int, c *conn) error {
				reply, err := c.do(append(slices.Clip(command), prefix+strconv.Itoa(1+rand.IntN(rows)))...)
				if strings.HasPrefix(reply, ":") {
					sold.Add(1)
				} else {
					failed.Add(1)
				}
				return err
			}))
			require.EqualValues(t, sold.Load(), before-stock(), "items sold")
			return done.rate * float64(sold.Load()) / float64(done.requests)
		}}
	}
	plain, dated := sales("no trigger", "products", "stock:", "DECR"), sales("DECRs", "dated", "dated:", "DECR")
	script := sales("", "dated", "dated:", "EVAL", sell, "1")
	interleave(plain, dated, script)
	reportRatio("DECRs under a trigger, 20 ms away", dated, plain, 0.7)
	reportRatio("A script on those keys", script, plain, 0.5)
	reportBound("Errors in those runs", strconv.FormatInt(failed.Load(), 10), "0", failed.Load() == 0)
}
