package mapping

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"lockstep/internal/mapping/keypattern"
)

// Claim is a mapping as the marker records it for other proxies.
type Claim struct {
	DB          int               `json:"db"`
	Pattern     string            `json:"pattern"`
	IDs         []keypattern.Type `json:"ids"`
	Table       string            `json:"table"`
	Depends     []string          `json:"depends,omitempty"` // other tables whose changes invalidate it
	Fingerprint string            `json:"fingerprint"`
	Type        Type              `json:"type,omitempty"`   // of its copies; earlier releases leave it out
	Format      int               `json:"format,omitempty"` // 2 if a proxy of format 1 would get the mapping wrong

	// Earlier releases leave these out.
	Settings  string `json:"settings,omitempty"`  // as Fingerprint, but it outlasts a migration
	Meaning   string `json:"meaning,omitempty"`   // of the schema under which the keys were filled
	Inherited bool   `json:"inherited,omitempty"` // an earlier release has served it, so it stays in format 1
}

// Type is the Redis type of a mapping's copies.
type Type string

// The types.
const (
	AnyType    Type = ""
	StringType Type = "string"
	HashType   Type = "hash"
	EitherType Type = "either" // of those two
)

func Without(claims, others []Claim) []Claim {
	known := index(others)
	return slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return known.find(c) != nil })
}

// claimIndex has each claim under its Fingerprint and its Settings. Either makes two claims the same mapping.
type claimIndex map[string]*Claim

func index(claims []Claim) claimIndex {
	known := make(claimIndex, 2*len(claims))
	for i := range claims {
		if known[claims[i].Fingerprint] = &claims[i]; claims[i].Settings != "" {
			known[claims[i].Settings] = &claims[i]
		}
	}
	return known
}

func (known claimIndex) find(c Claim) *Claim {
	if c.Settings != "" && known[c.Settings] != nil {
		return known[c.Settings]
	}
	return known[c.Fingerprint]
}

// Migrated returns both claims of each mapping that has another Meaning now. Where the former is not known, doubt decides.
func Migrated(former, now []Claim, doubt func(ID) bool) (both []Claim) {
	known := index(former)
	for _, c := range now {
		if was := known.find(c); was != nil && was.Meaning != c.Meaning && (was.Meaning != "" || doubt != nil && doubt(c.ID())) {
			both = append(both, *was, c)
		}
	}
	return both
}

// ID names the claim's mapping.
func (c Claim) ID() ID { return ID{c.DB, c.Pattern} }

// Differing returns the claims that only one side has.
func Differing(a, b []Claim) []Claim { return append(Without(a, b), Without(b, a)...) }

// Matcher recognises the keys of a mapping, which may be another proxy's.
type Matcher struct {
	Claim
	Keys *keypattern.Pattern
}

// Matchers leaves out the claims that this release cannot read.
func Matchers(claims []Claim) []Matcher {
	var all []Matcher
	for _, claim := range claims {
		if pattern, err := keypattern.Parse(claim.Pattern); err == nil && len(pattern.Names()) == len(claim.IDs) && pattern.Check(claim.IDs) == nil {
			all = append(all, Matcher{claim, pattern})
		}
	}
	return all
}

// Match appends a key's canonical ids to buffer, in the pattern's order, and reports whether the key spells them so.
func (m *Matcher) Match(buffer [][]byte, db int, name []byte) (ids [][]byte, canonical, ok bool) {
	if db != m.DB {
		return nil, false, false
	}
	if ids, ok = m.Keys.MatchAs(buffer, name, m.IDs); !ok {
		return nil, false, false
	}
	canonical = true
	for i, id := range ids {
		if i == len(ids)-1 && m.Keys.HasRest() {
			break
		}
		if ids[i], ok = m.IDs[i].Canonical(id); !ok {
			return nil, false, false
		}
		canonical = canonical && bytes.Equal(id, ids[i])
	}
	return ids, canonical, true
}

// IsCanonical reports whether a key in the mapping's database is the mapping's, in its canonical spelling.
func (m *Matcher) IsCanonical(name []byte) bool {
	if m.Keys.PlainDigits(name, m.IDs) > 0 {
		return true
	}
	var buffer [4][]byte
	_, canonical, _ := m.Match(buffer[:0], m.DB, name)
	return canonical
}

// Matches reports whether a key is the mapping's.
func (m *Matcher) Matches(db int, name []byte) bool {
	var buffer [4][]byte
	_, _, ok := m.Match(buffer[:0], db, name)
	return ok
}

// SameKeys looks at the ids' types too, since a text id takes in keys that an integer leaves to the app.
func (m *Matcher) SameKeys(other Matcher) bool {
	return m.DB == other.DB && m.Pattern == other.Pattern && slices.Equal(m.IDs, other.IDs)
}

// StampPrefix begins the name of every stamp.
const StampPrefix = "lockstep:s:"

// Stamps returns the beginning of the names of the mapping's stamps.
func (c Claim) Stamps() string {
	return fmt.Sprintf("%s%012x:", StampPrefix, xxhash.Sum64String(c.Pattern)>>16)
}
