//go:build bench && linux

package bench

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

var (
	keyspaceHits   = regexp.MustCompile(`keyspace_hits:(\d+)`)
	keyspaceMisses = regexp.MustCompile(`keyspace_misses:(\d+)`)
)

func TestHits(t *testing.T) {
	// redis-benchmark pads __rand_int__ to 12 digits. The 1 before it makes the
	// id canonical, as an app's would be.
	const keys, firstID = 1000, 1_000_000_000_000
	const turns = 10 // Two turns of one server differ by a tenth, which is more than the servers do.
	get := []string{"-r", strconv.Itoa(keys), "GET", "stock:1__rand_int__"}
	r := startScenario(t, products(firstID, keys), rig.StockMapping)
	twemproxyAddr, constantAddr := r.startTwemproxy(), startConstantServer(t, strconv.Itoa(firstID))

	// Only the proxy fills the cache, so this shows that the measured command
	// names mapped keys, and all of them.
	redisBenchmark(t, r.proxy.Addr, 30*keys, 16, get...)
	for id := firstID; id < firstID+keys; id++ {
		require.Equal(t, strconv.Itoa(id), r.Redis.Client().Get(t.Context(), rig.StockKey(id)).Val())
	}
	require.Len(t, r.cachedKeys(), keys)

	for _, work := range []struct {
		name                 string
		pipeline, requests   int // in a turn
		ofRedis, ofTwemproxy float64
	}{
		{name: "GET hits", pipeline: 1, requests: scaled(25_000), ofRedis: 0.6, ofTwemproxy: 1},
		{name: "GET hits, pipeline 16", pipeline: 16, requests: scaled(320_000), ofRedis: 0.8, ofTwemproxy: 2},
	} {
		busy := map[string][]float64{}
		through := func(name, addr string) *side {
			return &side{name: name, measure: func() float64 {
				require.NoError(t, r.Redis.Client().ConfigResetStat(t.Context()).Err())
				rate, share := redisBenchmarkLoad(t, addr, work.requests, work.pipeline, get...)
				busy[name] = append(busy[name], share)
				stats, err := r.Redis.Client().Info(t.Context(), "stats").Result()
				require.NoError(t, err)
				require.Zero(t, figure(t, keyspaceMisses, stats), "misses through %s", name)
				require.GreaterOrEqual(t, int(figure(t, keyspaceHits, stats)), work.requests, "hits through %s", name)
				return rate
			}}
		}
		lockstep, redis, twemproxy := through("Lockstep", r.proxy.Addr), through("Redis", r.Redis.Addr), through("twemproxy", twemproxyAddr)
		constant := &side{measure: func() float64 { return redisBenchmark(t, constantAddr, work.requests, work.pipeline, get...) }}
		interleaveTurns(turns, lockstep, redis, twemproxy, constant)
		reportRatio(work.name, lockstep, redis, work.ofRedis)
		reportRatio(work.name, lockstep, twemproxy, work.ofTwemproxy)
		reportRatio("  Redis itself", redis, twemproxy, noTarget)
		reportRatio("  A server that answers a constant", constant, twemproxy, noTarget)
		reportDetail("redis-benchmark's share of a core", fmt.Sprintf("%.0f%%", 100*median(busy["Lockstep"])))
	}
}
