package backend

import (
	"context"
	"slices"

	"lockstep/backend/internal/cache"
	"lockstep/internal/keypattern"
)

func (b *Backend) claims() []cache.Claim {
	var claims []cache.Claim
	for _, of := range *b.bindings.Load() {
		claims = append(claims, of.claim)
	}
	return claims
}

func without(claims, others []cache.Claim) []cache.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c cache.Claim) bool {
		return slices.ContainsFunc(others, func(o cache.Claim) bool { return o.Fingerprint == c.Fingerprint })
	})
}

func differing(a, b []cache.Claim) []cache.Claim { return append(without(a, b), without(b, a)...) }

// concerned returns the mappings that this proxy cannot serve beside the one that wrote the marker:
// those on a table whose mappings differ, since neither would invalidate all of the other's keys.
func (b *Backend) concerned(marker *cache.Marker) map[*Mapping]bool {
	database, _ := b.seen()
	changed := differing(marker.Mappings, b.claims())
	concerned := map[*Mapping]bool{}
	for _, of := range *b.bindings.Load() {
		if marker.Format != cache.Format || marker.Database != database ||
			slices.ContainsFunc(changed, func(c cache.Claim) bool { return c.Table == of.claim.Table }) {
			concerned[&of.Mapping] = true
		}
	}
	return concerned
}

// matcher recognises the keys of a mapping that may be another proxy's.
type matcher struct {
	cache.Claim
	pattern *keypattern.Pattern
}

func matchers(claims []cache.Claim) []matcher {
	var all []matcher
	for _, claim := range claims {
		if pattern, err := keypattern.Parse(claim.Pattern); err == nil && len(pattern.Names()) == len(claim.IDs) {
			all = append(all, matcher{claim, pattern})
		}
	}
	return all
}

func (m *matcher) matches(db int, name []byte) bool {
	var buffer [4][]byte
	_, _, ok := matchClaim(buffer[:0], m.pattern, &m.Claim, db, name)
	return ok
}

// scan passes on, a page at a time, the matching keys that have a value or a guard in Redis.
func (b *Backend) scan(ctx context.Context, wanted []matcher, visit func([]cache.Entry) error) error {
	var dbs []int
	for _, m := range wanted {
		dbs = append(dbs, m.DB)
	}
	slices.Sort(dbs)
	for _, db := range slices.Compact(dbs) {
		err := b.cache.Scan(ctx, db, func(names []string) error {
			var entries []cache.Entry
			for _, name := range names {
				if key, ok := cache.Guarded(name); ok {
					name = key
				}
				if slices.ContainsFunc(wanted, func(m matcher) bool { return m.matches(db, []byte(name)) }) {
					entries = append(entries, cache.Entry{DB: db, Key: name})
				}
			}
			return visit(entries)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
