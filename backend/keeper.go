package backend

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"lockstep/backend/internal/cache"
)

var errFormat = errors.New("this Redis was prepared by a later release of Lockstep, in a format that this one does not know; upgrade")

// keeper decides what to do about the marker. Any proxy may do each step, so there is no leader.
type keeper struct {
	*Backend
	generation int64         // of this proxy's mappings and database; zero until it has claimed or shared the marker
	database   string        // the identity under which it last did
	yielded    *cache.Marker // the one that superseded it, if any
	reswept    int64         // the resweeps that it has begun
}

// check looks at Redis and takes the next step. Only a look at a matching marker gives trust.
func (k *keeper) check(ctx context.Context) error {
	_, changes := k.seen()
	resweeps := k.resweeps.Load()
	identity, marker, err := k.cache.Observe(ctx)
	if errors.Is(err, cache.ErrReplica) {
		// The address may lead to the new primary by now, which only a new connection can tell.
		k.sawRedis("")
		k.Verify(ctx)
	}
	if err != nil {
		return fmt.Errorf("asking Redis: %w", err)
	}
	k.sawRedis(identity)
	database, _ := k.seen()
	next := *k.Trust()
	next.down = false
	if k.bindings.Load() == nil || database == "" {
		next.doubt = errors.New("waiting for the database")
		k.publish(next, changes)
		return nil
	}
	if marker != nil && resweeps != k.reswept {
		marker.Redis = "" // That makes it another server's, which is swept.
	}
	own := &cache.Marker{Format: cache.Format, Redis: identity, Database: database, Mappings: k.claims()}

	switch {
	case marker != nil && marker.Format > cache.Format && !next.started:
		return errFormat
	case marker != nil && sameHistory(marker, own) && !remapped(marker, own):
		k.generation, k.database, k.yielded = max(k.generation, marker.Generation), database, nil
		if len(marker.Sweep) > 0 {
			next.doubt, next.superseded, next.foreign = errSweeping, nil, nil
			// Writes wait only for the keys of other mappings, which they would not invalidate.
			next.started = next.started || len(without(marker.Sweep, own.Mappings)) == 0
			k.publish(next, changes)
			return k.finishSweep(ctx, marker)
		}
		next = Trust{epoch: marker.Epoch, started: true}
	case marker != nil && k.generation != 0 && k.outranked(marker, own):
		k.yielded = marker
		next = Trust{epoch: marker.Epoch, started: true, superseded: k.concerned(marker), foreign: matchers(without(marker.Mappings, own.Mappings))}
		if !sameHistory(marker, own) || len(marker.Sweep) > 0 {
			next.doubt = errSuperseded
		}
	case k.yielded != nil && (database == k.database || remapped(k.yielded, own)):
		next.doubt = errSuperseded
	default:
		next.doubt = errSweeping
		k.publish(next, changes)
		return k.claim(ctx, marker, own, resweeps)
	}
	k.publish(next, changes)
	return nil
}

func sameHistory(a, b *cache.Marker) bool {
	return a.Format == b.Format && a.Redis == b.Redis && a.Database == b.Database
}

func remapped(a, b *cache.Marker) bool {
	return a.Format != b.Format || len(differing(a.Mappings, b.Mappings)) > 0
}

// outranked is also true where another proxy has moved to a database that this one does not see.
// Were both to insist, they would sweep each other's values for ever.
func (k *keeper) outranked(marker, own *cache.Marker) bool {
	moved := marker.Redis == own.Redis && marker.Database != own.Database && own.Database == k.database
	return marker.Format > own.Format || (moved || remapped(marker, own)) && marker.Generation >= k.generation
}

// claim writes a marker with a new epoch, which stops every fill in flight, and lists what to sweep.
func (k *keeper) claim(ctx context.Context, found, own *cache.Marker, resweeps int64) error {
	if found == nil {
		found = &cache.Marker{}
	}
	if !k.Trust().started {
		if err := k.compareUnknown(ctx, found); err != nil {
			return err
		}
		// The clock only breaks ties when a flush has taken the last generation with it.
		k.generation = max(found.Generation+1, time.Now().UnixMilli())
	} else if own.Database != k.database {
		// Else a marker for the former database, even this proxy's own, would outrank it.
		k.generation = max(k.generation, found.Generation) + 1
	}
	own.Epoch, own.Generation, k.database, k.yielded = rand.Text(), k.generation, own.Database, nil
	own.Sweep = differing(found.Mappings, own.Mappings)
	if !sameHistory(found, own) {
		own.Sweep = append(without(found.Mappings, own.Mappings), own.Mappings...)
	}
	own.Sweep = append(own.Sweep, without(found.Sweep, own.Sweep)...)
	swapped, err := k.cache.Swap(ctx, found.Epoch, own)
	if err != nil {
		return fmt.Errorf("writing the marker: %w", err)
	}
	if swapped {
		k.reswept = resweeps
	}
	k.nudge()
	return nil
}

// compareUnknown protects values that the app may have put there itself, ahead of the database.
func (k *keeper) compareUnknown(ctx context.Context, found *cache.Marker) error {
	unknown := slices.DeleteFunc(slices.Clone(*k.bindings.Load()), func(b *binding) bool { return b.knownTo(found) })
	differences := &DifferenceError{}
	err := k.compare(ctx, unknown, nil, func(_ int, found []Difference) error {
		differences.add(found)
		return nil
	})
	if err == nil && differences.Count > 0 {
		return differences
	}
	return err
}

// finishSweep removes the listed keys and guards. Nothing is filled meanwhile, so one SCAN finds them all.
func (k *keeper) finishSweep(ctx context.Context, marker *cache.Marker) error {
	err := k.scan(ctx, matchers(marker.Sweep), func(entries []cache.Entry) error {
		return k.cache.Sweep(ctx, marker.Epoch, entries)
	})
	if err == nil {
		// A new epoch stops slower sweepers: the keys of a dropped mapping are the app's from now on.
		swept := *marker
		swept.Epoch, swept.Sweep = rand.Text(), nil
		_, err = k.cache.Swap(ctx, marker.Epoch, &swept)
	}
	if err != nil && !errors.Is(err, cache.ErrEpoch) {
		return fmt.Errorf("sweeping: %w", err)
	}
	k.nudge()
	return nil
}
