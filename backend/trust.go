package backend

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"lockstep/backend/internal/cache"
)

// trustWait is how long after trust is lost a refresh waits for it to return, rather than not fill.
const trustWait = 100 * time.Millisecond

var (
	errStarting   = errors.New("the proxy has not checked the cache yet")
	errSweeping   = errors.New("the cache is being swept")
	errSuperseded = errors.New("a newer proxy uses this Redis with other mappings or another database; restart this one with the current config")
)

// Trust is what the backend believes about the cache. It never changes: a new one replaces it. So
// a reply from Redis is good if one Trust covered its keys before it was asked for and after it came.
type Trust struct {
	doubt      error // why nothing is served from the cache; nil while it is trusted
	lag        error // likewise, while outside writes are not being applied in time
	since      time.Time
	epoch      string
	down       bool              // Redis cannot take a delete
	started    bool              // the values found at start-up have been checked
	superseded map[*Mapping]bool // those on tables that a newer proxy maps otherwise
	foreign    []matcher         // that proxy's other patterns
	replaced   chan struct{}
}

// Trust returns the current Trust.
func (b *Backend) Trust() *Trust { return b.trust.Load() }

// Covers reports whether the mapping's keys may be read from Redis.
func (t *Trust) Covers(m *Mapping) bool { return t.doubt == nil && t.lag == nil && !t.superseded[m] }

func (t *Trust) allowsWrite(of *binding) error {
	switch {
	case t.superseded[&of.Mapping]:
		return unavailable("writing", errSuperseded)
	case t.down || !t.started:
		return unavailable("deleting the cached copy", t.doubt)
	}
	return nil
}

// Ready returns nil while both servers answer and the cache is trusted, and otherwise the reason.
func (b *Backend) Ready() error {
	trust := b.Trust()
	if err := b.databaseErr.Load(); err != nil {
		return *err
	}
	if trust.doubt == nil && (len(trust.superseded) > 0 || len(trust.foreign) > 0) {
		return errSuperseded
	}
	return cmp.Or(trust.doubt, trust.lag)
}

// identities are the servers as last seen, by any connection.
type identities struct {
	mu       sync.Mutex // also held to replace the Trust
	redis    string
	database string
	changes  int
	sockets  sockets
}

func (b *Backend) sawRedis(identity string) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	b.saw(&b.identities.redis, identity, "Redis")
	process, _, _ := strings.Cut(identity, "/")
	b.identities.sockets.reached(process)
}

func (b *Backend) sawDatabase(identity string) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	b.saw(&b.identities.database, identity, "the database")
}

// polledDatabase drops the answer if a newer connection has found another database since it was asked for.
func (b *Backend) polledDatabase(before, identity string) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	if b.identities.database == before {
		b.saw(&b.identities.database, identity, "the database")
	}
}

func (b *Backend) saw(known *string, identity, server string) {
	if *known != identity {
		*known = identity
		b.identities.changes++
		b.distrust(errors.New(server + " was restarted, replaced or demoted"))
	}
}

func (b *Backend) seen() (database string, changes int) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	return b.identities.database, b.identities.changes
}

// Verify checks the identity of Redis now. Call it after opening a connection to Redis, and
// before using that for mapped keys: if the trust then stands, the connection leads to the trusted server.
func (b *Backend) Verify(ctx context.Context) {
	// An old connection goes first: if the former server still answers, the caller's may lead there too.
	identity, _, err := b.cache.Observe(ctx)
	if err == nil || errors.Is(err, cache.ErrReplica) {
		b.sawRedis(identity)
		err = b.cache.Redial(ctx)
	}
	if err == nil {
		return
	}
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	b.identities.changes++
	b.distrust(err)
}

// withdraw ends a trust, unless that has been replaced already.
func (b *Backend) withdraw(trust *Trust, why error) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	if b.Trust() == trust {
		b.distrust(why)
	}
}

func (b *Backend) distrust(why error) {
	if next := *b.Trust(); next.doubt == nil {
		next.doubt = why
		b.replace(&next)
	}
	b.nudge()
}

// publish replaces the Trust, unless a server has changed since changes was read: the look at
// Redis that next rests on may then be of the former one.
func (b *Backend) publish(next Trust, changes int) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	if changes != b.identities.changes && next.doubt == nil {
		b.nudge()
		return
	}
	old := b.Trust()
	next.lag = old.lag
	if (old.doubt == nil) != (next.doubt == nil) || old.doubt != nil && old.doubt.Error() != next.doubt.Error() ||
		old.epoch != next.epoch || old.down != next.down || old.started != next.started || !maps.Equal(old.superseded, next.superseded) {
		b.replace(&next)
	}
}

// setLag says why the change feed is behind, or with nil that it has caught up.
func (b *Backend) setLag(lag error) {
	b.identities.mu.Lock()
	defer b.identities.mu.Unlock()
	next := *b.Trust()
	if errors.Is(lag, next.lag) || lag != nil && next.lag != nil && lag.Error() == next.lag.Error() {
		return
	}
	if lag != nil && next.doubt == nil {
		b.log.Warn("reading from the database", "reason", lag)
	} else if next.doubt == nil && !errors.Is(next.lag, errBacklog) {
		b.log.Info("serving from the cache")
	}
	next.lag = lag
	b.replace(&next)
}

func (b *Backend) replace(next *Trust) {
	old := b.Trust()
	if next.since, next.replaced = old.since, make(chan struct{}); old.doubt == nil {
		next.since = time.Now()
	}
	b.trust.Store(next)
	close(old.replaced)
	switch {
	case len(next.superseded)+len(next.foreign) > 0 && len(old.superseded)+len(old.foreign) == 0:
		b.log.Warn("superseded: writes to the tables concerned are refused", "reason", errSuperseded)
	case next.doubt == nil && old.doubt != nil:
		b.log.Info("serving from the cache")
	case next.doubt != nil && (old.doubt == nil || next.down && !old.down):
		b.log.Warn("reading from the database", "reason", next.doubt)
	}
}

// nudge asks the monitor to look at Redis now.
func (b *Backend) nudge() {
	select {
	case b.recheck <- struct{}{}:
	default:
	}
}

func (b *Backend) awaitTrust(ctx context.Context) *Trust {
	for {
		trust := b.Trust()
		if trust.doubt == nil || trust.down || time.Since(trust.since) >= trustWait {
			return trust
		}
		select {
		case <-trust.replaced:
		case <-time.After(trustWait - time.Since(trust.since)):
		case <-ctx.Done():
			return trust
		}
	}
}
