package core_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/history"
	"lockstep/test/internal/rig"
)

func TestCrowdOnAColdKeyCostsOneRead(t *testing.T) {
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	conns := crowd(t, 1000, proxy.Addr)
	for key, want := range map[string]string{"stock:1": rig.Bulk("100"), "stock:404": rig.Null} {
		proxy.ToDatabase.Watch("FROM public.products")
		proxy.ToDatabase.Watch(rig.UpdateSQL)
		read := proxy.ToDatabase.HoldRequest(rig.ProbeSQL)
		sendAll(conns, "GET", key)
		read.Wait(t)
		read.Release()
		require.Equal(t, map[string]int{want: 1000}, tally(conns))
		require.Equal(t, 1, proxy.ToDatabase.Count("FROM public.products"), key)
		require.Zero(t, proxy.ToDatabase.Count(rig.UpdateSQL))
	}
}

func TestNextReadRefillsWhatRedisForgot(t *testing.T) {
	t.Parallel()
	rig.OnEachDatabase(t, products, func(t *testing.T, s *rig.Rig) {
		conn, direct := connect(s, stock), s.DialRedis(t)
		for _, forget := range [][]string{{"PING"}, {"PEXPIREAT", "stock:1", "1"}, {"DEL", "stock:1"}} {
			direct.Do(forget...)
			require.Equal(t, rig.Null, cached(s, "stock:1"))
			require.Equal(t, rig.Bulk("100"), conn.Do("GET", "stock:1"))
			require.Equal(t, rig.Bulk("100"), cached(s, "stock:1"), forget)
		}
		// FLUSHALL takes the marker too. A read waits only briefly for the new one, which a
		// loaded machine can miss, so the first read must fill in one of several trials.
		filled := false
		for trial := 0; trial < 20 && !filled; trial++ {
			rig.Eventually(t, "stock:1 is cached", func() bool {
				return conn.Do("GET", "stock:1") == rig.Bulk("100") && cached(s, "stock:1") != rig.Null
			})
			require.Equal(t, rig.OK, direct.Do("FLUSHALL"))
			require.Equal(t, rig.Bulk("100"), conn.Do("GET", "stock:1"))
			filled = cached(s, "stock:1") == rig.Bulk("100")
		}
		require.True(t, filled)
	})
}

func TestStockIsNeverOversold(t *testing.T) {
	rig.OnEachDatabase(t, products, func(t *testing.T, s *rig.Rig) {
		addrs := []string{s.Map(stock).Start().Addr}
		if s.Server != nil {
			addrs = append(addrs, s.Map(stock).Start().Addr)
		}
		conns := crowd(t, 1000, addrs...)
		sendAll(conns, "DECR", "stock:1")
		replies := tally(conns)
		for left := range 100 {
			reply := fmt.Sprintf(":%d\r\n", left)
			require.Equal(t, 1, replies[reply], reply)
			delete(replies, reply)
		}
		for reply := range replies {
			rig.RequirePrefix(t, "-REJECTED", reply, "DECR")
		}
		require.Equal(t, "0", s.Stock(1))
		require.Equal(t, rig.Bulk("0"), conns[0].Do("GET", "stock:1"))
	})
}

func TestMissBehindABacklogReadsTheDatabaseDirectly(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products+`
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.01); RETURN NEW; END';
		CREATE TRIGGER slow BEFORE UPDATE ON products FOR EACH ROW EXECUTE FUNCTION slow();`)
	s.ReadWait = 200 * time.Millisecond
	proxy := s.Map(stock).Relayed().Start()
	conn := proxy.Dial(t)
	writers := crowd(t, 100, proxy.Addr)
	first := proxy.ToDatabase.HoldRequest(rig.UpdateSQL) // The backlog lasts however slow the test is.
	sendAll(writers, "SET", "stock:1", "7")
	first.Wait(t)

	require.Equal(t, rig.Bulk("100"), conn.Do("GET", "stock:2"))
	require.Equal(t, rig.Null, cached(s, "stock:2"), "a direct read must not fill")
	first.Release()
	require.Equal(t, map[string]int{rig.OK: 100}, tally(writers))
}

// mixedLoad runs one burst of random commands on rows 1 to 4 through the proxies.
func mixedLoad(t *testing.T, h *history.Recorder, proxies []*rig.Proxy, commands int) {
	ctx, group := t.Context(), []string{"stock:3", "stock:4"}
	var unique atomic.Int64
	var clients sync.WaitGroup
	for i := range 9 {
		c := proxies[i%len(proxies)].Client()
		clients.Go(func() {
			for range commands {
				key := fmt.Sprintf("stock:%d", 1+rand.N(2))
				switch rand.N(12) {
				case 0:
					assert.NoError(t, h.Set(ctx, c, key, 10_000*unique.Add(1)))
				case 1:
					if err := h.Decr(ctx, c, key); err != nil {
						assert.ErrorContains(t, err, "REJECTED")
					}
				case 2:
					assert.NoError(t, h.MSet(ctx, c, group, unique.Add(1)))
				case 3, 4, 5:
					assert.NoError(t, h.MGet(ctx, c, group))
				default:
					assert.NoError(t, h.Get(ctx, c, key))
				}
			}
		})
	}
	clients.Wait()
}

func newHistory() *history.Recorder {
	return history.New(map[string]int64{"stock:1": 100, "stock:2": 100, "stock:3": 100, "stock:4": 100})
}

func TestCommandsAreLinearizable(t *testing.T) {
	rig.OnEachDatabase(t, products, func(t *testing.T, s *rig.Rig) {
		proxies := []*rig.Proxy{s.Map(stock).Start()}
		if s.Server != nil {
			proxies = append(proxies, s.Map(stock).Start(), s.Map(stock).Start())
		}
		h := newHistory()
		mixedLoad(t, h, proxies, 200)
		h.RequireLinearizable(t)
	})
}

func TestCommandsAreNotLinearizableWithoutTheLocks(t *testing.T) {
	s := rig.OnPostgres(t, products+`CREATE SCHEMA unfenced;
		CREATE FUNCTION unfenced.pg_advisory_xact_lock(int8) RETURNS bool RETURN true;
		CREATE FUNCTION unfenced.pg_advisory_xact_lock_shared(int8) RETURNS bool RETURN true;
		CREATE FUNCTION unfenced.pg_try_advisory_xact_lock(int8) RETURNS bool RETURN true;
		CREATE FUNCTION unfenced.pg_try_advisory_xact_lock_shared(int8) RETURNS bool RETURN true;`)
	setDefault(s, "search_path = unfenced, pg_catalog, public")
	proxies := []*rig.Proxy{s.Map(stock).Start(), s.Map(stock).Start(), s.Map(stock).Start()}
	h := newHistory()
	for started := time.Now(); h.Check(rig.Patience) != porcupine.Illegal; mixedLoad(t, h, proxies, 100) {
		require.Less(t, time.Since(started), 2*rig.Patience, "no violation in %+v", h.Stats())
	}
}

func TestHugeCommandsTakeBoundedLocks(t *testing.T) {
	const n = 20_000
	s := rig.OnPostgres(t, products+fmt.Sprintf("INSERT INTO products SELECT id, 100 FROM generate_series(6, %d) id; ANALYZE", n))
	proxy := s.Map(stock).Relayed().Start()
	conn, reader := proxy.Dial(t), connect(s, stock)
	mset, mget := []string{"MSET"}, []string{"MGET"}
	var values strings.Builder
	for id := 1; id <= n; id++ {
		key := fmt.Sprintf("stock:%d", id)
		mset, mget = append(mset, key, fmt.Sprint(id)), append(mget, key)
		values.WriteString(rig.Bulk(fmt.Sprint(id)))
	}
	require.Equal(t, rig.Bulk("100"), reader.Do("GET", "stock:7"))

	commit := proxy.ToDatabase.HoldRequest(rig.CommitSQL)
	conn.Send(mset...)
	commit.Wait(t)
	require.Equal(t, []lock{{productsLock, "ExclusiveLock"}}, advisoryLocks(s))
	require.Equal(t, rig.Bulk("100"), reader.Do("GET", "stock:7"))
	require.Equal(t, rig.Null, cached(s, "stock:7"), "the table's lock must stop the fill")
	commit.Release()
	require.Equal(t, rig.OK, conn.Read())

	// The server's lock table is too small for a probe of them all at once.
	require.True(t, reader.Do(mget...) == fmt.Sprintf("*%d\r\n%s", n, &values), "MGET does not show the MSET")
}
