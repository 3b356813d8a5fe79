package fence

import (
	"context"
	"fmt"
	"sync"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/job"
	"lockstep/backend/internal/plan"
	"lockstep/internal/failure"
	"lockstep/internal/schema"
)

// eviction is an Evict under way, with the writes that wait for it.
type eviction struct {
	keys   []schema.Key
	writes []*job.Write

	running sync.WaitGroup
	inUse   []cache.Entry
	err     error
}

func (f *Fence) evict(ctx context.Context, batch *plan.Batch) *eviction {
	e := &eviction{keys: batch.Keys()}
	e.writes, _ = batch.Pending()
	e.running.Go(func() {
		defer func() { // The queue keeps only its own goroutines' panics from ending the process.
			if cause := recover(); cause != nil {
				e.err = failure.Unavailable.Because(fmt.Sprint("internal error: ", cause))
			}
		}()
		e.inUse, e.err = f.cache.Evict(ctx, e.keys)
	})
	return e
}

func (e *eviction) wait() error {
	e.running.Wait()
	return e.err
}

// noteCached follows wait. It takes only writes that changed their row: a mere invalidation may be ahead of the app's own commit.
func (e *eviction) noteCached(written []*job.Write) {
	if len(e.inUse) == 0 {
		return
	}
	names := make(map[string]bool, len(e.inUse))
	for _, entry := range e.inUse {
		names[entry.Key] = true
	}
	for _, write := range written {
		write.WasCached = len(write.Keys) == 1 && names[write.Keys[0].Name()]
	}
}
