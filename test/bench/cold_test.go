//go:build bench && linux

package bench

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

func TestColdGet(t *testing.T) {
	rows := scaled(100_000)
	startScenario(t, products(1, rows), rig.StockMapping).coldReads(rows)
}

func (r *scenario) coldReads(rows int) {
	t := r.T
	cold := func(name, prefix string, a app) *side {
		return &side{name: name, measure: func() float64 {
			next := each(rows)
			done := drive(t, make([]*conn, clients), func(int, *conn) error {
				id, ok := next()
				if !ok {
					return errDone
				}
				return a.read(t.Context(), id)
			})
			// Each row was read once, from an empty cache, and must now be cached. FLUSHALL would also take the proxy's marker.
			var cached []string
			rig.Eventually(t, "every miss has filled its key", func() bool {
				cached = r.Redis.Client().Keys(t.Context(), prefix+"*").Val()
				return len(cached) == rows
			})
			require.NoError(t, r.Redis.Client().Del(t.Context(), cached...).Err())
			return done.rate
		}}
	}
	lockstep, aside := cold("", "stock:", r.throughProxy()), cold("cache-aside", "aside:", r.cacheAside())
	interleave(lockstep, aside)
	reportRatio(r.named(fmt.Sprintf("Cold reads over %d rows", rows)), lockstep, aside, 1.25)
	r.reportBatches("refresh")
}

func (r *scenario) coldGets(rows int) (lockstep, pgbench *side) {
	t, conns := r.T, r.dial(clients)
	lockstep = &side{measure: func() float64 {
		// Each row is read once, from an empty cache, so every GET is a miss.
		require.Empty(t, r.cachedKeys())
		next := each(rows)
		done := drive(t, conns, func(_ int, c *conn) error {
			id, ok := next()
			if !ok {
				return errDone
			}
			return c.expect(bulk(id), "GET", rig.StockKey(id))
		})
		require.Equal(t, rows, done.requests)

		// FLUSHALL would also take the proxy's marker, and start a sweep.
		cached := r.cachedKeys()
		require.NotEmpty(t, cached, "no miss filled the cache")
		require.NoError(t, r.Redis.Client().Del(t.Context(), cached...).Err())
		if len(cached) < rows {
			reportDetail("keys filled in a round of cold GETs", fmt.Sprint(len(cached)))
		}
		return done.rate
	}}
	pgbench = &side{name: "pgbench", measure: func() float64 {
		return r.pgbench(fmt.Sprintf("\\set id random(1, %d)\nSELECT stock FROM products WHERE id = :id", rows)).rate
	}}
	return lockstep, pgbench
}
