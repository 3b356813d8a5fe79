// Package feed applies the writes made around the proxy, which triggers record in the change table.
package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/trust"
	"lockstep/internal/failure"
	"lockstep/internal/mapping"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// page bounds the memory, and the hold on Redis, of a large outside write.
const page = 2000

var (
	errBehind     = errors.New("outside writes are being applied later than changes.max_lag")
	errNoTriggers = failure.Unsupported.Because("outside writes to some mapped table are not being recorded; run `lockstep triggers install`")
)

// Cache is where changes are applied. trust.Cache describes the method.
type Cache interface {
	Apply(ctx context.Context, catalog *schema.Catalog, entries []cache.Entry, whole []*schema.Binding) error
}

// Options configures a Feed.
type Options struct {
	Name         string // of the change table
	Table        store.Changes
	Poll, MaxLag time.Duration
	Catalog      *schema.Current
	Cache        Cache
	DB           Referrer
	// CanApply returns nil if changes may be applied now; otherwise the reason, and a signal that it may have ended.
	CanApply func(following bool) (retry <-chan struct{}, err error)
	// SetLag hears why the feed is behind, or nil once it has caught up.
	SetLag func(error)
	// SetUnrecorded hears of the mappings that must not be cached, for want of triggers.
	SetUnrecorded func(map[mapping.ID]bool)
	// Passed hears how each pass ended.
	Passed func(error)
	Log    *slog.Logger
}

// Feed reads the change table in passes. Every proxy runs one, and none leads: an entry is removed only
// after its keys were invalidated, so at worst that is done twice.
type Feed struct {
	options  Options
	triggers triggers
	hurry    chan struct{}

	mu       sync.Mutex
	caughtUp time.Time // every change committed before then has been applied
	idle     bool      // there was no change table then, so there is nothing to fall behind
	failure  error
	next     *pass
}

// pass is one reading of the change table to its end.
type pass struct {
	done     chan struct{}
	err      error
	thorough bool // someone needs to know whether every trigger is there
}

// New returns a Feed that works while Run does.
func New(o Options) *Feed {
	return &Feed{options: o, hurry: make(chan struct{}, 1), triggers: triggers{name: o.Name, table: o.Table, log: o.Log}}
}

// Sync returns once every outside write that was committed before the call has been applied.
// It fails if the triggers do not record them all.
func (f *Feed) Sync(ctx context.Context) error { return f.await(ctx, true) }

// Pass is Sync for the writes that the triggers do record. All who wait share one pass, which begins after their calls.
func (f *Feed) Pass(ctx context.Context) error {
	if err := f.await(ctx, false); !errors.Is(err, errNoTriggers) {
		return err
	}
	return nil
}

func (f *Feed) await(ctx context.Context, thorough bool) error {
	f.mu.Lock()
	if f.next == nil {
		f.next = &pass{done: make(chan struct{})}
	}
	next := f.next
	next.thorough = next.thorough || thorough
	f.mu.Unlock()
	select {
	case f.hurry <- struct{}{}:
	default:
	}
	select {
	case <-next.done:
	case <-ctx.Done():
		return failure.While("applying outside writes", ctx.Err())
	}
	if next.err != nil && !errors.Is(next.err, errNoTriggers) {
		return failure.While("applying outside writes", next.err)
	}
	return next.err
}

// Run returns when the context ends.
func (f *Feed) Run(ctx context.Context) {
	ticker := time.NewTicker(f.options.Poll)
	defer ticker.Stop()
	for {
		runtime.Gosched() // The readers that are ready get to share this pass.
		f.mu.Lock()
		asked := f.next
		f.next = nil
		f.mu.Unlock()

		retry, err := f.options.CanApply(f.triggers.following)
		if err == nil {
			err = f.catchUp(ctx, asked != nil && asked.thorough)
			f.options.Passed(err)
		}
		if err == nil && !f.triggers.complete {
			err = errNoTriggers
		}
		if asked != nil {
			asked.err = err
			close(asked.done)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-f.hurry:
		case <-retry:
		}
	}
}

func (f *Feed) catchUp(ctx context.Context, thorough bool) error {
	began, o := time.Now(), &f.options
	var err error
	if c := o.Catalog.Load(); thorough && !f.triggers.complete || f.triggers.due(c) {
		err = f.triggers.check(ctx, c)
	}
	if len(f.triggers.unrecorded) > 0 {
		o.SetUnrecorded(f.triggers.unrecorded)
	}
	if err == nil && f.triggers.following {
		err = f.drain(ctx)
	}
	if errors.As(err, new(store.Refusal)) {
		err = fmt.Errorf("%w; the proxy's role needs SELECT and DELETE on %s", err, o.Name)
		if f.triggers.check(ctx, o.Catalog.Load()) == nil && !f.triggers.following {
			err = nil // The triggers have just been removed.
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure = err; err != nil {
		return err
	}
	o.SetUnrecorded(f.triggers.unrecorded) // Triggers that are back count only now that their first entry is applied.
	if f.caughtUp, f.idle = began, !f.triggers.following; f.idle || time.Since(began) <= o.MaxLag+o.Poll {
		o.SetLag(nil)
	}
	return nil
}

// Lag returns an age beyond which every recorded change has been applied.
func (f *Feed) Lag() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.caughtUp.IsZero() || f.idle {
		return 0
	}
	return time.Since(f.caughtUp)
}

// CheckLag takes a moment at which the database answered. One that is down takes no outside writes
// that anyone could read, so it is no reason to stop serving hits.
func (f *Feed) CheckLag(answered time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.idle, answered.Sub(f.caughtUp) <= f.options.MaxLag+f.options.Poll:
	case f.failure != nil:
		f.options.SetLag(fmt.Errorf("outside writes cannot be applied: %w", f.failure))
	case !f.caughtUp.IsZero():
		f.options.SetLag(errBehind)
	}
}

func (f *Feed) drain(ctx context.Context) error {
	f.mu.Lock()
	f.idle = false
	f.mu.Unlock()
	for after := int64(0); ; {
		asked := time.Now()
		entries, err := f.read(ctx, after)
		if err != nil || len(entries) == 0 {
			return err
		}
		f.CheckLag(asked)
		if err := f.invalidate(ctx, entries); errors.Is(err, trust.ErrRemapping) {
			continue
		} else if err != nil {
			return err
		}
		if err := f.remove(ctx, entries); err != nil || len(entries) < page {
			return err
		}
		after = entries[len(entries)-1].ID
	}
}

func (f *Feed) read(ctx context.Context, after int64) ([]store.Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return f.options.Table.Read(ctx, after, page)
}

func (f *Feed) remove(ctx context.Context, entries []store.Entry) error {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	ids := make([]int64, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID
	}
	if err := f.options.Table.Remove(ctx, ids); !errors.Is(err, store.ErrBusy) {
		return err
	}
	return nil // Another proxy is removing them, or else the next pass will.
}

func (f *Feed) invalidate(ctx context.Context, entries []store.Entry) error {
	c := f.options.Catalog.Load()
	apply := func(e effects) error { return f.options.Cache.Apply(ctx, c, e.entries(), e.whole) }
	direct, referred := affected(c, entries)
	for via, ids := range referred {
		if err := follow(ctx, f.options.DB, via, ids, apply); err != nil {
			return err
		}
	}
	return apply(direct)
}
