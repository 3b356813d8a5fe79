package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/history"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

const proxies = 3

// suite is three proxies on one Redis and one database. Its seed, which LOCKSTEP_TEST_SEED sets,
// fixes the faults, their victims and lengths, and each client's operations, but not their timing.
type suite struct {
	*rig.Rig
	server    server
	nodes     []*rig.Proxy
	workloads []func(*phase) workload
	readers   int // of each workload on each proxy, beside one writer
	lastRow   int
	totals    totals
}

// server is a database server that a test may break.
type server interface {
	Crash()
	Restart()
	Freeze()
	Thaw()
}

func onPostgres(t *testing.T) (*rig.Rig, server) { return newPrivateRig(t) }

func onMySQL(t *testing.T) (*rig.Rig, server) {
	s := testenv.StartMySQL(t)
	return tune(rig.New(rig.MySQL(t, s.NewDatabase(t, productsTable)))), s
}

type totals struct {
	history.Stats
	hits, compared int64
	synced         int64 // outside writes
	faults         int
}

func (t *totals) add(s history.Stats) {
	t.Reads, t.Writes, t.Uncertain, t.Failed = t.Reads+s.Reads, t.Writes+s.Writes, t.Uncertain+s.Uncertain, t.Failed+s.Failed
}

func (t *totals) operations() int { return t.Reads + t.Writes }

func (t *totals) String() string {
	return fmt.Sprintf("%d faults, %d operations (%d reads, %d writes), besides %d uncertain and %d refused; %d hits in Redis",
		t.faults, t.operations(), t.Reads, t.Writes, t.Uncertain, t.Failed, t.hits)
}

func TestHistoriesStayLinearizableUnderEachFault(t *testing.T) {
	runSuite(t, onPostgres, len(allFaults()), 0, 3)
}

func TestAShortHistoryOnMySQLIsLinearizable(t *testing.T) {
	t.Parallel()
	runFaults(t, onMySQL, allWorkloads, slices.DeleteFunc(allFaults(), func(f fault) bool {
		return !slices.Contains([]string{"kill a proxy between the write and COMMIT", "cut the link between COMMIT and its reply", "crash the database"}, f.name)
	}), 0, 0, 2)
}

func seeded(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	if text := os.Getenv("LOCKSTEP_TEST_SEED"); text != "" {
		var err error
		seed, err = strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "LOCKSTEP_TEST_SEED")
	}
	t.Logf("LOCKSTEP_TEST_SEED=%d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

// runSuite injects at least so many faults, every kind in turn, during at least so many successful operations.
func runSuite(t *testing.T, start func(*testing.T) (*rig.Rig, server), faults, operations, readers int) {
	runFaults(t, start, allWorkloads, allFaults(), faults, operations, readers)
}

func runFaults(t *testing.T, start func(*testing.T) (*rig.Rig, server), workloads []func(*phase) workload, kinds []fault, faults, operations, readers int) {
	s, random := &suite{workloads: workloads, readers: readers, lastRow: 1000}, seeded(t)
	s.Rig, s.server = start(t)
	for range proxies {
		s.nodes = append(s.nodes, s.Relayed().With(hasty).Start())
	}
	s.nodes[0].InstallTriggers()
	started := time.Now()
	faults = max(faults, len(kinds))
	var current fault
	defer func() {
		if t.Failed() {
			t.Logf("failed at fault %d, %q", s.totals.faults+1, current.name)
		}
	}()
	injected := map[string]int{}
	for i := range faults {
		if i%len(kinds) == 0 {
			random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		current = kinds[i%len(kinds)]
		p := &phase{suite: s, random: random, victim: pick(random, s.nodes)}
		p.run(current, int64((operations-s.totals.operations())/(faults-i)))
		if t.Failed() {
			return
		}
		injected[current.name]++
		if s.totals.faults++; s.totals.faults%10 == 0 {
			t.Logf("%v: %v", time.Since(started).Round(time.Second), &s.totals)
		}
	}
	t.Logf("in all, after %v: %v", time.Since(started).Round(time.Second), &s.totals)
	audit(s.nodes[0])
	require.Positive(t, s.totals.synced, "no outside write was followed by a SYNC")
	require.Len(t, injected, len(kinds))
	require.GreaterOrEqual(t, s.totals.operations(), operations)
	require.Positive(t, s.totals.Writes)
	require.Positive(t, s.totals.Uncertain, "no fault caught a write in flight")
	require.Positive(t, s.totals.Failed, "no fault made a proxy refuse")
	require.Positive(t, s.totals.compared, "the clients' keys were never cached")
}
