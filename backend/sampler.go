package backend

import (
	"context"
	"sync/atomic"
	"time"
)

// sampler is the background audit. It takes one page of Redis's keys at a time, round and round.
type sampler struct {
	interval             time.Duration
	checked, differences atomic.Int64
}

func (b *Backend) sample(ctx context.Context) {
	if b.sampler.interval <= 0 {
		return
	}
	ticker := time.NewTicker(b.sampler.interval)
	defer ticker.Stop()
	for keys := (&scanner{}); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if b.Ready() != nil {
			continue
		}
		if keys.done() {
			keys = newScanner(b.Trust().standings, matchersOf(*b.bindings.Load()))
		}
		// An error is an outage, which the monitor reports, or a primary that has left.
		if !keys.done() && b.samplePage(ctx, keys) != nil && b.cluster != nil {
			keys = &scanner{}
		}
	}
}

func (b *Backend) samplePage(ctx context.Context, keys *scanner) error {
	entries, err := keys.next(ctx)
	if err != nil {
		return err
	}
	found, err := b.compareEntries(ctx, entries, func(*binding) bool { return true })
	if err == nil {
		err = b.Repair(ctx, found)
	}
	if err != nil {
		return err
	}
	b.sampler.checked.Add(int64(len(entries)))
	b.sampler.differences.Add(int64(len(found)))
	if len(found) > 0 {
		summary := &DifferenceError{}
		summary.add(found)
		b.log.Warn("the audit evicted keys that differed from their rows; something writes to Redis around the proxy, or to a table without triggers",
			"count", summary.Count, "first", summary.Names)
	}
	return nil
}

// Stats is a moment's view of the backend's own work.
type Stats struct {
	CacheDown        bool          // no Redis primary answers
	ChangeLag        time.Duration // every outside write older than this has been applied
	AuditChecked     int64         // keys that the background audit has compared
	AuditDifferences int64         // and those that it found to differ, and evicted
}

// Stats returns the current Stats.
func (b *Backend) Stats() Stats {
	stats := Stats{CacheDown: b.Trust().down, AuditChecked: b.sampler.checked.Load(), AuditDifferences: b.sampler.differences.Load()}
	b.feed.mu.Lock()
	defer b.feed.mu.Unlock()
	if !b.feed.caughtUp.IsZero() {
		stats.ChangeLag = time.Since(b.feed.caughtUp)
	}
	return stats
}
