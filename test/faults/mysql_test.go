//go:build mysql

package faults

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"lockstep/test/internal/rig"
)

func TestOnMySQLHistoriesStayLinearizableUnderEachFault(t *testing.T) {
	runSuite(t, onMySQL, len(allFaults()), 0, 3)
}

func TestOnMySQLCacheAsideIsNeverStaleUnderEachFault(t *testing.T) {
	r, _ := onMySQL(t)
	runAsideSuite(t, r, asideFaults(quickAsideFaults...), 1, 500)
}

// crowds send many SETs at once. A batch of nothing else goes by prepared statements.
type crowds struct{ *recorded }

const crowdSize = 24

func newCrowds(p *phase) workload { return crowds{newRecorded(p, 8*crowdSize)} }

func (c crowds) write(via *redis.Client, random *rand.Rand) error {
	var sets errgroup.Group
	for _, i := range random.Perm(len(c.keys))[:crowdSize] {
		sets.Go(func() error { return c.recorder.Set(c.T.Context(), via, c.keys[i], c.uniqueValue()) })
	}
	return sets.Wait()
}

func TestOnMySQLCrowdsOfSetsStayLinearizableUnderFaults(t *testing.T) {
	var r *rig.Rig
	start := func(t *testing.T) (_ *rig.Rig, s server) {
		r, s = onMySQL(t)
		return r, s
	}
	faults := slices.DeleteFunc(allFaults(), func(f fault) bool {
		return !strings.Contains(f.name, "COMMIT") && !strings.HasSuffix(f.name, "the fill")
	})
	runFaults(t, start, []func(*phase) workload{newCrowds, newOutsiders}, faults, 0, 20_000, 3)

	count := func(command string) (n int) {
		require.NoError(t, r.DB.QueryRow("SHOW GLOBAL STATUS LIKE '"+command+"'").Scan(new(string), &n))
		return n
	}
	require.Greater(t, count("Com_stmt_execute"), count("Com_stmt_prepare"), "only the proxies use a prepared statement twice")
}
