package mysql

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
)

// fencedVariable names the trigger that need not record the next statement's rows.
const fencedVariable = "@lockstep_fenced"

// write is changes that one statement makes.
type write []store.Change

func groupChanges(changes []store.Change) (writes []write) {
	for _, c := range changes {
		i := slices.IndexFunc(writes, func(w write) bool {
			return !c.InTurn && !w[0].InTurn && w[0].Row.View == c.Row.View && w[0].Verb == c.Verb && slices.Equal(w[0].Columns, c.Columns)
		})
		if i < 0 {
			i, writes = len(writes), append(writes, nil)
		}
		writes[i] = append(writes[i], c)
	}
	return writes
}

// countTag marks a row that gives how many rows a statement found, less those that it should have.
const countTag = "count"

// Write has no RETURNING. So in one round trip it locks and reads the rows that Load has not, writes, and reads
// all again. Undo takes back what is then refused. Blind changes skip those reads, which cost as much as the write.
func (tx *transaction) Write(changes []store.Change) error {
	writes := groupChanges(changes)
	if len(writes) == 1 {
		if done, err := tx.writePrepared(writes[0]); done {
			return err
		}
	}
	var q strings.Builder
	var sets rowSets
	read := func(rows []*store.Row, lock string) {
		for _, set := range groupRows(rows) {
			q.WriteString(tx.server.limitSelect(set, len(sets), lock, tx.statementTime()))
			sets = append(sets, set)
		}
	}
	before := map[*store.Row]*store.Row{}
	var written []*store.Row
	var fencing string
	for _, w := range writes {
		statement, err := w.statement()
		if err != nil {
			return err
		}
		counted := tx.counts(w)
		var unlocked []*store.Row
		for _, c := range w {
			if !c.Blind {
				written = append(written, c.Row)
			}
			if !counted && c.Verb != store.Insert && (!tx.locked[c.Row] || !c.Plain || c.InTurn) {
				before[c.Row] = &store.Row{View: c.Row.View, IDs: c.Row.IDs, ForUpdate: true}
				unlocked = append(unlocked, before[c.Row])
			}
			delete(tx.locked, c.Row)
		}
		read(unlocked, " FOR UPDATE NOWAIT")
		fencing = w.fencing()
		q.WriteString(fencing + tx.server.noWait(statement, !tx.mayBlock))
		if counted {
			fmt.Fprintf(&q, "SELECT '%s', SIGN(ROW_COUNT() - %d);", countTag, len(w))
		}
	}
	q.WriteString(tx.confirmPlain(changes))
	read(written, "")

	var verdict error
	err := tx.run(q.String(), func(row []sql.NullString) {
		switch row[0].String {
		case sideEffectTag:
			verdict = store.ErrNotPlain
		case countTag:
			verdict = cmp.Or(verdict, miscounts[row[1].String])
		default:
			sets.receive(row)
		}
	})
	tx.fencing = fencing
	if err != nil { // The server may have stopped at any of the statements.
		tx.fencing = ""
	}
	for _, c := range changes {
		verdict = cmp.Or(verdict, judge(c, before[c.Row]))
	}
	return cmp.Or(err, verdict, store.CheckOutcomes(changes))
}

var miscounts = map[string]error{"-1": store.ErrUntouched, "1": store.ErrOtherRows}

// counts reports whether the number of rows found shows that each change reached its own. MySQL's UPDATE would wait for a locked row.
func (tx *transaction) counts(w write) bool {
	view := w[0].Row.View
	return tx.server.maria && !tx.mayBlock && byIndex(view) != "" && !slices.ContainsFunc(view.Keys, func(c store.Column) bool { return c.Inexact }) &&
		!slices.ContainsFunc(w, func(c store.Change) bool { return !c.Blind || c.InTurn })
}

// judge takes the row as it was just before the change, or nil if Load or a count vouches for it.
func judge(c store.Change, before *store.Row) error {
	switch {
	case before != nil && before.Ambiguous:
		return store.ErrOtherRows
	case before != nil && (before.Values == nil || c.InTurn && c.Was != nil && !slices.Equal(before.Values, c.Was)):
		return store.ErrUntouched
	case c.Verb == store.Update && !c.Blind && c.Row.Values == nil && c.Row.View.Where == "": // A trigger has changed its key.
		return store.ErrOtherRows
	}
	return nil
}

// confirmPlain follows the writes, whose lock on the table keeps out any later CREATE TRIGGER.
// It costs a third of a batch, and unordered changes do without: a trigger here cannot write to its own table.
func (tx *transaction) confirmPlain(changes []store.Change) (statements string) {
	for _, c := range changes {
		if relation := c.Row.View.Relation; c.Plain && !c.Unordered && !slices.Contains(tx.plain, relation.Name) {
			tx.plain = append(tx.plain, relation.Name)
			statements += sideEffectsSQL(tableOf(relation)) + ";"
		}
	}
	return statements
}

// fencing precedes every write, so the variable needs no reset. A trigger cannot write to its own table, so no other row is covered.
func (w write) fencing() string {
	if view := w[0].Row.View; view.FencedFrom != "" {
		return "SET " + fencedVariable + " = '" + view.Watch().Trigger(view.FencedFrom) + "';"
	}
	return "SET " + fencedVariable + " = NULL;"
}

func (w write) statement() (string, error) {
	view, columns := w[0].Row.View, w[0].Written()
	rows, values := make([]*store.Row, len(w)), make([][]string, len(w))
	for i, c := range w {
		rows[i] = c.Row
		for j, column := range columns {
			literal, err := valueLiteral(column, c.Values[j])
			if err != nil {
				return "", err
			}
			values[i] = append(values[i], literal)
		}
	}
	switch w[0].Verb {
	case store.Insert:
		tuples := make([]string, len(w))
		for i, row := range rows {
			ids := row.SplitIDs()
			tuples[i] = "(" + sqltext.Commas(sqltext.Each(view.Keys, func(k int, c store.Column) string { return idLiteral(c, ids[k]) }), values[i]) + ")"
		}
		return "INSERT INTO " + view.Relation.Name + " (" + sqltext.Commas(each(view.Keys, nameOf), each(columns, nameOf)) + ") VALUES " + sqltext.Commas(tuples), nil
	case store.Delete:
		return "DELETE t FROM " + view.Relation.Name + " t" + byIndex(view) + whereSQL(view, rows), nil
	}
	assignments := sqltext.Each(columns, func(j int, c store.Column) string {
		if len(w) == 1 {
			return nameOf(c) + " = " + values[0][j]
		}
		return nameOf(c) + " = " + choice(view.Keys, rows, func(i int) string { return values[i][j] })
	})
	if len(assignments) == 0 {
		assignments = []string{nameOf(view.Keys[0]) + " = " + nameOf(view.Keys[0])}
	}
	return "UPDATE " + view.Relation.Name + " t" + byIndex(view) + " SET " + sqltext.Commas(assignments) + whereSQL(view, rows), nil
}

// choice is an expression that has its own value in each of the rows.
func choice(keys []store.Column, rows []*store.Row, value func(i int) string) string {
	var q strings.Builder
	if q.WriteString("CASE"); len(keys) == 1 {
		q.WriteString(" " + nameOf(keys[0]))
	}
	for i, row := range rows {
		if len(keys) == 1 {
			q.WriteString(" WHEN " + idLiteral(keys[0], row.IDs))
		} else {
			q.WriteString(" WHEN " + equalSQL(keys, row.SplitIDs()))
		}
		q.WriteString(" THEN " + value(i))
	}
	return q.String() + " END"
}
