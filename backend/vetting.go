package backend

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"lockstep/backend/internal/cache"
)

// vetting protects values that the app may have put in Redis itself, ahead of the database. It covers
// all the primaries before any gets a marker, which would make its values pass for copies.
type vetting struct {
	mu     sync.Mutex
	passed time.Time // zero if it has to be done
}

// vet returns when it passed, or a *DifferenceError.
func (b *Backend) vet(ctx context.Context) (time.Time, error) {
	b.vetting.mu.Lock()
	defer b.vetting.mu.Unlock()
	if !b.vetting.passed.IsZero() {
		return b.vetting.passed, nil
	}
	if err := b.findDifferences(ctx, b.catalog()); err != nil {
		return time.Time{}, err
	}
	b.vetting.passed = time.Now()
	return b.vetting.passed, nil
}

// findDifferences compares the values of the keys that no marker knows, and gives a *DifferenceError if any differ.
func (b *Backend) findDifferences(ctx context.Context, c *catalog) error {
	differences := &DifferenceError{}
	for _, s := range b.Trust().standings {
		view, err := s.primary.Observe(ctx)
		if err != nil {
			return fmt.Errorf("asking Redis: %w", err)
		}
		var known []matcher
		if view.Marker != nil {
			known = matchers(slices.Concat(view.Marker.Mappings, view.Marker.Sweep))
		}
		unknown := slices.DeleteFunc(matchersOf(c.bindings), func(m matcher) bool { return slices.ContainsFunc(known, m.sameKeys) })
		err = scan(ctx, []standing{s}, unknown, func(entries []cache.Entry) error {
			entries = slices.DeleteFunc(entries, func(e cache.Entry) bool { // These are copies.
				return slices.ContainsFunc(known, func(m matcher) bool { return m.matches(e.DB, []byte(e.Key)) })
			})
			found, err := b.compareEntries(ctx, c, entries, nil)
			differences.add(found)
			return err
		})
		if err != nil {
			return err
		}
	}
	if differences.Count > 0 {
		return differences
	}
	return nil
}

// expire follows an outage, through which the app may have gone on writing.
func (v *vetting) expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.passed = time.Time{}
}
