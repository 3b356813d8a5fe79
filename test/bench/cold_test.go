//go:build bench && linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

func TestColdGet(t *testing.T) {
	rows := scaled(100_000)
	startScenario(t, products(1, rows), rig.StockMapping).coldReads(rows)
}

// coldReads reads each row once in a round, and a tenth of them in a turn.
func (r *scenario) coldReads(rows int) {
	const turns = 10
	t := r.T
	cold := func(name, prefix string, a app) *side {
		var order []int
		turn := 0
		return &side{name: name, measure: func() float64 {
			if turn == 0 {
				order = rand.Perm(rows)
			}
			part := order[turn*rows/turns : (turn+1)*rows/turns]
			next := each(len(part))
			done := drive(t, make([]*conn, clients), func(int, *conn) error {
				n, ok := next()
				if !ok {
					return errDone
				}
				return a.read(t.Context(), 1+part[n-1])
			})
			if turn = (turn + 1) % turns; turn == 0 {
				r.removeFilled(prefix, rows)
			}
			return done.rate
		}}
	}
	lockstep, aside := cold("", "stock:", r.throughProxy()), cold("cache-aside", "aside:", r.cacheAside())
	interleaveTurns(turns, lockstep, aside)
	reportRatio(r.named(fmt.Sprintf("Cold reads over %d rows", rows)), lockstep, aside, 1.25)
	r.reportBatches("refresh")
}

// removeFilled requires that every row is cached, and empties the cache. FLUSHALL would also take the proxy's marker.
func (r *scenario) removeFilled(prefix string, rows int) {
	var cached []string
	rig.Eventually(r.T, "every miss has filled its key", func() bool {
		cached = r.Redis.Client().Keys(r.T.Context(), prefix+"*").Val()
		return len(cached) == rows
	})
	require.NoError(r.T, r.Redis.Client().Del(r.T.Context(), cached...).Err())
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
