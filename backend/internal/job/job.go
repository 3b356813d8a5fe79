// Package job describes the reads and writes that the queue hands to the fence.
package job

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"lockstep/internal/mapping"
	"lockstep/internal/schema"
	"lockstep/internal/store"
)

// BatchKeys is the most keys that the writes of one Update may have together. A single write may
// have more: it then locks its tables instead of its rows.
const BatchKeys = store.MaxLocks

// Outcomes that ask for a job to be run again. Nothing was written.
var (
	// ErrNotRun marks a job that its batch did not get to, or lost through no fault of the job.
	ErrNotRun = errors.New("not run")
	// ErrBlocked marks a job that is waiting for a lock or is slow, and should be run apart.
	ErrBlocked = errors.New("blocked")
)

// Read asks for keys as they are at one moment.
type Read struct {
	Keys []schema.Key

	Values []mapping.Value // the result, in the order of Keys
	Err    error           // an *Error, or ErrBlocked while the table is locked
	// Answered, if set, may be called once the result stands, while the rest of the batch and its fills go on.
	Answered func()
}

// Write is one atomic change to the rows behind its keys.
type Write struct {
	Keys []schema.Key
	// Apply makes the change. It may run several times, and the last run counts.
	// If it returns an error, that is the result and nothing is written.
	Apply func(Rows) error
	// Step is the amount that Apply adds to one column of one key, or zero if it does anything else.
	Step int64
	// Blind means that Apply only sets columns, whatever the rows hold.
	Blind bool
	// Rereads means that Get after Set must show what the database stored.
	Rereads bool
	// Patient means that Apply is slow or must not be cut short, so it belongs in an Update that may block.
	// Its rows are locked even if they are all read-through.
	Patient bool
	// Deadline, if set, takes the place of the queue's timeout, for a write whose work began earlier.
	Deadline time.Time
	// After is an earlier write that this one must not overtake, if both are in one Update.
	After *Write

	Err     error // the result: nil once committed, an *Error, Apply's error, ErrNotRun or ErrBlocked
	Blocker int64 // with ErrBlocked, the Row to wait for
	// WasCached means that the write changed the row of its only key, which was cached or about to be. A large batch leaves it false.
	WasCached bool
	// Independent means that no trigger, rule or unique column ties the write to other rows than its own.
	Independent bool
}

// Rows is a command's view of the rows behind its keys. It shows the command's own changes.
type Rows interface {
	// Get returns the key's value, which the caller must not modify.
	Get(key schema.Key) mapping.Value
	// Set changes one of the mapping's columns. It refuses a key column, and a missing row unless
	// the mapping may create it. Under a read-through mapping it changes nothing.
	Set(key schema.Key, column int, to sql.NullString) error
	// Delete removes the row if the mapping allows that, and otherwise changes nothing.
	Delete(key schema.Key)
}

// Sequence is the Rows of a Write with Rereads, through which several commands can run in turn.
// After an error from either method the Write has failed, whatever it returns.
type Sequence interface {
	Rows
	// Next ends a command, so that the database judges its changes apart from later ones to the same rows.
	Next() error
	// Flush has the database judge all the changes so far.
	Flush() error
}

// Expired reads the clock because a context's timer may fire late, as after a freeze.
func Expired(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	return !time.Now().Before(deadline)
}
