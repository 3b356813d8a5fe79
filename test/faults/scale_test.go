package faults

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"lockstep/internal/config"
	"lockstep/internal/service"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestSweepWorksInSmallSteps(t *testing.T) {
	t.Parallel()
	sweepMany(t, 20_000)
}

// sweepMany returns the rig, whose SLOWLOG has the commands of the sweep that took 100 ms.
func sweepMany(t *testing.T, keys int) *rig.Rig {
	n := newRig(t).Relayed().Start()
	mustRedis(&n.Rig, "DEBUG", "POPULATE", keys, "stock")
	mustRedis(&n.Rig, "DEBUG", "POPULATE", keys/10, "session")
	mustRedis(&n.Rig, "CONFIG", "SET", "slowlog-log-slower-than", 100_000)
	mustRedis(&n.Rig, "SLOWLOG", "RESET")
	mustRedis(&n.Rig, "CONFIG", "RESETSTAT")
	n.ToRedis.Watch("evalsha")
	before := n.RSS()
	peak := before

	n.Direct("DEL", markerKey)
	for left := int64(keys + keys/10); left > int64(keys/10+1); {
		rig.Eventually(t, "the sweep makes progress", func() bool {
			peak = max(peak, n.RSS())
			size, err := n.Redis.Client().DBSize(t.Context()).Result()
			require.NoError(t, err)
			size, left = left, size
			return left < size || left <= int64(keys/10+1)
		})
	}
	n.WaitReady()
	t.Logf("sweeping %d keys took the proxy from %d MiB to %d MiB", keys, before>>20, peak>>20)
	require.EqualValues(t, keys/10+1, n.Redis.Client().DBSize(t.Context()).Val(), "the sessions and the marker are left")
	require.Greater(t, n.ToRedis.Count("evalsha"), keys/1100)
	require.NotContains(t, n.Direct("INFO", "commandstats"), "cmdstat_keys")
	if !testenv.Race {
		require.Less(t, peak-before, int64(48<<20))
	}
	return &n.Rig
}

// This test measures its own process, so it cannot be parallel.
func TestResourcesReturnToTheirBaseline(t *testing.T) { returnToBaseline(t, 10_000, 1000) }

type footprint struct{ goroutines, heap, redis, database int }

func footprintOf(w *rig.Rig) footprint {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the sync.Pools.
	runtime.ReadMemStats(&stats)
	return footprint{
		goroutines: runtime.NumGoroutine(), heap: int(stats.HeapAlloc + stats.StackInuse), redis: w.RedisStatistic("connected_clients"),
		database: w.Number(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'lockstep'`),
	}
}

func returnToBaseline(t *testing.T, keys, connects int) {
	const warmKeys, warmConnects = 2000, 100
	w := newRig(t)
	// Every other key has no row.
	w.Exec(`INSERT INTO products (id, stock) SELECT id, 100 FROM generate_series(52, $1::bigint, 2) id`, warmKeys+keys)
	stopped := footprintOf(w)
	addr, stop := serveInProcess(w)

	useKeys(t, addr, 0, warmKeys)
	connectOften(t, addr, warmConnects)
	baseline := footprintOf(w)
	useKeys(t, addr, warmKeys, warmKeys+keys)
	connectOften(t, addr, connects)

	// The pools may have grown by the connections that two shards use at once.
	var now footprint
	defer func() { t.Logf("before %+v, after %+v", baseline, now) }()
	rig.Eventually(t, "the baseline is reached", func() bool {
		now = footprintOf(w)
		return now.goroutines <= baseline.goroutines && now.heap <= baseline.heap+1<<20 &&
			now.redis <= baseline.redis+4 && now.database <= baseline.database+4
	})
	stop()
	rig.Eventually(t, "nothing is left of the proxy", func() bool {
		left := footprintOf(w)
		return left.goroutines <= stopped.goroutines && left.redis <= stopped.redis && left.database == 0
	})
}

func serveInProcess(w *rig.Rig) (addr string, stop func()) {
	c, err := config.Load(rig.Save(w.T, w.YAML()+"listen: 127.0.0.1:0\nadmin: off"))
	require.NoError(w.T, err)

	ctx, cancel := context.WithCancel(w.T.Context())
	listening, outcome := make(chan net.Addr, 1), make(chan error, 1)
	go func() {
		outcome <- service.Serve(ctx, c, service.Options{Log: slog.New(slog.DiscardHandler), Started: func(p *service.Proxy) { listening <- p.Addr }})
	}()
	select {
	case a := <-listening:
		addr = a.String()
	case err := <-outcome:
		w.T.Fatalf("the proxy did not start: %v", err)
	}
	return addr, func() {
		cancel()
		require.NoError(w.T, <-outcome)
	}
}

// useKeys reads each key, and writes every tenth.
func useKeys(t *testing.T, addr string, from, to int) {
	const pipeline = 500
	conn := testenv.Dial(t, addr)
	defer conn.Close()
	for ; from < to; from += pipeline {
		var requests strings.Builder
		for id := from; id < from+pipeline; id++ {
			requests.WriteString(testenv.Encode("GET", rig.StockKey(id)))
		}
		for id := from + 2; id < from+pipeline; id += 10 {
			requests.WriteString(testenv.Encode("DECR", rig.StockKey(id)))
		}
		conn.Write(requests.String())
		for range pipeline + pipeline/10 {
			if got := conn.Read(); got[0] == '-' {
				t.Fatal(got)
			}
		}
	}
}

// connectOften makes every tenth client one that needs its own connection to Redis, and leaves it waiting.
func connectOften(t *testing.T, addr string, connects int) {
	var clients errgroup.Group
	clients.SetLimit(4)
	for i := range connects {
		request := testenv.Encode("GET", "stock:1")
		switch i % 20 {
		case 0:
			request = testenv.Encode("SUBSCRIBE", "channel")
		case 10:
			request += testenv.Encode("BLPOP", "list", "0")
		}
		clients.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.(*net.TCPConn).SetLinger(0) // Ports in TIME_WAIT would run out.
			if _, err = conn.Write([]byte(request)); err == nil {
				_, err = conn.Read(make([]byte, 64))
			}
			return err
		})
	}
	require.NoError(t, clients.Wait())
}
