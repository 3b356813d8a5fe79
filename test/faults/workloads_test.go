package faults

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/history"
	"lockstep/test/internal/rig"
)

// A workload is one kind of client, on rows of its own, for one phase.
type workload interface {
	// read and write each run one operation. Many goroutines call them at once.
	read(via *redis.Client, random *rand.Rand) error
	write(via *redis.Client, random *rand.Rand) error
	// check judges what the clients saw, once they have stopped and the fault has healed.
	check() history.Stats
}

// allWorkloads run side by side in every phase.
var allWorkloads = []func(*phase) workload{newRegisters, newCounters, newGroups, newTransfers, newOutsiders}

const (
	initialStock    = 1_000_000
	rowsPerWorkload = 12
)

// recorded is some fresh rows, and the history of their keys.
type recorded struct {
	*phase
	ids      []int
	keys     []string
	recorder *history.Recorder
	values   atomic.Int64
}

func newRecorded(p *phase, rows int) *recorded {
	r := &recorded{phase: p, ids: p.newRows(rows)}
	initial := map[string]int64{}
	for _, id := range r.ids {
		r.keys, initial[rig.StockKey(id)] = append(r.keys, rig.StockKey(id)), initialStock
	}
	r.recorder = history.New(initial)
	return r
}

// uniqueValue is far from every other, so that no run of DECRs makes a stale value look right.
func (r *recorded) uniqueValue() int64 { return (r.values.Add(1) + 1) * initialStock }

func (r *recorded) read(via *redis.Client, random *rand.Rand) error {
	return r.recorder.Get(r.T.Context(), via, pick(random, r.keys))
}

func (r *recorded) check() history.Stats {
	return r.judge(len(r.keys), func(via *redis.Client, i int) error { return r.recorder.Get(r.T.Context(), via, r.keys[i]) })
}

// judge ends the history with reads of the emptied cache, which tie it to the table.
func (r *recorded) judge(reads int, read func(via *redis.Client, i int) error) history.Stats {
	for _, key := range r.keys {
		r.Direct("DEL", key)
	}
	for i := range reads {
		rig.Eventually(r.T, "a last read is answered", func() bool { return read(r.nodes[i%len(r.nodes)].Client(), i) == nil })
	}
	r.recorder.RequireLinearizable(r.T)
	return r.recorder.Stats()
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// registers take GET, SET and DECR.
type registers struct{ *recorded }

func newRegisters(p *phase) workload { return registers{newRecorded(p, rowsPerWorkload)} }

func (r registers) write(via *redis.Client, random *rand.Rand) error {
	if random.IntN(3) == 0 {
		return r.recorder.Decr(r.T.Context(), via, pick(random, r.keys))
	}
	return r.recorder.Set(r.T.Context(), via, pick(random, r.keys), r.uniqueValue())
}

// counters take only GET and DECR, so each row tells how many steps were applied.
type counters struct {
	*recorded
	acknowledged, uncertain [rowsPerWorkload]atomic.Int64
}

func newCounters(p *phase) workload { return &counters{recorded: newRecorded(p, rowsPerWorkload)} }

func (c *counters) write(via *redis.Client, random *rand.Rand) error {
	i := random.IntN(len(c.keys))
	err := c.recorder.Decr(c.T.Context(), via, c.keys[i])
	if err == nil {
		c.acknowledged[i].Add(1)
	} else if !redis.HasErrorPrefix(err, "UNAVAILABLE") && !isDialError(err) {
		c.uncertain[i].Add(1)
	}
	return err
}

func (c *counters) check() history.Stats {
	for i, id := range c.ids {
		applied, acknowledged := initialStock-c.rowStock(id), c.acknowledged[i].Load()
		require.GreaterOrEqual(c.T, applied, acknowledged, "%s lost a step", c.keys[i])
		require.LessOrEqual(c.T, applied, acknowledged+c.uncertain[i].Load(), "%s took a step twice, or a refused one", c.keys[i])
	}
	return c.recorded.check()
}

// groups take MGET and MSET, each on several rows at once.
type groups struct{ *recorded }

const groupSize = 3

func newGroups(p *phase) workload { return groups{newRecorded(p, rowsPerWorkload*groupSize)} }

func (g groups) group(i int) []string { return g.keys[i*groupSize:][:groupSize] }

func (g groups) read(via *redis.Client, random *rand.Rand) error {
	return g.recorder.MGet(g.T.Context(), via, g.group(random.IntN(rowsPerWorkload)))
}

func (g groups) write(via *redis.Client, random *rand.Rand) error {
	return g.recorder.MSet(g.T.Context(), via, g.group(random.IntN(rowsPerWorkload)), g.uniqueValue())
}

func (g groups) check() history.Stats {
	return g.judge(rowsPerWorkload, func(via *redis.Client, i int) error { return g.recorder.MGet(g.T.Context(), via, g.group(i)) })
}
