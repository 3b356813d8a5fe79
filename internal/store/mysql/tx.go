package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"lockstep/internal/store"
	"lockstep/internal/store/mysql/prepared"
)

// quickStatement is how long a statement may hold up a batch.
const quickStatement = 60 * time.Millisecond

// transaction makes a savepoint as part of the first message after a Keep. Before any, Undo is a whole
// ROLLBACK, which named locks outlive. Savepoints are numbered, so that Undo fails rather than undo kept work.
type transaction struct {
	*session
	names     lockNames
	mayBlock  bool
	missed    map[int64]bool
	savepoint int
	keep      bool
	undo      bool // the next message must roll back first
	failure   error
	committed bool
	// Undo empties these, as it may free their locks.
	locked map[*store.Row]bool
	plain  []string
}

func (d *database) Begin(ctx context.Context, locks []store.Lock, rows []*store.Row, mayBlock bool) (store.Tx, error) {
	var tx *transaction
	err := d.Start(ctx, true, func(s *session) error {
		tx = &transaction{session: s, names: d.locks, mayBlock: mayBlock, missed: map[int64]bool{}, locked: map[*store.Row]bool{}}
		s.Worker.mayKill = true
		return tx.begin(locks, rows)
	})
	if err != nil {
		return nil, err
	}
	return tx, nil
}

func (tx *transaction) begin(locks []store.Lock, rows []*store.Row) error {
	// Only the idle timeout frees a frozen proxy's locks.
	timeout := fmt.Sprintf("wait_timeout = %d", max(time.Until(tx.deadline), 0)/time.Second+1)
	opening := "SET autocommit = 0, " + timeout + ";"
	if len(locks) > 0 && len(rows) == 0 { // A prepared statement cannot share its round trip with a load.
		if statement, ok := tx.names.allOrNone(timeout, locks, tx.id); ok {
			_, err := tx.execPrepared(statement)
			if err == nil {
				return nil
			}
			if !store.Answered(err) && !errors.Is(err, prepared.ErrNoRoom) { // A refusal means that a lock is taken, so wait for it below.
				return err
			}
		}
	}
	if len(locks) > 0 {
		taken, err := tx.load(opening+tx.server.limit(tx.names.waitSQL(locks, tx.id), store.LockWait), rows, tx.firstTry())
		if err == nil && taken == "1" {
			return tx.finishLoad(rows)
		}
		if err != nil && !errors.Is(err, store.ErrBusy) && !errors.Is(err, store.ErrSlow) {
			return err
		}
		// Find out which locks are taken, so that the jobs on other rows can go on.
		opening, tx.failure = "ROLLBACK;"+tx.names.trySQL(locks, tx.id), nil
	}
	taken, err := tx.loadAfter(opening, rows)
	for i, lock := range locks {
		tx.missed[lock.ID] = !isSet(taken, i)
	}
	return err
}

func (tx *transaction) Missed(lock int64) bool { return tx.missed[lock] }

func (tx *transaction) Keep() { tx.keep = true }

func (tx *transaction) statementTime() time.Duration {
	if tx.mayBlock {
		return tx.timeLeft()
	}
	return min(tx.timeLeft(), quickStatement)
}

const waitForRow = " FOR UPDATE"

// rowLock is how a load treats a row that another transaction holds.
type rowLock struct {
	clause string
	limit  time.Duration
}

// firstTry bounds a wait by the statement's time, as InnoDB's own timeout has whole seconds.
func (tx *transaction) firstTry() rowLock {
	if tx.mayBlock {
		return rowLock{waitForRow, store.LockWait}
	}
	return rowLock{" FOR UPDATE SKIP LOCKED", tx.statementTime()}
}

func (tx *transaction) Load(rows []*store.Row) error {
	_, err := tx.loadAfter("", rows)
	return err
}

func (tx *transaction) loadAfter(opening string, rows []*store.Row) (locks string, err error) {
	locks, err = tx.load(opening, rows, tx.firstTry())
	if tx.mayBlock && errors.Is(err, store.ErrSlow) { // Was it slow, or did it wait?
		tx.failure = nil
		_, err = tx.load("", rows, rowLock{" FOR UPDATE NOWAIT", tx.statementTime()})
	}
	if err != nil {
		return locks, err
	}
	return locks, tx.finishLoad(rows)
}

func (tx *transaction) load(opening string, rows []*store.Row, lock rowLock) (locks string, err error) {
	sets := groupRows(rows)
	var q strings.Builder
	q.WriteString(opening)
	for i, set := range sets {
		q.WriteString(tx.server.limitSelect(set, i, lock.clause, lock.limit))
	}
	err = tx.run(q.String(), func(row []sql.NullString) {
		if row[0].String == lockTag {
			locks = row[1].String
		} else {
			sets.receive(row)
		}
	})
	return locks, err
}

// finishLoad tells the rows that SKIP LOCKED passed over from those that do not exist.
func (tx *transaction) finishLoad(rows []*store.Row) error {
	absent := slices.DeleteFunc(slices.Clone(rows), func(row *store.Row) bool {
		tx.locked[row] = row.ForUpdate && row.Values != nil && !row.Ambiguous
		return !row.ForUpdate || row.Values != nil || row.Ambiguous
	})
	if len(absent) == 0 || tx.mayBlock {
		return nil
	}
	_, err := tx.load("", absent, rowLock{"", tx.statementTime()})
	for _, row := range absent {
		row.Blocked, row.Values, row.Ambiguous = row.Values != nil || row.Ambiguous, nil, false
	}
	return err
}

func (tx *transaction) run(statements string, receive func([]sql.NullString)) error {
	if tx.failure != nil || statements == "" {
		return tx.failure
	}
	if err := tx.admit(len(statements) + 100); err != nil { // before the savepoints move
		return err
	}
	opening := tx.pendingUndo()
	if tx.keep {
		tx.savepoint, tx.keep = tx.savepoint+1, false
		opening += fmt.Sprintf("SAVEPOINT s%d;", tx.savepoint)
	}
	tx.failure = tx.query(opening+statements, receive)
	return tx.failure
}

func (tx *transaction) pendingUndo() string {
	if !tx.undo {
		return ""
	}
	if tx.undo = false; tx.savepoint == 0 {
		return "ROLLBACK;"
	}
	return fmt.Sprintf("ROLLBACK TO s%d;", tx.savepoint)
}

func (tx *transaction) Undo() error {
	clear(tx.locked)
	tx.plain = nil
	if tx.keep || tx.failure != nil && !store.Answered(tx.failure) {
		return tx.failure
	}
	if tx.undo = true; refused(tx.failure) { // The savepoint stands, so this needs no round trip of its own.
		tx.failure = nil
		return nil
	}
	if tx.failure = tx.exec(tx.pendingUndo()); refused(tx.failure) { // A deadlock has taken the savepoint with it.
		tx.failure = store.ErrRolledBack
	}
	return tx.failure
}

func (tx *transaction) Commit(by time.Time) error {
	if tx.failure != nil {
		return tx.failure
	}
	tx.Worker.mayKill = false
	q := tx.pendingUndo()
	if tx.savepoint > 0 { // It fails if the server has rolled the kept work back, where COMMIT would not.
		q += fmt.Sprintf("RELEASE SAVEPOINT s%d;", tx.savepoint)
	}
	err := errors.Join(tx.socket.SetDeadline(by), tx.exec(q+tx.commitSQL()+resetSQL))
	if tx.committed = err == nil; !tx.committed {
		// No error proves a rollback here: it may have come after the commit.
		tx.failure = errors.New(err.Error())
	}
	return tx.failure
}

func (tx *transaction) Close() {
	switch {
	case tx.committed:
		tx.Release()
	case errors.Is(tx.failure, store.ErrRolledBack):
		tx.Abort(nil)
	default:
		tx.Abort(tx.failure)
	}
}
