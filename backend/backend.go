// Package backend is the fence: the protocol by which any number of proxies keep Redis from ever
// holding a value other than the committed one. Update and Refresh are its two halves.
package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/store"
	"lockstep/internal/cluster"
	"lockstep/internal/keypattern"
)

// Reserved starts the keys that belong to Lockstep itself, which clients neither write nor list.
const Reserved = cache.Prefix

// Options says where the two stores are and what ties them together.
type Options struct {
	Redis        redis.Options // the address and credentials; retries and timeouts are overridden
	Cluster      *cluster.Map  // in Redis's place; Run keeps it current
	RedisTimeout time.Duration // for each call; default 500ms
	DatabaseURL  string        // postgres://... or sqlite:PATH
	Pool         int           // database connections at most; default 12
	Mappings     []Mapping
	// Namespace sets a Backend apart from the others on its Redis, with which it must share no table or pattern.
	Namespace string

	ChangeTable   string        // where triggers record outside writes; default lockstep_changes
	ChangePoll    time.Duration // default 20ms
	MaxChangeLag  time.Duration // beyond which reads bypass the cache; default 1s
	AuditInterval time.Duration // between the samples of the background audit; zero takes none

	Logger *slog.Logger
}

// Backend is one Redis and one database behind the fence.
type Backend struct {
	mappings []Mapping
	patterns []*keypattern.Pattern
	bindings atomic.Pointer[[]*binding] // nil until the database has answered
	db       store.DB
	log      *slog.Logger
	feed     *feed
	sampler  sampler

	cluster      *cluster.Map
	redisTimeout time.Duration
	namespace    string
	sockets      sockets
	vetting      vetting

	mu         sync.Mutex // held to replace the Trust
	trust      atomic.Pointer[Trust]
	databaseID string // as last seen, by any connection
	lineage    lineage

	databaseErr atomic.Pointer[error]
	settled     func() // marks the end of the first attempt to become ready
	attempted   chan struct{}
}

// New prepares a Backend without connecting. It serves only while Run does.
func New(o Options) (*Backend, error) {
	if o.Redis.DB != 0 {
		return nil, errors.New("cache.url names a database number; remove it, and set db on the mappings instead")
	}
	b := &Backend{
		mappings: o.Mappings, log: cmp.Or(o.Logger, slog.Default()),
		cluster: o.Cluster, namespace: o.Namespace, redisTimeout: cmp.Or(o.RedisTimeout, 500*time.Millisecond), attempted: make(chan struct{}),
	}
	b.settled = sync.OnceFunc(func() { close(b.attempted) })
	for _, m := range o.Mappings {
		pattern, err := keypattern.Parse(m.Pattern)
		if err == nil && (len(m.Columns) == 0 || !m.Hash && len(m.Columns) > 1) {
			err = errors.New("a string needs one column, and a hash at least one")
		}
		if err != nil {
			return nil, &MappingError{Pattern: m.Pattern, DB: m.DB, Err: err}
		}
		b.patterns = append(b.patterns, pattern)
	}
	var err error
	if b.db, err = store.Open(o.DatabaseURL, cmp.Or(o.Pool, 12), b.sawDatabase); err != nil {
		return nil, err
	}
	b.feed, b.sampler.interval = newFeed(b, o), o.AuditInterval
	trust := &Trust{belief: belief{doubt: errStarting}, lag: errBacklog, replaced: make(chan struct{})}
	if o.Cluster == nil {
		trust.standings = []standing{b.newStanding("", o.Redis)}
	}
	b.trust.Store(trust)
	return b, nil
}

// Close ends the connections, after Run has returned.
func (b *Backend) Close() error {
	err := b.db.Close()
	for _, s := range b.Trust().standings {
		err = errors.Join(err, s.primary.Close())
	}
	return err
}

// Mappings returns the mappings, which the caller must not modify.
func (b *Backend) Mappings() []Mapping { return b.mappings }

// MappingError is a mapping that does not fit the database.
type MappingError struct {
	Pattern string
	DB      int
	Err     error
}

func (e *MappingError) Error() string { return fmt.Sprintf("mapping %q: %v", e.Pattern, e.Err) }
func (e *MappingError) Unwrap() error { return e.Err }

// Bind checks the mappings against the live schema, and reports all that do not fit. Run calls it.
func (b *Backend) Bind(ctx context.Context) error {
	if b.bindings.Load() != nil {
		return nil
	}
	var bindings []*binding
	var misfits []error
	for i, m := range b.mappings {
		bound, err := b.bindOne(ctx, m, b.patterns[i], bindings)
		if errors.As(err, new(schemaError)) {
			return err
		}
		if err != nil {
			misfits = append(misfits, &MappingError{Pattern: m.Pattern, DB: m.DB, Err: err})
			continue
		}
		bindings = append(bindings, bound)
	}
	if len(misfits) > 0 {
		return errors.Join(misfits...)
	}
	b.feed.follow(bindings)
	b.bindings.Store(&bindings)
	return nil
}

// schemaError is a failure to ask, which says nothing about the mapping.
type schemaError struct{ error }

func (e schemaError) Unwrap() error { return e.error }

func (b *Backend) bindOne(ctx context.Context, m Mapping, pattern *keypattern.Pattern, earlier []*binding) (*binding, error) {
	inspect, name := b.db.Inspect, m.Table
	if m.Query != "" {
		inspect, name = b.db.InspectQuery, m.Query
	}
	relation, err := describe(ctx, inspect, name)
	if err != nil {
		return nil, err
	}
	bound, err := bind(m, pattern, relation, earlier)
	if err != nil {
		return nil, err
	}
	if relation.IsTable {
		bound.sources = append(bound.sources, newSource(bound, relation, bound.view.Keys))
	}
	for _, dependency := range m.DependsOn {
		table, err := describe(ctx, b.db.Inspect, dependency.Table)
		if err == nil {
			err = bound.dependOn(table, dependency.Key)
		}
		if err != nil {
			return nil, fmt.Errorf("depends_on: %w", err)
		}
	}
	return bound, nil
}

func describe(ctx context.Context, inspect func(context.Context, string) (*store.Relation, error), name string) (*store.Relation, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	relation, err := inspect(ctx, name)
	if err != nil && !errors.As(err, new(store.Refusal)) {
		err = schemaError{fmt.Errorf("reading the schema: %w", err)}
	}
	return relation, err
}
