package fence

import (
	"context"
	"time"

	"lockstep/backend/internal/job"
	"lockstep/backend/internal/plan"
	"lockstep/internal/failure"
	"lockstep/internal/store"
)

// commitGrace is how long after the deadline a COMMIT may still answer. Giving up means UNCERTAIN.
const commitGrace = 80 * time.Millisecond

// Update runs the writes in one transaction, which must end by the context's deadline. Unless it
// may block, a write that would hold up the others is set aside with ErrBlocked.
//
// Nothing is owed after COMMIT, so a crash at any step leaves nothing to repair.
func (f *Fence) Update(ctx context.Context, writes []*job.Write, mayBlock bool) {
	batch := f.hints.plan(ctx, writes, f.cache.Admit, mayBlock)
	if batch.Empty() {
		return
	}

	// 1. Begin, and take the rows' locks.
	tx, err := f.db.Begin(ctx, batch.Locks(), batch.Rows(), mayBlock)
	if err != nil {
		f.updateApart(ctx, batch, mayBlock, err)
		return
	}
	defer tx.Close()
	batch.Start(tx.Missed)

	// 2. Delete the guards and the keys. Meanwhile write the rows, which nobody sees before the commit.
	evicted := f.evict(ctx, batch)
	if !mayBlock || evicted.wait() == nil { // A write that may block cannot always run twice.
		err = f.write(batch, tx)
	}

	// 3. Commit, which frees the locks.
	switch {
	case evicted.wait() != nil:
		f.evictApart(ctx, batch, evicted)
	case err != nil:
		batch.Broken(err)
	default:
		evicted.noteCached(batch.Written())
		f.commit(ctx, batch, tx)
	}
}

func (f *Fence) commit(ctx context.Context, batch *plan.Batch, tx store.Tx) {
	if !batch.NeedsCommit() {
		return
	}
	if job.Expired(ctx) {
		batch.Fail(job.ErrNotRun)
		return
	}
	deadline, _ := ctx.Deadline()
	if err := tx.Commit(deadline.Add(commitGrace)); err != nil {
		for _, write := range batch.CommitFailed(err) {
			f.log.Warn(failure.UncertainWrite, "key", write.Keys[0].Name(), "keys", len(write.Keys), "error", err)
		}
	}
}
