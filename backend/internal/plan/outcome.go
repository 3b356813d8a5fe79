package plan

import (
	"cmp"
	"errors"
	"slices"

	"lockstep/backend/internal/job"
	"lockstep/internal/failure"
	"lockstep/internal/store"
)

// Fail gives every write the result of a transaction that will not commit. The deadline is the
// oldest write's, so when that is the cause the others may still have time to run again.
func (b *Batch) Fail(err error) {
	expired := b.expired()
	for _, t := range b.tasks {
		if t.Err = err; expired {
			t.Err = cmp.Or(b.overrun(t), job.ErrNotRun)
		}
	}
}

func (b *Batch) expired() bool { return !b.options.Now().Before(b.options.Deadline) }

// Broken handles a transaction that ended by itself, for which any one task may be to blame.
func (b *Batch) Broken(err error) {
	if !b.options.MayBlock && (len(b.tasks) > 1 || errors.Is(err, store.ErrSlow)) {
		b.Fail(job.ErrBlocked)
		return
	}
	cause := failure.While("writing the row", err)
	if refusal, ok := errors.AsType[store.Refusal](err); ok && errors.Is(err, store.ErrRolledBack) {
		cause = failure.Rejected.Because(string(refusal))
	}
	if len(b.suspects) != 1 || b.expired() {
		b.Fail(cause)
		return
	}
	b.Fail(job.ErrNotRun)
	b.suspects[0].Err = cause
}

// NeedsCommit is false if nothing was written. But only a COMMIT shows that a Patient write had its locks to the end.
func (b *Batch) NeedsCommit() bool {
	return slices.ContainsFunc(b.tasks, func(t *task) bool { return t.wrote || t.Patient && t.ran })
}

// Written returns the writes that have changed a row.
func (b *Batch) Written() (writes []*job.Write) {
	for _, t := range b.tasks {
		if t.wrote {
			writes = append(writes, t.Write)
		}
	}
	return writes
}

// CommitFailed returns the writes that may or may not have happened.
func (b *Batch) CommitFailed(err error) (uncertain []*job.Write) {
	for _, t := range b.tasks {
		switch {
		case t.wrote:
			t.Err = failure.Uncertain.Because("the write may or may not have been committed; read the key to find out: " + err.Error())
			uncertain = append(uncertain, t.Write)
		case t.ran: // Its answer rested on writes that may not have happened.
			t.Err = failure.While("committing", err)
		}
	}
	return uncertain
}

// TraitsOutdated reports that the database has disproved the Traits of some table.
func (b *Batch) TraitsOutdated() bool { return b.outdated }

// VerdictOn says what a statement's error means for the write that caused it. An unknown one ends the transaction.
func VerdictOn(err error, mayBlock bool) (verdict error, known bool) {
	var refusal store.Refusal
	switch {
	case errors.As(err, &refusal):
		return failure.Rejected.Because(string(refusal)), true
	case errors.Is(err, store.ErrSlow) && mayBlock:
		return failure.While("writing the row", err), true
	case errors.Is(err, store.ErrSlow), errors.Is(err, store.ErrBusy):
		return job.ErrBlocked, true
	}
	return nil, false
}
