package backend

import (
	"errors"
	"time"
)

// TrustState says whether mapped keys are read from Redis, and if not then why.
type TrustState string

// The states.
const (
	Trusted    TrustState = "trusted"
	Unverified TrustState = "unverified" // a primary is down, or is being checked or swept
	Lagging    TrustState = "lagging"    // outside writes are not being applied in time
	Superseded TrustState = "superseded" // a newer proxy has other mappings
)

// Stats is a moment's view of the backend's own work.
type Stats struct {
	CacheDown        bool // no Redis primary answers
	DatabaseDown     bool
	Trust            TrustState
	ChangeLag        time.Duration // every outside write older than this has been applied
	Recorded         []string      // the patterns of the mappings that triggers cover
	AuditChecked     int64         // keys that the background audit has compared
	AuditDifferences int64         // and those that it found to differ, and evicted
}

// Stats returns the current Stats.
func (b *Backend) Stats() Stats {
	trust := b.Trust()
	stats := Stats{
		CacheDown: trust.down, DatabaseDown: b.databaseErr.Load() != nil, Trust: trust.state(),
		AuditChecked: b.sampler.checked.Load(), AuditDifferences: b.sampler.differences.Load(),
	}
	b.feed.mu.Lock()
	defer b.feed.mu.Unlock()
	if stats.Recorded = b.feed.recorded; !b.feed.caughtUp.IsZero() && !b.feed.idle {
		stats.ChangeLag = time.Since(b.feed.caughtUp)
	}
	return stats
}

func (t *Trust) state() TrustState {
	switch {
	case t.outdated() || errors.Is(t.doubt, errSuperseded):
		return Superseded
	case t.doubt != nil:
		return Unverified
	case t.lag != nil:
		return Lagging
	}
	return Trusted
}
