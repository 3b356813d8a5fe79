package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lockstep/backend/internal/cache"
)

// Repair evicts the keys that differ, so the database wins. It needs Bind but not Run.
func (b *Backend) Repair(ctx context.Context, found []Difference) error {
	entries := make([]cache.Entry, len(found))
	for i, d := range found {
		entries[i] = d.Key.of.entry(d.Name)
	}
	_, err := b.cache.Invalidate(ctx, "", entries)
	return err
}

// Served reports whether any proxy is connected to the Redis.
func (b *Backend) Served(ctx context.Context) (bool, error) { return b.cache.Served(ctx) }

// Import writes the cached values into their rows, so Redis wins, and returns each one's outcome.
// No proxy may be serving. With dryRun the database judges the writes, and they are rolled back.
//
// The fence's order is reversed here: Redis has the only copy, which goes only after the commit.
func (b *Backend) Import(ctx context.Context, found []Difference, dryRun bool) ([]error, error) {
	outcomes, writes := make([]error, len(found)), make([]*Write, len(found))
	var todo []*Write
	for i, d := range found {
		if outcomes[i] = b.importable(ctx, d); outcomes[i] == nil {
			writes[i] = &Write{Keys: []Key{d.Key}, Apply: d.write}
			todo = append(todo, writes[i])
		}
	}
	for chunk := range slices.Chunk(todo, BatchKeys) {
		for len(chunk) > 0 && ctx.Err() == nil {
			b.writeRows(ctx, chunk, dryRun)
			chunk = slices.DeleteFunc(slices.Clone(chunk), func(w *Write) bool { return !errors.Is(w.Err, ErrNotRun) })
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var imported []Difference
	for i, write := range writes {
		if write != nil {
			outcomes[i] = write.Err
		}
		if errors.Is(outcomes[i], ErrBlocked) {
			outcomes[i] = errors.New("the row is locked; try again")
		}
		if outcomes[i] == nil && !dryRun {
			imported = append(imported, found[i])
		}
	}
	return outcomes, b.Repair(ctx, imported)
}

func (b *Backend) importable(ctx context.Context, d Difference) error {
	switch {
	case d.Key.of.ReadThrough:
		return errors.New("its mapping is read-through, so its rows are never written")
	case d.Foreign:
		return errors.New("it has a type or fields that its mapping lacks")
	}
	// Each key would overwrite the other's value, and the last to come would win.
	rivals := slices.DeleteFunc(d.Key.appendEntries(nil), func(e cache.Entry) bool { return e == d.Key.of.entry(d.Name) })
	contents, err := b.cache.Peek(ctx, rivals)
	for i, content := range contents {
		key, _, _ := b.Key(rivals[i].DB, []byte(rivals[i].Key))
		if content.State == cache.Present && !key.of.ReadThrough && d.contradicts(key.of, key.of.decode(content)) {
			return fmt.Errorf("%.100q holds another value for the same column; delete the wrong one from Redis", rivals[i].Key)
		}
	}
	return err
}

func (d Difference) contradicts(other *binding, value Value) bool {
	for i, cell := range d.Cached {
		at := slices.Index(other.inTable, d.Key.of.inTable[i])
		changes := d.Row == nil || d.Row[i] != cell
		if changes && cell.Valid && at >= 0 && value[at].Valid && value[at] != cell {
			return true
		}
	}
	return false
}

// write leaves alone the columns that Redis has no value for.
func (d Difference) write(rows Rows) error {
	for i, cell := range d.Cached {
		if cell.Valid && (d.Row == nil || d.Row[i] != cell) {
			if err := rows.Set(d.Key, i, cell); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Backend) writeRows(ctx context.Context, writes []*Write, dryRun bool) {
	ctx, cancel := context.WithTimeout(ctx, auditPatience)
	defer cancel()
	work := b.newBatch(ctx, &Trust{started: true}, writes, true)
	tx, err := b.db.Begin(ctx, work.locks(), work.unloaded(work.pending), true)
	if err == nil {
		defer tx.Close()
		work.start(tx)
		err = work.apply()
	}
	if err != nil {
		for _, write := range writes {
			write.Err = unavailable("writing the row", err)
		}
	} else if !dryRun {
		b.commit(ctx, work)
	}
}
