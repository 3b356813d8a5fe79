package backend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/store"
)

// auditPatience is how long a comparison keeps trying for rows that writers hold.
const auditPatience = 10 * time.Second

// Difference is a key whose content in Redis is not its row's.
type Difference struct {
	Key     Key
	Name    string // as Redis spells it, which may not be the canonical way
	Cached  Value  // nil where Redis has a mark for no row, or another type of value
	Row     Value
	Foreign bool // Redis holds another type of value, or fields that the mapping lacks
}

// DifferenceError is the refusal to start over values that may be ahead of the database.
type DifferenceError struct {
	Count int
	Names []string // the first few
}

func (e *DifferenceError) add(found []Difference) {
	for _, d := range found {
		if e.Count++; len(e.Names) < 5 {
			e.Names = append(e.Names, fmt.Sprintf("%.100q", d.Name))
		}
	}
}

func (e *DifferenceError) Error() string {
	return fmt.Sprintf("Redis holds %d mapped keys that differ from the database (%s), and they may be newer than the rows. "+
		"Run `lockstep audit --repair` if the database is right, or `lockstep audit --import` if Redis is", e.Count, strings.Join(e.Names, ", "))
}

// Audit compares every cached mapped key with its row. It is safe under live traffic, and needs
// Bind but not Run. It reports a page at a time: how many keys it checked, and those that differ.
func (b *Backend) Audit(ctx context.Context, report func(checked int, found []Difference) error) error {
	return b.compare(ctx, *b.bindings.Load(), report)
}

func (b *Backend) compare(ctx context.Context, bindings []*binding, report func(int, []Difference) error) error {
	var wanted []matcher
	for _, of := range bindings {
		wanted = append(wanted, matcher{of.claim, of.pattern})
	}
	return b.scan(ctx, wanted, func(entries []cache.Entry) error {
		for chunk := range slices.Chunk(entries, store.MaxLocks) {
			found, err := b.compareEntries(ctx, chunk)
			if err == nil {
				err = report(len(chunk), found)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *Backend) compareEntries(ctx context.Context, entries []cache.Entry) ([]Difference, error) {
	var all []Difference
	for started := time.Now(); ; {
		found, busy, err := b.compareLocked(ctx, entries)
		if errors.Is(err, store.ErrBusy) {
			busy, err = entries, nil
		}
		if all, entries = append(all, found...), busy; err != nil || len(busy) == 0 {
			return all, err
		}
		if time.Since(started) > auditPatience {
			return nil, fmt.Errorf("comparing %.100q: %w", busy[0].Key, store.ErrBusy)
		}
	}
}

// compareLocked holds the rows' locks, shared, across both reads, so no write of any proxy comes between them.
func (b *Backend) compareLocked(ctx context.Context, entries []cache.Entry) (found []Difference, busy []cache.Entry, err error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	keys, reads := make([]Key, len(entries)), make([]*Read, len(entries))
	ids := map[int64]bool{}
	for i, entry := range entries {
		keys[i], _, _ = b.Key(entry.DB, []byte(entry.Key))
		reads[i], entries[i].Hash = &Read{Keys: keys[i : i+1]}, keys[i].of.Hash
		ids[keys[i].lock], ids[keys[i].of.table.lock] = true, true
	}
	var locks []store.Lock
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		locks = append(locks, store.Lock{ID: id, Shared: true})
	}
	all := newSlots(reads)
	tx, err := b.db.Begin(ctx, locks, all.rows(reads), true)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the rows: %w", err)
	}
	defer tx.Close()
	contents, err := b.cache.Peek(ctx, entries)
	if err != nil {
		return nil, nil, fmt.Errorf("reading the cached values: %w", err)
	}
	for i, key := range keys {
		if tx.Missed(key.lock) || tx.Missed(key.of.table.lock) {
			busy = append(busy, entries[i])
		} else if d, differs := key.of.differ(contents[i], all[key].row.Values); differs {
			d.Key, d.Name = key, entries[i].Key
			found = append(found, d)
		}
	}
	return found, busy, nil
}

func (b *binding) differ(content cache.Content, row Value) (Difference, bool) {
	d := Difference{Row: row, Foreign: content.State == cache.WrongType}
	if content.Cached() {
		d.Cached = b.decode(content)
		d.Foreign = len(b.encode(d.Cached).Data) != len(content.Data)
	}
	return d, d.Foreign || content.Cached() && !slices.Equal(d.Cached, row)
}

// Repair evicts the keys that differ, so the database wins. It needs Bind but not Run.
func (b *Backend) Repair(ctx context.Context, found []Difference) error {
	entries := make([]cache.Entry, len(found))
	for i, d := range found {
		entries[i] = d.Key.of.entry(d.Name)
	}
	_, err := b.cache.Invalidate(ctx, "", entries)
	return err
}
