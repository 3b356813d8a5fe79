package fence

import (
	"math/rand/v2"
	"slices"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/job"
	"lockstep/internal/mapping"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// readBatch is the distinct keys of some reads, and what each store has said of them.
type readBatch struct {
	keys  []schema.Key
	byKey map[schema.Key]*batchKey
}

type batchKey struct {
	cached cache.Content
	row    store.Row
	loaded bool
}

func newReadBatch(reads []*job.Read) readBatch {
	b := readBatch{byKey: make(map[schema.Key]*batchKey, len(reads))}
	for _, read := range reads {
		read.Values, read.Err = make([]mapping.Value, len(read.Keys)), nil
		for _, key := range read.Keys {
			if b.byKey[key] == nil {
				row := store.Row{View: &key.Binding().View, IDs: key.IDs(), Locks: store.RowLocks{Row: key.Row(), Table: key.Binding().Rows.Lock}}
				b.keys, b.byKey[key] = append(b.keys, key), &batchKey{row: row}
			}
		}
	}
	return b
}

// answerFromCache returns the reads that it could not answer. A read never mixes the two stores.
func (b readBatch) answerFromCache(reads []*job.Read, leases cache.Leases) (missed []*job.Read) {
	for i, key := range b.keys {
		b.byKey[key].cached = leases.Contents[i]
	}
	for _, read := range reads {
		if len(read.Keys) > 1 && !leases.Atomic || slices.ContainsFunc(read.Keys, func(k schema.Key) bool { return !b.byKey[k].cached.Cached() }) {
			missed = append(missed, read)
			continue
		}
		for i, key := range read.Keys {
			read.Values[i] = cache.Decode(key.Mapping(), b.byKey[key].cached)
		}
	}
	return missed
}

func (b readBatch) rows(reads []*job.Read) []*store.Row {
	var rows []*store.Row
	for _, read := range reads {
		for _, key := range read.Keys {
			if s := b.byKey[key]; !s.loaded {
				s.loaded, rows = true, append(rows, &s.row)
			}
		}
	}
	return rows
}

func (b readBatch) answerFromRows(reads []*job.Read) {
	for _, read := range reads {
		for i, key := range read.Keys {
			row := &b.byKey[key].row
			if read.Values[i] = row.Values; row.Blocked {
				read.Err = job.ErrBlocked
			} else if row.Ambiguous {
				read.Err = key.Binding().SeveralRows()
			}
		}
	}
}

// probes includes the tables' locks, which a huge write takes in place of its rows'.
func (b readBatch) probes() []int64 {
	var locks []int64
	for _, s := range b.byKey {
		if s.cached.Lease != "" {
			locks = append(locks, s.row.Locks.Row, s.row.Locks.Table)
		}
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

func (b readBatch) fills(held map[int64]bool) []cache.Fill {
	var fills []cache.Fill
	for key, s := range b.byKey {
		if s.cached.Lease == "" || s.row.Ambiguous || s.row.Blocked || s.row.Locks.AnyIn(held) {
			continue
		}
		if s.cached.State == cache.WrongType { // It is no copy, so a fill would destroy the only one.
			continue
		}
		fill := cache.Fill{Entry: cache.NewEntry(key.Mapping(), key.Name()), Content: cache.Encode(key.Mapping(), s.row.Values), TTL: key.Binding().TTL}
		if fill.Lease = s.cached.Lease; fill.State == cache.NoRow {
			fill.TTL = key.Binding().MissingTTL
		}
		if fill.TTL > 0 {
			// Up to a tenth less, so that keys filled together do not expire together.
			fill.TTL -= rand.N(fill.TTL/10 + 1)
			fills = append(fills, fill)
		}
	}
	return fills
}
