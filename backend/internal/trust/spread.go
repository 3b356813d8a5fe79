package trust

import (
	"context"
	"errors"
	"slices"
	"sync"

	"lockstep/backend/internal/cache"
	"lockstep/internal/topology"
)

// share is some entries of one primary, with their places among all.
type share struct {
	*node
	entries []cache.Entry
	places  []int
}

// spread calls do for each primary that has some of the entries, all at once.
func (s *Snapshot) spread(entries []cache.Entry, do func(share) error) error {
	var shares []share
	for place, entry := range entries {
		n := s.home(entry.Key)
		if n == nil {
			return topology.ErrNoOwner
		}
		i := slices.IndexFunc(shares, func(sh share) bool { return sh.node == n })
		if i < 0 {
			room := len(entries)/len(s.nodes) + 1
			i, shares = len(shares), append(shares, share{n, make([]cache.Entry, 0, room), make([]int, 0, room)})
		}
		shares[i].entries, shares[i].places = append(shares[i].entries, entry), append(shares[i].places, place)
	}
	if len(shares) == 1 {
		return do(shares[0])
	}
	errs := make([]error, len(shares))
	var calls sync.WaitGroup
	for i, sh := range shares {
		calls.Go(func() { errs[i] = do(sh) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// invalidate deletes each entry's guard and then its key. It returns the markers that the Snapshot does not know,
// and the entries that were in use.
func (s *Snapshot) invalidate(ctx context.Context, entries []cache.Entry) (others []*cache.Marker, inUse []cache.Entry, err error) {
	var mu sync.Mutex
	err = s.spread(entries, func(sh share) error {
		found, err := sh.primary.Invalidate(ctx, sh.epoch, sh.entries)
		if err != nil || found.Other != nil {
			sh.primary.checkSoon()
		}
		mu.Lock()
		defer mu.Unlock()
		if found.Other != nil {
			others = append(others, found.Other)
		}
		inUse = append(inUse, found.InUse...)
		return err
	})
	return others, inUse, err
}

// markers returns the marker of each primary that has one.
func (s *Snapshot) markers(ctx context.Context) ([]*cache.Marker, error) {
	var markers []*cache.Marker
	for _, n := range s.nodes {
		view, err := n.primary.Observe(ctx)
		if err != nil {
			return nil, err
		}
		if view.Marker != nil {
			markers = append(markers, view.Marker)
		}
	}
	return markers, nil
}

func (s *Snapshot) primaries() (all []*cache.Cache) {
	for _, n := range s.nodes {
		all = append(all, n.primary.Cache)
	}
	return all
}
