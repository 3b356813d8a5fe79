package mysql

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"strconv"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
	"lockstep/internal/store/mysql/prepared"
)

const (
	mostArguments   = 1024 // The server keeps most of a kilobyte for each.
	longestArgument = 256  // in bytes; with longer values, parsing is little of the cost
	argumentHeader  = 12   // at most, in bytes
)

// writePrepared makes a counted write by a prepared statement, unless something else must go in the same round trip.
func (tx *transaction) writePrepared(w write) (done bool, err error) {
	if !tx.counts(w) || tx.failure != nil || tx.keep || tx.undo || tx.fencing != w.fencing() {
		return false, nil
	}
	statement, ok := w.prepared()
	if !ok || tx.admit(len(statement.Text)+len(statement.Args)*(argumentHeader+longestArgument)) != nil {
		return false, nil
	}
	statement.Text = tx.server.noWait(statement.Text, true)
	found, err := tx.execPrepared(statement)
	if errors.Is(err, prepared.ErrNoRoom) {
		return false, nil
	}
	for _, c := range w {
		delete(tx.locked, c.Row)
	}
	tx.failure = err
	return true, cmp.Or(err, miscounts[strconv.Itoa(cmp.Compare(int(found), len(w)))])
}

// prepared is statement with arguments for its literals.
// It takes an update by one key column and no condition, whose literals all have an argument.
func (w write) prepared() (s prepared.Statement, ok bool) {
	view, columns := w[0].Row.View, w[0].Written()
	if len(view.Keys) != 1 || len(columns) == 0 || view.Where != "" {
		return s, false
	}
	w, ok = prepared.Pad(w), true
	argument := func(literal string) driver.Value {
		value, has := argumentFor(literal)
		ok = ok && has
		return value
	}
	key, ids := view.Keys[0], make([]driver.Value, len(w))
	for i, c := range w {
		ids[i] = argument(idLiteral(key, c.Row.IDs))
	}
	s.Args = make([]driver.NamedValue, 0, len(w)*(2*len(columns)+1))
	assignments := sqltext.Each(columns, func(j int, column store.Column) string {
		for i, c := range w {
			literal, _ := valueLiteral(column, c.Values[j]) // A refused value gives "", and statement then reports it.
			s.Add(ids[i])
			s.Add(argument(literal))
		}
		return nameOf(column) + " = CASE " + nameOf(key) + strings.Repeat(" WHEN ? THEN ?", len(w)) + " END"
	})
	for _, id := range ids {
		s.Add(id)
	}
	s.Text = "UPDATE " + view.Relation.Name + " t" + byIndex(view) + " SET " + sqltext.Commas(assignments) +
		" WHERE " + nameOf(key) + " IN (?" + strings.Repeat(",?", len(w)-1) + ")"
	return s, ok && len(s.Args) <= mostArguments
}

// argumentFor returns the argument that means just what a literal does. Only NULL, integers and short texts with no escapes have one.
func argumentFor(literal string) (driver.Value, bool) {
	if text, quoted := strings.CutPrefix(literal, "'"); quoted {
		text = text[:len(text)-1]
		return text, len(text) <= longestArgument && !strings.ContainsAny(text, `'\`)
	}
	if literal == "NULL" {
		return nil, true
	}
	number, err := strconv.ParseInt(literal, 10, 64)
	return number, err == nil
}
