package postgres

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"lockstep/internal/store"
)

// transaction always has one savepoint open. Keep moves it as part of the next statement, and
// numbers it, so that if that statement never ran Undo fails rather than undoing kept work.
type transaction struct {
	*session
	mayBlock  bool
	missed    map[int64]bool
	savepoint int
	keep      bool
	unmade    bool // the server has not shown that it made the savepoint
	undo      bool // the next statement must roll back to the savepoint first
	failure   error
	committed bool
	plain     []string // the relations found Plain since the last Undo, which may free their locks
}

func (tx *transaction) Missed(lock int64) bool { return tx.missed[lock] }

func (tx *transaction) Keep() { tx.keep = true }

func (tx *transaction) run(statements string, receive func([]sql.NullString)) error {
	if tx.failure != nil {
		tx.prepared.endTrip()
		return tx.failure
	}
	statements = tx.afterUndo(statements)
	if tx.keep {
		// The row shows that the server got this far. It refuses some messages whole, as for a character outside its encoding.
		statements = fmt.Sprintf("RELEASE s%d; SAVEPOINT s%d; SELECT 'saved';", tx.savepoint, tx.savepoint+1) + statements
		tx.savepoint, tx.keep, tx.unmade = tx.savepoint+1, false, true
	}
	tx.failure = tx.query(statements, func(row []sql.NullString) {
		tx.unmade = false
		receive(row)
	})
	return tx.failure
}

func (tx *transaction) Undo() error {
	tx.plain = nil
	if tx.keep || tx.failure != nil && !store.Answered(tx.failure) {
		return tx.failure
	}
	if errors.As(tx.failure, new(store.Refusal)) && !tx.unmade { // The savepoint stands, so this needs no round trip of its own.
		tx.undo, tx.failure = true, nil
		return nil
	}
	tx.undo = true
	tx.failure = tx.exec(tx.afterUndo(""))
	return tx.failure
}

func (tx *transaction) afterUndo(statements string) string {
	if !tx.undo {
		return statements
	}
	tx.undo = false
	return fmt.Sprintf("ROLLBACK TO s%d;", tx.savepoint) + statements
}

func (tx *transaction) rowLock() string {
	if tx.mayBlock {
		return " FOR NO KEY UPDATE"
	}
	return " FOR NO KEY UPDATE SKIP LOCKED"
}

func (tx *transaction) Load(rows []*store.Row) error {
	sets := groupRows(rows)
	if err := tx.run(sets.selects(tx.prepared, tx.rowLock()), sets.receive); err != nil {
		return err
	}
	return tx.findBlocked(rows)
}

// findBlocked tells the rows that SKIP LOCKED passed over from those that do not exist.
func (tx *transaction) findBlocked(rows []*store.Row) error {
	var absent []*store.Row
	for _, row := range rows {
		if row.ForUpdate && row.Values == nil {
			absent = append(absent, row)
		}
	}
	if len(absent) == 0 || tx.mayBlock {
		return nil
	}
	sets := groupRows(absent)
	err := tx.run(sets.snapshot(tx.prepared), sets.receive)
	for _, row := range absent {
		row.Blocked, row.Values = row.Values != nil, nil
	}
	return err
}

func (tx *transaction) Write(changes []store.Change) error {
	written, statements, err := writeStatements(tx.prepared, changes)
	if err != nil {
		return err
	}
	checks, reread := tx.afterWrite(changes)
	// Both sets are numbered from 0, and hold the same rows, so the first are judged before the second arrive.
	sets, verdict := written, error(nil)
	err = tx.run(statements+checks, func(row []sql.NullString) {
		switch row[0].String {
		case sideEffectTag:
			verdict = store.ErrNotPlain
		case rereadTag:
			verdict, sets = cmp.Or(verdict, written.finishWrite()), groupRows(reread)
		default:
			sets.receive(row)
		}
	})
	if len(reread) == 0 {
		verdict = cmp.Or(verdict, written.finishWrite())
	}
	return cmp.Or(err, verdict, store.CheckOutcomes(changes))
}

const rereadTag = "reread"

// afterWrite returns the statements that follow a write in its round trip, and the rows that they read
// again because RETURNING does not show what AFTER triggers and rules do. For the other rows they confirm
// that the relation is still Plain: the write's lock keeps out any later CREATE TRIGGER.
func (tx *transaction) afterWrite(changes []store.Change) (statements string, reread []*store.Row) {
	for _, change := range changes {
		if relation := change.Row.View.Relation; !change.Plain {
			reread = append(reread, change.Row)
		} else if !slices.Contains(tx.plain, relation.Name) {
			tx.plain = append(tx.plain, relation.Name)
			statements += tx.prepared.sql("look for triggers", func(arrayFunc) string { return sideEffectsSQL(relation) })
		}
	}
	if len(reread) > 0 {
		statements += "SELECT '" + rereadTag + "';" + groupRows(reread).snapshot(tx.prepared)
	}
	return statements, reread
}

// finishWrite takes sets that have received what a write returned. It checks their counts, and empties the rows that are gone.
func (sets rowSets) finishWrite() error {
	for _, s := range sets {
		switch {
		case s.received < len(s.rows):
			return store.ErrUntouched
		case s.received > len(s.rows), slices.ContainsFunc(s.rows, func(row *store.Row) bool { return row.Values == nil }):
			return store.ErrOtherRows
		}
		for _, row := range s.gone {
			row.Values = nil
		}
	}
	return nil
}

func (tx *transaction) Commit(by time.Time) error {
	if tx.failure != nil {
		// The server would answer this COMMIT with a rollback and no error.
		return tx.failure
	}
	tx.failure = errors.Join(tx.socket.SetDeadline(by), tx.exec(tx.afterUndo("COMMIT")))
	tx.committed = tx.failure == nil
	return tx.failure
}

func (tx *transaction) Close() {
	if tx.committed {
		tx.Release()
		return
	}
	tx.Abort(tx.failure)
}
