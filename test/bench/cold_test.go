//go:build bench && linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestColdGet(t *testing.T) {
	rows := scaled(100_000)
	r := startRig(t, products(1, rows), stockMapping)
	conns := r.dial(clients)

	filled := rows // in the round that filled the fewest
	lockstep := &side{measure: func() float64 {
		// Each row is read once, from an empty cache, so every GET is a miss.
		require.Empty(t, r.cachedKeys())
		order := rand.Perm(rows)
		var taken atomic.Int64
		done := drive(t, conns, func(_ int, c *conn) error {
			at := int(taken.Add(1)) - 1
			if at >= rows {
				return errDone
			}
			id := order[at] + 1
			return c.expect(bulk(id), "GET", stockKey(id))
		})
		require.Equal(t, rows, done.requests)

		// FLUSHALL would also take the proxy's marker, and start a sweep.
		cached := r.cachedKeys()
		require.NotEmpty(t, cached, "no miss filled the cache")
		require.NoError(t, r.redis.Client().Del(t.Context(), cached...).Err())
		filled = min(filled, len(cached))
		return done.rate
	}}
	pgbench := &side{name: "pgbench", measure: func() float64 {
		return r.pgbench(fmt.Sprintf("\\set id random(1, %d)\nSELECT stock FROM products WHERE id = :id", rows)).rate
	}}
	interleave(lockstep, pgbench)
	reportRatio(fmt.Sprintf("Cold GETs over %d rows", rows), lockstep, pgbench, 1)
	if filled < rows {
		reportDetail("keys filled in the worst round", fmt.Sprint(filled))
	}
}
