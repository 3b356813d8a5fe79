package backend

import (
	"context"
	"errors"
	"slices"
	"time"

	"lockstep/backend/internal/cache"
)

var errRemapping = errors.New("the mappings are being changed")

// Remap replaces the mappings while Run goes on, or fails and changes nothing. Calls must not overlap.
// To other proxies it is as if this one had restarted. On a table whose mappings change, writes are
// refused until the keys that they would no longer invalidate are gone.
func (b *Backend) Remap(ctx context.Context, mappings []Mapping) error {
	old := b.catalog()
	if !old.bound || !b.Trust().started {
		return errors.New("the proxy has not finished starting")
	}
	next, err := newCatalog(mappings)
	if err == nil {
		next, err = b.bindAll(ctx, next)
	}
	if err != nil {
		return err
	}
	retired := next.inheritTables(old)
	next.remapped = old.remapped
	changed := len(differing(old.claims(), next.claims())) > 0
	if changed {
		if err := b.findDifferences(ctx, next); err != nil {
			return err
		}
		next.remapped = max(time.Now().UnixMilli(), old.remapped+1)
	}

	// The trust ends first: whoever sees the new mappings must not read the cache under it.
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range retired {
		t.retired.Store(true)
	}
	if changed {
		b.distrustForRemap(old, next)
	}
	b.current.Store(next)
	return nil
}

func (b *Backend) distrustForRemap(old, next *catalog) {
	trust := *b.Trust()
	former := old.claims()
	for _, m := range trust.foreign { // This proxy is the newer one now, and their keys are still in Redis.
		former = append(former, m.Claim)
	}
	dropped := matchers(without(former, next.claims()))
	trust.standings = slices.Clone(trust.standings)
	for i := range trust.standings {
		s := &trust.standings[i]
		s.belief = belief{doubt: errRemapping, down: s.down, started: true, unclaimed: true, dropped: slices.Concat(s.dropped, dropped)}
		s.epoch, s.since = cache.Epoch{}, time.Now() // With no epoch, each delete reports whose mappings the marker has.
		s.primary.nudge()
	}
	b.replace(&trust)
}

// inheritTables takes over each table whose mappings have the same keys and columns as before, so that
// a batch with older and newer keys of one row sees one row. It returns the other tables of old.
func (c *catalog) inheritTables(old *catalog) (retired []*table) {
	for _, former := range old.bindings {
		i := slices.IndexFunc(c.bindings, func(of *binding) bool { return of.table.sameAs(former.table) })
		if i < 0 {
			retired = append(retired, former.table)
		} else if fresh := c.bindings[i].table; fresh != former.table {
			for _, of := range fresh.bindings {
				of.table = former.table
			}
		}
	}
	return retired
}

func (t *table) sameAs(other *table) bool {
	return t.view.FencedFrom == other.view.FencedFrom &&
		slices.EqualFunc(t.bindings, other.bindings, func(a, b *binding) bool { return a.claim.Fingerprint == b.claim.Fingerprint })
}
