package schema

import (
	"strings"

	"lockstep/internal/mapping"
)

// Key is a mapped key in its canonical spelling. Keys of one Catalog are equal if they name the same value.
type Key struct {
	name string
	of   *Binding
	ids  string // the row's ids in the table's order, joined by NUL, which no id contains
	lock int64
}

// Name returns the key as Redis holds it.
func (k Key) Name() string { return k.name }

// Mapping returns the key's mapping, which the caller must not modify.
func (k Key) Mapping() *mapping.Mapping { return &k.of.Mapping }

// Row returns the lock id of the key's row: a well-mixed, non-negative hash that all keys of the row share.
func (k Key) Row() int64 { return k.lock }

// Binding returns the key's mapping with its table.
func (k Key) Binding() *Binding { return k.of }

// IDs returns the row's ids in the order of the key columns, joined by NUL.
func (k Key) IDs() string { return k.ids }

// KeyOf takes canonical ids in the pattern's order.
func (b *Binding) KeyOf(ids [][]byte) Key {
	ordered := make([]string, len(ids))
	for i, id := range ids {
		ordered[b.keyAt[i]] = string(id)
	}
	return b.Key(strings.Join(ordered, mapping.Separator))
}

// Key returns this mapping's key for a row.
func (b *Binding) Key(ids string) Key {
	return Key{name: b.Name(ids), of: b, ids: ids, lock: b.Rows.rowLocks.Of(ids)}
}

// Name returns the name of that key.
func (b *Binding) Name(ids string) string {
	ordered := strings.SplitN(ids, mapping.Separator, len(b.keyAt)) // Only {...} can hold a NUL, and it is last.
	placed := make([]string, len(ordered))
	for i, at := range b.keyAt {
		placed[i] = ordered[at]
	}
	return b.Matcher.Keys.Format(placed)
}

// Unbound returns a key of a mapping that no Catalog has, for running a command on a value that no row holds.
func Unbound(m mapping.Mapping) Key { return Key{of: &Binding{Mapping: m}} }
