package store

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"
)

type sqliteTx struct {
	ctx     context.Context
	db      *sqliteDB
	conn    *sql.Conn
	failure error
}

func (d *sqliteDB) Begin(ctx context.Context, locks []Lock, rows []*Row, _ bool) (Tx, error) {
	select {
	case d.writer <- struct{}{}:
	case <-ctx.Done():
		return nil, ErrBusy
	}
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		<-d.writer
		return nil, classifySQLite(err)
	}
	held := map[int64]bool{}
	for _, lock := range locks {
		held[lock.ID] = !lock.Shared
	}
	d.held.Store(&held)
	tx := &sqliteTx{ctx: ctx, db: d, conn: conn}
	if err = tx.exec("BEGIN IMMEDIATE; SAVEPOINT s"); err == nil {
		err = tx.Load(rows)
	}
	if err != nil {
		tx.Close()
		return nil, err
	}
	return tx, nil
}

func (tx *sqliteTx) exec(statement string) error {
	_, err := tx.conn.ExecContext(context.Background(), statement)
	return classifySQLite(err)
}

func (tx *sqliteTx) Missed(int64) bool { return false }

func (tx *sqliteTx) Load(rows []*Row) error { return loadSQLite(tx.ctx, tx.conn, rows) }

func (tx *sqliteTx) Keep() {
	if tx.failure == nil {
		tx.failure = tx.exec("RELEASE s; SAVEPOINT s")
	}
}

// Undo fails if a trigger's RAISE(ROLLBACK) ended the whole transaction.
func (tx *sqliteTx) Undo() error {
	if tx.failure == nil {
		tx.failure = tx.exec("ROLLBACK TO s")
	}
	return tx.failure
}

func (tx *sqliteTx) Write(changes []Change) error {
	if tx.failure != nil {
		return tx.failure
	}
	for _, change := range changes {
		statement, args := sqliteWrite(change)
		unrecord := tx.unrecord(change.Row)
		result, err := tx.conn.ExecContext(tx.ctx, statement, args...)
		if err != nil {
			return classifySQLite(err)
		}
		if n, _ := result.RowsAffected(); n == 0 {
			return errUntouched
		}
		unrecord()
	}
	return tx.checkDeferred()
}

// checkDeferred makes deferred foreign keys immediate. At COMMIT they would fail the whole batch.
func (tx *sqliteTx) checkDeferred() error {
	return tx.conn.Raw(func(raw any) error {
		broken, _, err := raw.(sqlite.DBStatus).Status(sqlite.DBStatusDeferredFKs, false)
		if err == nil && broken > 0 {
			return Refusal("FOREIGN KEY constraint failed")
		}
		return err
	})
}

// sqliteWrite says OR ABORT because a table's own conflict clause could replace another row or end the transaction.
func sqliteWrite(change Change) (string, []any) {
	view, columns := change.Row.View, change.pick()
	var values []any
	for i, value := range change.Values {
		if columns[i].Binary && value.Valid {
			values = append(values, []byte(value.String))
		} else {
			values = append(values, value)
		}
	}
	condition, ids := sqliteCondition(change.Row)
	switch change.Verb {
	case Delete:
		return "DELETE FROM " + view.Relation.Name + condition, ids
	case Insert:
		for _, id := range change.Row.ids() {
			values = append(values, id)
		}
		return "INSERT OR ABORT INTO " + view.Relation.Name + " (" + commas(names(columns), names(view.Keys)) +
			") VALUES (?" + strings.Repeat(", ?", len(values)-1) + ")", values
	default:
		assignments := each(columns, func(_ int, c Column) string { return c.quoted() + " = ?" })
		return "UPDATE OR ABORT " + view.Relation.Name + " SET " + commas(assignments) + condition, slices.Concat(values, ids)
	}
}

func (tx *sqliteTx) Commit(time.Time) error {
	if tx.failure != nil {
		return tx.failure
	}
	return tx.exec("COMMIT")
}

func (tx *sqliteTx) Close() {
	_ = tx.exec("ROLLBACK") // An error means that no transaction was open.
	_ = tx.conn.Close()
	tx.db.held.Store(nil)
	<-tx.db.writer
}
