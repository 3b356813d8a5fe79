package fence

import (
	"context"
	"errors"
	"slices"

	"lockstep/backend/internal/job"
	"lockstep/backend/internal/plan"
	"lockstep/backend/internal/trust"
	"lockstep/internal/failure"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// A batch that fails as a whole is tried again in parts, so that one row or table does not fail the others.

// queryApart narrows a failure down to the table or the rows that cause it.
func (f *Fence) queryApart(ctx context.Context, reads []*job.Read, err error) {
	parts := byTable(reads, func(r *job.Read) schema.Key { return r.Keys[0] })
	refused := errors.As(err, new(store.Refusal))
	if refused && len(parts) == 1 {
		parts = slices.Collect(slices.Chunk(reads, (len(reads)+1)/2))
	}
	if len(parts) > 1 && (refused || errors.Is(err, store.ErrBusy)) {
		for _, part := range parts {
			f.Query(ctx, part)
		}
		return
	}
	for _, read := range reads {
		if read.Err = failure.While("reading the database", err); errors.Is(err, store.ErrBusy) {
			read.Err = job.ErrBlocked
		}
	}
}

// byTable groups jobs by the table of their first key, keeping their order.
func byTable[Job *job.Read | *job.Write | schema.Key](jobs []Job, first func(Job) schema.Key) [][]Job {
	var groups [][]Job
	for _, job := range jobs {
		i := slices.IndexFunc(groups, func(g []Job) bool { return first(g[0]).Binding().Rows == first(job).Binding().Rows })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], job)
	}
	return groups
}

// updateApart handles a transaction that could not begin.
func (f *Fence) updateApart(ctx context.Context, batch *plan.Batch, mayBlock bool, err error) {
	verdict, known := plan.VerdictOn(err, mayBlock)
	if !known {
		batch.Fail(failure.While("locking the row", err))
		return
	}
	writes, chained := batch.Pending()
	groups := byTable(writes, func(w *job.Write) schema.Key { return w.Keys[0] })
	switch {
	case len(writes) == 1:
		writes[0].Err = verdict
	case len(groups) > 1 && !chained:
		for _, group := range groups {
			f.Update(ctx, group, mayBlock)
		}
	case mayBlock && !errors.Is(verdict, job.ErrBlocked):
		f.Update(ctx, writes[:1], true) // The others are not run, and come back in their turn.
	default:
		batch.Fail(job.ErrBlocked)
	}
}

// evictApart handles a failed Evict. A change of mappings refuses only some tables, and the other writes run again.
func (f *Fence) evictApart(ctx context.Context, batch *plan.Batch, failed *eviction) {
	groups, err := byTable(failed.keys, func(key schema.Key) schema.Key { return key }), failed.err
	if len(groups) <= 1 || !errors.Is(err, trust.ErrWriteSuperseded) && !errors.Is(err, trust.ErrWriteRemapping) {
		batch.Fail(err)
		return
	}
	batch.Fail(job.ErrNotRun)
	for _, keys := range groups {
		_, err := f.cache.Evict(ctx, keys)
		sameTable := func(key schema.Key) bool { return key.Binding().Rows == keys[0].Binding().Rows }
		for _, write := range failed.writes {
			if err != nil && !job.Expired(ctx) && slices.ContainsFunc(write.Keys, sameTable) {
				write.Err = err
			}
		}
	}
}
