// Package fence is the protocol by which any number of proxies keep Redis from ever holding a value
// other than the committed one. update.go and refresh.go are the writer and the filler of test/model/fence.pml.
package fence

import (
	"context"
	"log/slog"

	"lockstep/backend/internal/cache"
	"lockstep/internal/health"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// Cache is the Redis side of the fence.
type Cache interface {
	// Admit fails if a write could not remove every cached copy of the key's row.
	Admit(key schema.Key) error
	// Evict deletes the guards and then the values of the keys' rows. It returns the keys that had either.
	Evict(ctx context.Context, keys []schema.Key) (inUse []cache.Entry, err error)
	// Lease returns what is cached for each key, or else a lease on it.
	Lease(ctx context.Context, keys []schema.Key) cache.Leases
}

// Database is the SQL side. store.DB describes its methods.
type Database interface {
	Traits(ctx context.Context, relation *store.Relation) (store.Traits, error)
	Read(ctx context.Context, probe []int64, rows []*store.Row) (held map[int64]bool, err error)
	Begin(ctx context.Context, locks []store.Lock, rows []*store.Row, mayBlock bool) (store.Tx, error)
}

// Fence runs jobs on one cache and one database.
type Fence struct {
	cache Cache
	db    Database
	log   *slog.Logger
	hints hints
}

// New returns a Fence.
func New(cache Cache, db Database, log *slog.Logger, monitor *health.Monitor) *Fence {
	return &Fence{cache: cache, db: db, log: log, hints: hints{db: db, health: monitor}}
}
