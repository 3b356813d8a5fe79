package operate

import (
	"crypto/tls"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/testenv"
)

const (
	product = `{key: "product:{id}", table: products, fields: [stock, price], mode: write-through}`
	price   = `{key: "stock:{id}", table: products, value: price, mode: write-through}`
)

func TestReloadAddsChangesAndDropsMappings(t *testing.T) {
	s := newShop(t, products)
	p := testenv.StartProxy(t, s.config(stock))
	c := testenv.Dial(t, p.Addr)
	script := []string{"EVAL", "return redis.call('hget', 'product:' .. ARGV[1], 'stock')", "0", "1"}
	require.Equal(t, "$-1\r\n", c.Do(script...))
	s.warmed(p, "stock:1")

	require.Contains(t, p.Reload(s.config(stock, product)), "reloaded")
	p.WaitReady()
	require.Equal(t, "100", do(t, s.redis.Client(), "GET stock:1"), "the other mappings stay cached")
	require.Equal(t, "$3\r\n100\r\n", c.Do(script...))
	require.Equal(t, ":99\r\n", c.Do("DECR", "stock:1"))
	require.Equal(t, "$2\r\n99\r\n", c.Do("HGET", "product:1", "stock"))

	s.warmed(p, "stock:1")
	require.Contains(t, p.Reload(s.config(price)), "reloaded")
	require.Equal(t, "$1\r\n7\r\n", c.Do("GET", "stock:1"))
	require.NotContains(t, c.Do("HGET", "product:1", "stock"), "99")
	p.WaitReady()
	require.Equal(t, "+OK\r\n", c.Do("SET", "product:1", "the app's own"))
}

func TestABadReloadChangesNothingAndSaysWhy(t *testing.T) {
	s := newShop(t, products)
	p := testenv.StartProxy(t, s.config(stock))
	do(t, p.Client(), "HSET product:1 stock 3")
	for config, why := range map[string]string{
		s.config(price) + "lisen: 1":                                   `config.yaml:7: unknown key \"lisen\"`,
		s.config(price, strings.Replace(product, "price", "prise", 1)): `config.yaml:6: mapping \"product:{id}\"`,
		s.config(price, product):                                       "audit --repair",
		s.config(price) + "tls: {cert: a, key: b}":                     "needs a restart",
	} {
		said := p.Reload(config)
		require.Contains(t, said, "the reload changed nothing")
		require.Contains(t, said, why)
		require.Equal(t, "100", do(t, p.Client(), "GET stock:1"))
		require.Equal(t, "3", do(t, p.Client(), "HGET product:1 stock"))
		require.True(t, p.Ready())
	}
	require.Contains(t, p.Get("/metrics"), "\nlockstep_reload_failed 1\n")
	p.Reload(s.config(stock) + "limits: {arguments: 5}")
	awaitLog(t, p, "settings=limits")
	require.Contains(t, p.Get("/metrics"), "\nlockstep_reload_failed 0\n")
}

func TestTransactionsDoNotStraddleAReloadThatConcernsThem(t *testing.T) {
	s := newShop(t, products)
	p := testenv.StartProxy(t, s.config(stock))
	begin := func(commands ...string) *testenv.Conn {
		c := testenv.Dial(t, p.Addr)
		for _, command := range commands {
			require.Regexp(t, `^\+`, c.Do(strings.Fields(command)...))
		}
		return c
	}
	plain, watching := begin("MULTI", "DECR stock:1", "INCR n"), begin("WATCH stock:2", "MULTI", "DECR stock:2")
	p.Reload(s.config(strings.Replace(stock, "mode:", "ttl: 5m, mode:", 1)))
	plain.Do("DECR", "stock:1")
	require.Equal(t, "*3\r\n:99\r\n:1\r\n:98\r\n", plain.Do("EXEC"))
	require.Equal(t, "*-1\r\n", watching.Do("EXEC"))

	poison := begin("MULTI", "HSET product:1 stock 5")
	p.Reload(s.config(stock, product))
	p.WaitReady()
	require.Regexp(t, "^-UNAVAILABLE", poison.Do("EXEC"))
	require.Equal(t, "$2\r\n98\r\n", poison.Do("HGET", "product:1", "stock"))

	retired := begin("MULTI", "DECR stock:1")
	p.Reload(s.config(price))
	p.WaitReady()
	require.Regexp(t, "^-UNAVAILABLE", retired.Do("EXEC"))
}

// Each client counts in a row of its own, and reads its writes back through both proxies and both mappings.
func TestNoReadIsStaleWhileTwoProxiesAreReloaded(t *testing.T) {
	s := newShop(t, products+"CREATE TABLE others (LIKE products INCLUDING ALL); INSERT INTO others VALUES (1, 0)")
	const other = `{key: "other:{id}", table: others, value: stock, mode: write-through}`
	proxies := []*testenv.Proxy{testenv.StartProxy(t, s.config(stock, other)), testenv.StartProxy(t, s.config(stock, other))}
	var clients sync.WaitGroup
	var stop atomic.Bool
	var writes atomic.Int64
	for id := 1; id <= 4; id++ {
		clients.Go(func() {
			for turn, want := id, 100; !stop.Load() && !t.Failed(); turn++ {
				if reply := do(t, proxies[turn%2].Client(), fmt.Sprint("INCR stock:", id)); !strings.HasPrefix(reply, "UNAVAILABLE") {
					want++
					writes.Add(1)
					assert.Equal(t, strconv.Itoa(want), reply)
				}
				for _, p := range proxies {
					assert.Equal(t, strconv.Itoa(want), do(t, p.Client(), fmt.Sprint("GET stock:", id)))
					if reply := do(t, p.Client(), fmt.Sprint("HGET product:", id, " stock")); reply[0] <= '9' {
						assert.Equal(t, strconv.Itoa(want), reply)
					}
				}
			}
		})
	}
	clients.Go(func() {
		for n := 1; !stop.Load() && !t.Failed(); n++ {
			assert.Equal(t, strconv.Itoa(n), do(t, proxies[n%2].Client(), "INCR other:1"), "a table whose mappings stay is never refused")
		}
	})
	for round := range 8 {
		mappings := []string{stock, other, product}[:3-round%2]
		for i := range proxies {
			assert.Contains(t, proxies[(i+round/2)%2].Reload(s.config(mappings...)), "reloaded")
			before := writes.Load()
			eventually(t, "writes go on", func() bool { return writes.Load() > before+10 || t.Failed() })
		}
		for _, p := range proxies {
			p.WaitReady()
		}
	}
	stop.Store(true)
	clients.Wait()
}

func TestReloadRenewsCertificates(t *testing.T) {
	first, second, redisAddr := testenv.NewCertificates(t), testenv.NewCertificates(t), testenv.FreeAddr(t)
	s := newShop(t, products, first.RedisArgs(redisAddr)...)
	config := func(with *testenv.Certificates) string {
		return fmt.Sprintf("tls: {cert: %q, key: %q}\ncache: {url: 'rediss://%s', timeout: 20s, tls: {ca: %q, cert: %q, key: %q}}\ndatabase: {url: %q}\nmappings: [%s]",
			with.ServerCert, with.ServerKey, redisAddr, with.CA, with.ClientCert, with.ClientKey, s.db.URL(), stock)
	}
	p := testenv.StartProxy(t, config(first))
	connect := func(trusting *tls.Config) *redis.Client {
		client := redis.NewClient(&redis.Options{Addr: p.Addr, TLSConfig: trusting, MaxRetries: -1, DialerRetries: 1, ReadTimeout: patience})
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	old := connect(first.ClientTLS())
	require.Equal(t, "100", do(t, old, "GET stock:1"))

	require.NoError(t, os.WriteFile(first.ServerKey, []byte("half written"), 0o600))
	require.Contains(t, p.Reload(config(first)), "the reload changed nothing")
	require.Equal(t, "100", do(t, connect(first.ClientTLS()), "GET stock:1"))

	require.Equal(t, "OK", do(t, s.redis.Client(), "CONFIG SET tls-cert-file "+second.ServerCert+" tls-key-file "+second.ServerKey+" tls-ca-cert-file "+second.CA))
	require.Contains(t, p.Reload(config(second)), "reloaded")
	require.Equal(t, "99", do(t, old, "DECR stock:1"), "an open connection stays")
	require.Contains(t, do(t, connect(first.ClientTLS()), "PING"), "certificate")
	require.Equal(t, "redis: nil", do(t, connect(second.ClientTLS()), "BLPOP nothing 0.01"), "it needs a new connection to Redis")
}
