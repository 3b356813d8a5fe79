//go:build bench && linux

package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/internal/ops/load"
	"lockstep/test/internal/rig"
)

// app is a Go program's way to read and write a row's stock.
type app struct {
	read  func(ctx context.Context, id int) error
	write func(ctx context.Context, id, stock int) error
}

func (r *scenario) goRedis(addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, PoolSize: clients})
	r.T.Cleanup(func() { _ = client.Close() })
	return client
}

func (r *scenario) throughProxy() app {
	cache := r.goRedis(r.proxy.Addr)
	return app{
		read: func(ctx context.Context, id int) error { return cache.Get(ctx, rig.StockKey(id)).Err() },
		write: func(ctx context.Context, id, stock int) error {
			return cache.Set(ctx, rig.StockKey(id), stock, 0).Err()
		},
	}
}

func (r *scenario) prepare(query string) *sqlx.Stmt {
	statement, err := r.DB.Preparex(r.Bind(query))
	require.NoError(r.T, err)
	return statement
}

// cacheAside is the usual pattern, which can serve stale values.
func (r *scenario) cacheAside() app { return r.cacheAsideVia(r.goRedis(r.Redis.Addr), "aside:") }

func (r *scenario) cacheAsideVia(cache *redis.Client, prefix string) app {
	r.DB.SetMaxIdleConns(clients)
	query, update := r.prepare("SELECT stock FROM products WHERE id = $1"), r.prepare("UPDATE products SET stock = $1 WHERE id = $2")
	key := func(id int) string { return prefix + strconv.Itoa(id) }
	return app{
		read: func(ctx context.Context, id int) error {
			stock, err := cache.Get(ctx, key(id)).Result()
			if !errors.Is(err, redis.Nil) {
				return err
			}
			if err := query.Get(&stock, id); err != nil {
				return err
			}
			return cache.Set(ctx, key(id), stock, time.Hour).Err()
		},
		write: func(ctx context.Context, id, stock int) error {
			if _, err := update.Exec(stock, id); err != nil {
				return err
			}
			return cache.Del(ctx, key(id)).Err()
		},
	}
}

func TestMixed(t *testing.T) {
	rows := scaled(100_000)
	startScenario(t, products(1, rows), rig.StockMapping).mixed(rows)
}

func (r *scenario) mixed(rows int) {
	const turns = 6
	t := r.T
	pick, randoms := load.Zipf(rows, 0.99), make([]*rand.Rand, clients)
	for i := range randoms {
		randoms[i] = rand.New(rand.NewPCG(uint64(i), 1))
	}
	mix := func(name string, a app) *side {
		next := each(rows)
		drive(t, make([]*conn, clients), func(int, *conn) error {
			id, ok := next()
			if !ok {
				return errDone
			}
			return a.read(t.Context(), id)
		})
		return &side{name: name, measure: func() float64 {
			return drive(t, make([]*conn, clients), lasting(roundTime()/2, func(client int, _ *conn) error {
				random := randoms[client]
				if random.IntN(100) == 0 {
					return a.write(t.Context(), pick(random), random.IntN(1000))
				}
				return a.read(t.Context(), pick(random))
			})).rate
		}}
	}
	lockstep, aside := mix("Lockstep", r.throughProxy()), mix("cache-aside", r.cacheAside())
	hop := mix("twemproxy", r.cacheAsideVia(r.twemproxyClient(), "hop:")) // what any proxy's hop costs
	interleaveTurns(turns, lockstep, aside, hop)
	reportRatio(r.named("99 reads to 1 write, Zipf keys"), lockstep, aside, 0.8)
	r.reportBatches("update")
	reportRatio("That plain app through twemproxy", hop, aside, noTarget)
}
