// Package plan turns a batch of writes into statements. It does no I/O: it hands out each Statement,
// and goes on from the result.
package plan

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"lockstep/backend/internal/job"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// Options is what a Batch knows besides its writes.
type Options struct {
	Traits   map[*schema.Table]store.Traits // of every table that a write names
	MayBlock bool                           // the transaction waits for locked rows and slow statements
	Deadline time.Time
	Now      func() time.Time
	Rejected *LastRejected
	Pace     *Pace
}

// Batch is the writes of one transaction and the rows that they touch.
type Batch struct {
	options   Options
	tasks     []*task
	pending   []*task // in order; they keep ErrNotRun until they have run
	rows      map[rowID]*row
	traits    map[*schema.Table]store.Traits
	outdated  bool // the database has disproved the traits
	unordered bool // as store.Change.Unordered
	assumed   bool // some rows count as loaded, but are only taken to exist

	until    time.Time // when it commits what it has
	execute  func(Statement) error
	refused  map[refusedStep]error
	suspects []*task // those whose statements were running when the transaction broke
}

// task is a write with its progress.
type task struct {
	*job.Write
	rows  []*row
	after *task
	solo  bool // it needs statements of its own
	apart bool // and one for each of its commands
	// sharing means that it would be solo, but has one row, and so tries to share a trip with others of its kind.
	sharing bool
	ran     bool
	wrote   bool
	due     bool // a round passed it over while it was first, so the next is its own

	misjudged bool // the database stored another value than it had guessed
	runCost   runCost
}

type rowID struct {
	table *schema.Table
	ids   string
}

type row struct {
	store.Row
	table  *schema.Table
	lock   int64
	loaded bool
	blind  bool // only blind writes touch it
	stuck  bool // locked by others or slow: no write of this batch may touch it
}

// New leaves out the writes that already have an Err.
func New(writes []*job.Write, o Options) *Batch {
	b := &Batch{options: o, tasks: make([]*task, 0, len(writes)), rows: make(map[rowID]*row, len(writes)), traits: map[*schema.Table]store.Traits{}}
	tasks := make(map[*job.Write]*task, len(writes))
	sharers := 0
	for _, write := range writes {
		t := &task{Write: write, after: tasks[write.After], solo: write.Rereads}
		if write.Err == nil && (write.Patient || len(write.Keys) > job.BatchKeys) && !o.MayBlock {
			write.Err = job.ErrBlocked
		}
		if write.Blocker = write.Keys[0].Row(); write.Err != nil {
			if tasks[write] = t.after; errors.Is(write.Err, job.ErrBlocked) {
				tasks[write] = t
			}
			continue
		}
		write.Err, tasks[write] = job.ErrNotRun, t
		for _, key := range write.Keys {
			table := key.Binding().Rows
			b.traits[table] = o.Traits[table]
			t.rows, t.apart = append(t.rows, b.row(key)), t.apart || needsSolo(key.Binding(), b.traits[table])
			t.solo = t.solo || t.apart
		}
		write.Independent = !t.apart
		if t.sharing = t.solo && len(t.Keys) == 1 && !o.MayBlock; t.sharing {
			sharers++
		}
		b.tasks = append(b.tasks, t)
	}
	for _, t := range b.tasks {
		if t.sharing = t.sharing && sharers > 1; t.sharing {
			t.solo = false
		}
	}
	b.pending = slices.Clone(b.tasks)
	b.unordered = len(b.traits) == 1 && len(b.rows) == len(b.tasks) &&
		!slices.ContainsFunc(b.tasks, func(t *task) bool { return len(t.Keys) > 1 || t.Rereads || t.after != nil })
	b.assume()
	return b
}

// Pending returns the writes that are yet to run, and whether one of them must follow another.
func (b *Batch) Pending() (writes []*job.Write, chained bool) {
	writes = slices.Grow(writes, len(b.pending))
	for _, t := range b.pending {
		writes, chained = append(writes, t.Write), chained || t.after != nil
	}
	return writes, chained
}

// Empty reports whether nothing is left to run.
func (b *Batch) Empty() bool { return len(b.pending) == 0 }

// Rows returns those to load as the transaction begins.
func (b *Batch) Rows() []*store.Row { return b.unloaded(b.pending) }

// Start sets aside the writes whose locks the transaction has missed.
func (b *Batch) Start(missed func(lock int64) bool) {
	for _, r := range b.rows {
		r.stuck = missed(r.lock) || missed(r.table.Lock)
	}
	b.prune()
}

// needsSolo reports whether a write's outcome may depend on the writes of other rows, so that
// one statement for them all would not give what they give in turn.
func needsSolo(of *schema.Binding, traits store.Traits) bool {
	return !traits.Plain || slices.ContainsFunc(of.View.Columns, func(c store.Column) bool {
		return slices.Contains(traits.Exclusive, c.Name) && !slices.Contains(of.View.Keys, c)
	})
}

// row reads only the key's own columns, unless the batch reaches the row through several mappings.
func (b *Batch) row(key schema.Key) *row {
	id := rowID{key.Binding().Rows, key.IDs()}
	r := b.rows[id]
	if r == nil {
		r = &row{Row: store.Row{View: &key.Binding().View, IDs: key.IDs()}, table: id.table, lock: key.Row()}
		b.rows[id] = r
	} else if r.View != &key.Binding().View {
		r.View = &id.table.View
	}
	r.ForUpdate = r.ForUpdate || !key.Binding().ReadThrough
	return r
}

// Locks are sorted, so that no two proxies deadlock.
func (b *Batch) Locks() []store.Lock {
	huge := len(b.rows) > store.MaxLocks
	locks := make([]store.Lock, 0, len(b.traits)+len(b.rows))
	for table := range b.traits {
		locks = append(locks, store.Lock{ID: table.Lock, Shared: !huge})
	}
	if !huge {
		for _, r := range b.rows {
			locks = append(locks, store.Lock{ID: r.lock})
		}
	}
	slices.SortFunc(locks, func(a, b store.Lock) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(locks)
}

// unloaded returns the tasks' rows that need loading, and counts them as loaded.
func (b *Batch) unloaded(tasks []*task) []*store.Row {
	var rows []*store.Row
	for _, t := range tasks {
		for _, r := range t.rows {
			if !r.loaded {
				r.loaded, rows = true, append(rows, &r.Row)
			}
		}
	}
	return rows
}

func (b *Batch) forget() {
	for _, r := range b.rows {
		r.loaded = false
	}
}

// prune drops the tasks that have run, and sets aside those that wait for a row or follow one that does.
func (b *Batch) prune() {
	kept := make(map[*task]bool, len(b.pending))
	b.pending = slices.DeleteFunc(b.pending, func(t *task) bool {
		if t.ran || t.after != nil && !t.after.ran && !kept[t.after] {
			return true
		}
		for _, r := range t.rows {
			if r.stuck = r.stuck || r.Blocked; r.stuck {
				t.Err, t.Blocker = job.ErrBlocked, r.lock
				return true
			}
		}
		kept[t] = true
		return false
	})
}

// Keys returns a key of each row that a pending write names.
func (b *Batch) Keys() []schema.Key {
	keys := make([]schema.Key, 0, len(b.rows))
	seen := make(map[*row]bool, len(b.rows))
	for _, t := range b.pending {
		for i, r := range t.rows {
			if !seen[r] {
				seen[r], keys = true, append(keys, t.Keys[i])
			}
		}
	}
	return keys
}
