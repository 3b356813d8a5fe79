package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

const (
	// writerPause leaves a key alone for long enough to be filled, and a stale fill to be read.
	writerPause = 15 * time.Millisecond
	errorPause  = 20 * time.Millisecond
)

// A phase is one fault under traffic, on fresh rows, which keeps each history short enough to check.
type phase struct {
	*suite
	random *rand.Rand
	victim *rig.Proxy
	rows   []int
	served [proxies]struct{ reads, writes atomic.Int64 }
}

func (p *phase) newRows(n int) []int {
	var tuples []string
	for range n {
		p.lastRow++
		p.rows, tuples = append(p.rows, p.lastRow), append(tuples, fmt.Sprintf("(%d, %d)", p.lastRow, initialStock))
	}
	p.Exec("INSERT INTO products (id, stock) VALUES " + strings.Join(tuples, ", "))
	return p.rows[len(p.rows)-n:]
}

// increment changes a row with SQL. It waits for the disk, as a commit that a crash can take back is outside the promise.
func (p *phase) increment(id int) (stock int64, err error) {
	if !p.IsMySQL() {
		err = p.DB.Get(&stock, `UPDATE products SET stock = stock + 1
		WHERE id = $1 AND set_config('synchronous_commit', 'on', true) = 'on' RETURNING stock`, id)
		return stock, err
	}
	result, err := p.DB.Exec("UPDATE products SET stock = LAST_INSERT_ID(stock + 1) WHERE id = ?", id)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

func (p *phase) rowStock(id int) int64 {
	return int64(p.Number(`SELECT stock FROM products WHERE id = $1`, id))
}

// run injects the fault, and goes on until every proxy has recovered and so many operations have succeeded.
func (p *phase) run(f fault, operations int64) {
	var running []workload
	for _, create := range p.workloads {
		running = append(running, create(p))
	}
	p.Direct("CONFIG", "RESETSTAT")
	stop := p.startClients(running)
	defer stop()

	p.awaitTraffic()
	f.inject(p)
	p.awaitTraffic()
	for _, n := range p.nodes {
		n.WaitReady()
		awaitHits(n)
	}
	for p.operations() < operations {
		p.awaitTraffic()
	}
	stop()

	p.totals.hits += int64(p.RedisStatistic("keyspace_hits"))
	p.victim.Retry("OK", "LOCKSTEP", "SYNC")
	p.requireCacheMatchesTable()
	for _, w := range running {
		p.totals.add(w.check())
	}
}

// startClients keeps each client on one proxy, or they would all end up waiting for a frozen one.
func (p *phase) startClients(running []workload) (stop func()) {
	ctx, cancel := context.WithCancel(p.T.Context())
	var clients sync.WaitGroup
	loop := func(via *redis.Client, served *atomic.Int64, pause time.Duration, operation func(*redis.Client, *rand.Rand) error) {
		random := rand.New(rand.NewPCG(p.random.Uint64(), 0))
		clients.Go(func() {
			for ctx.Err() == nil {
				if err := operation(via, random); err != nil {
					p.requireExpected(err)
					time.Sleep(errorPause)
					continue
				}
				served.Add(1)
				time.Sleep(pause)
			}
		})
	}
	var pools []*redis.Client
	for i, n := range p.nodes {
		// After as many failed dials as the pool is large, go-redis would dial only once a second.
		via := redis.NewClient(&redis.Options{
			Addr: n.Addr, MaxRetries: -1, DialerRetries: 1, PoolSize: 4096, ReadTimeout: rig.Patience, Protocol: 2 + i%2, DisableIdentity: true,
		})
		pools = append(pools, via)
		for _, w := range running {
			loop(via, &p.served[i].writes, writerPause, w.write)
			for range p.readers {
				loop(via, &p.served[i].reads, 0, w.read)
			}
		}
	}
	return sync.OnceFunc(func() {
		cancel()
		clients.Wait()
		for _, via := range pools {
			_ = via.Close()
		}
	})
}

func (p *phase) requireExpected(err error) {
	if errors.As(err, new(redis.Error)) && !redis.HasErrorPrefix(err, "UNAVAILABLE") && !redis.HasErrorPrefix(err, "UNCERTAIN") {
		p.T.Errorf("a fault showed as %q", err)
	}
}

func isDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// awaitTraffic waits until every proxy has served reads and writes that began after the call.
func (p *phase) awaitTraffic() {
	for i := range p.served {
		served := &p.served[i]
		reads, writes := served.reads.Load()+100, served.writes.Load()+int64(len(p.workloads))+1
		rig.Eventually(p.T, "proxy "+strconv.Itoa(i)+" serves reads and writes", func() bool {
			return served.reads.Load() >= reads && served.writes.Load() >= writes
		})
	}
}

func (p *phase) operations() (n int64) {
	for i := range p.served {
		n += p.served[i].reads.Load() + p.served[i].writes.Load()
	}
	return n
}

// requireCacheMatchesTable reads the table first. An uncertain write may still commit after that,
// but it has deleted the key, and no client is left to fill it.
func (p *phase) requireCacheMatchesTable() {
	var stocks, keys []string
	require.NoError(p.T, p.DB.Select(&stocks, p.Bind(`SELECT stock FROM products WHERE id >= $1 ORDER BY id`), p.rows[0]))
	for _, id := range p.rows {
		keys = append(keys, rig.StockKey(id))
	}
	cached, err := p.Redis.Client().MGet(p.T.Context(), keys...).Result()
	require.NoError(p.T, err)
	for i, value := range cached {
		if value != nil {
			require.Equal(p.T, stocks[i], value, "%s is stale in Redis", keys[i])
			p.totals.compared++
		}
	}
}
