package trust

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"lockstep/backend/internal/cache"
	"lockstep/internal/failure"
	"lockstep/internal/health"
	"lockstep/internal/mapping"
	"lockstep/internal/schema"
)

// trustWait is how long after trust is lost a refresh waits for it to return, rather than not fill.
const trustWait = 100 * time.Millisecond

// These refusals of a write concern only some tables.
var (
	ErrWriteSuperseded = failure.While("writing", ErrSuperseded)
	ErrWriteRemapping  = failure.While("writing", ErrRemapping)
)

// Cache is all the primaries as one Redis, which does only what the current Snapshot allows.
type Cache struct {
	Tracker *Tracker
	Health  *health.Monitor
}

// Admit fails if a write could not remove every cached copy of the key's row.
func (c Cache) Admit(key schema.Key) error { return c.Tracker.Snapshot().admit(key) }

func (s *Snapshot) admit(key schema.Key) error {
	switch of := key.Binding(); {
	case s.all.superseded[of.ID()]:
		return ErrWriteSuperseded
	case s.all.down || !s.all.started:
		return failure.While("deleting the cached copy", s.all.untrustedBecause)
	case of.Rows.Retired(), slices.ContainsFunc(s.all.dropped, func(m mapping.Matcher) bool { return of.Feeds(m.Claim) }):
		return ErrWriteRemapping
	case s.all.untrustedBecause == nil:
		return nil
	}
	for _, entry := range appendCopies([]cache.Entry{{Key: key.Name()}}, key) {
		if n := s.home(entry.Key); n != nil && n.down {
			return failure.While("deleting the cached copy", n.untrustedBecause)
		}
	}
	return nil
}

// appendCopies adds every cached key of a key's row.
func appendCopies(entries []cache.Entry, key schema.Key) []cache.Entry {
	for _, sibling := range key.Binding().Rows.Copies {
		name := key.Name()
		if sibling != key.Binding() {
			name = sibling.Name(key.IDs())
		}
		entries = append(entries, cache.NewEntry(&sibling.Mapping, name))
	}
	return entries
}

// Evict removes every cached key of the keys' rows, and cancels their fills in flight. It returns those that were in use.
// It fails where that may not be all that any proxy has cached for those rows.
func (c Cache) Evict(ctx context.Context, keys []schema.Key) (inUse []cache.Entry, err error) {
	s := c.Tracker.Snapshot()
	entries := make([]cache.Entry, 0, len(keys))
	for _, key := range keys {
		if err := s.admit(key); err != nil {
			return nil, err
		}
		entries = appendCopies(entries, key)
	}
	others, inUse, err := s.invalidate(ctx, entries)
	if err != nil {
		return nil, failure.While("deleting the cached copy", err)
	}
	for _, other := range others {
		lost := conflicting(other, c.Tracker.catalog.Load(), c.Tracker.Database())
		if slices.ContainsFunc(keys, func(k schema.Key) bool { return lost[k.Binding().ID()] }) {
			if s.all.unclaimed {
				return nil, ErrWriteRemapping
			}
			return nil, ErrWriteSuperseded
		}
	}
	return inUse, nil
}

// Lease returns what is cached for each key, or else a lease on it. A key that is not trusted gets neither.
func (c Cache) Lease(ctx context.Context, keys []schema.Key) cache.Leases {
	// After a FLUSHALL the marker is back within moments, and the second try can fill.
	for range 2 {
		s := c.awaitTrust(ctx)
		leases, err := c.lease(ctx, s, keys)
		if errors.Is(err, cache.ErrEpoch) {
			continue
		}
		if c.Tracker.Snapshot() == s { // The call may have opened a connection to another Redis, which ends the trust.
			return leases
		}
		break
	}
	return cache.Leases{Contents: make([]cache.Content, len(keys))}
}

func (c Cache) lease(ctx context.Context, s *Snapshot, keys []schema.Key) (cache.Leases, error) {
	leases := cache.Leases{Contents: make([]cache.Content, len(keys)), Fill: func(ctx context.Context, fills []cache.Fill) { c.fill(ctx, s, fills) }}
	var asked []int
	var entries []cache.Entry
	records := c.records(ctx, s, keys, true)
	for i, key := range keys {
		if _, ok := Covers(s, key.Mapping(), key.Name()); ok && !key.Binding().Rows.Retired() && records[i].text != cache.UnknownStamps {
			entry := cache.NewEntry(key.Mapping(), key.Name())
			entry.Stamps = records[i].text
			asked, entries = append(asked, i), append(entries, entry)
		}
	}
	err := s.spread(entries, func(sh share) error {
		contents, err := sh.primary.Lease(ctx, sh.epoch, sh.entries)
		if errors.Is(err, cache.ErrEpoch) {
			c.Tracker.withdraw(sh.node, err)
		} else {
			c.Health.Note(health.Lease, err)
		}
		for i, content := range contents {
			leases.Contents[asked[sh.places[i]]] = content
		}
		if len(contents) == len(entries) {
			leases.Atomic = cache.Atomic(len(entries))
		}
		return err
	})
	return leases, err
}

func (c Cache) fill(ctx context.Context, s *Snapshot, fills []cache.Fill) {
	if c.Tracker.Snapshot() != s {
		return
	}
	entries := make([]cache.Entry, len(fills))
	for i, fill := range fills {
		entries[i] = fill.Entry
	}
	_ = s.spread(entries, func(sh share) error { // Every key had a primary for its lease.
		part := make([]cache.Fill, len(sh.places))
		for i, place := range sh.places {
			part[i] = fills[place]
		}
		outcomes, err := sh.primary.Fill(ctx, sh.epoch, part)
		for i, fill := range part {
			task := health.FillStrings
			if fill.State != cache.Present {
				task = health.FillMissing
			} else if fill.Hash {
				task = health.FillHashes
			}
			c.Health.Note(task, cmp.Or(outcomes[i], err))
		}
		return nil
	})
}

func (c Cache) awaitTrust(ctx context.Context) *Snapshot {
	for {
		s, wait := c.Tracker.Snapshot(), time.Duration(0)
		for _, n := range s.nodes {
			if n.untrustedBecause != nil && !n.down {
				wait = max(wait, trustWait-time.Since(n.since))
			}
		}
		if wait <= 0 {
			return s
		}
		select {
		case <-s.replaced:
		case <-time.After(wait):
		case <-ctx.Done():
			return s
		}
	}
}

// Apply invalidates what some outside writes have changed: single keys, and whole mappings. It fails where a
// proxy with other mappings may have keys that follow from those writes, and with ErrRemapping if the
// catalog is no longer the current one.
func (c Cache) Apply(ctx context.Context, catalog *schema.Catalog, entries []cache.Entry, whole []*schema.Binding) error {
	var wanted []mapping.Matcher
	for _, of := range whole {
		wanted = append(wanted, of.Matcher)
	}
	// A lease can turn into a value behind the first scan's back, but none outlives that scan.
	for range 2 {
		if err := cache.Scan(ctx, c.Tracker.Snapshot().primaries(), wanted, func(found []cache.Entry) error {
			if catalog != c.Tracker.catalog.Load() { // The keys may be the app's own by now.
				return ErrRemapping
			}
			// The scan cannot find a fill that had no miss. So none is stored until a window after it.
			if err := c.holdFills(ctx, wanted); err != nil {
				return err
			}
			keepGuards(found, whole)
			return c.Invalidate(ctx, found)
		}); err != nil {
			return err
		}
	}
	s := c.Tracker.Snapshot()
	if catalog != c.Tracker.catalog.Load() {
		return ErrRemapping
	}
	others, _, err := s.invalidate(ctx, entries)
	if err == nil && len(entries) == 0 {
		others, err = s.markers(ctx)
	}
	differs := func(m *cache.Marker) bool {
		return m.Database != c.Tracker.Database() || len(mapping.Differing(m.Mappings, catalog.Claims)) > 0
	}
	if err == nil && (s.all.outdated() || slices.ContainsFunc(others, differs)) {
		return ErrSuperseded
	}
	return err
}

// Invalidate deletes each entry's guard and then its key, whatever the marker says.
func (c Cache) Invalidate(ctx context.Context, entries []cache.Entry) error {
	_, _, err := c.Tracker.Snapshot().invalidate(ctx, entries)
	return err
}

// Peek returns what is cached for each entry, and changes nothing.
func (c Cache) Peek(ctx context.Context, entries []cache.Entry) ([]cache.Content, error) {
	s, catalog, entries := c.Tracker.Snapshot(), c.Tracker.catalog.Load(), slices.Clone(entries)
	keys := make([]schema.Key, len(entries))
	for i, entry := range entries {
		if of, ids, _ := catalog.Match(nil, entry.DB, []byte(entry.Key)); of != nil && of.Stamped() {
			keys[i] = of.KeyOf(ids)
		}
	}
	for i, r := range c.records(ctx, s, keys, false) {
		entries[i].Stamps = r.text
	}
	contents := make([]cache.Content, len(entries))
	return contents, s.spread(entries, func(sh share) error {
		found, err := sh.primary.Peek(ctx, sh.entries)
		for i, content := range found {
			contents[sh.places[i]] = content
		}
		return err
	})
}

// Markers returns the marker of each primary that has one.
func (c Cache) Markers(ctx context.Context) ([]*cache.Marker, error) {
	return c.Tracker.Snapshot().markers(ctx)
}

// Agrees reports whether a proxy with these mappings would serve beside those that last used this Redis.
func (c Cache) Agrees(ctx context.Context) (bool, error) {
	markers, err := c.Markers(ctx)
	c.Tracker.Adopt(ctx, markers)
	own := observation{catalog: c.Tracker.catalog.Load(), database: c.Tracker.Database()}.own()
	return !slices.ContainsFunc(markers, func(m *cache.Marker) bool {
		return remapped(m, own) || own.Database != "" && m.Database != own.Database
	}), err
}
