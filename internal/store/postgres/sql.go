package postgres

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
)

// rowSet is the rows of one statement. Each result row is the set's number, the ids, and the
// values, all as text. Matching the ids here makes them exact under any collation.
// A negative number, less one, marks ids that the database has in some spelling.
type rowSet struct {
	view      *store.View
	forUpdate bool
	rows      []*store.Row
	byIDs     map[string]*store.Row
	received  int          // counting the rows that were not asked for
	written   bool         // the results come from returning
	gone      []*store.Row // the rows that the write took out of the view
}

type rowSets []*rowSet

func (s *rowSet) add(row *store.Row) {
	row.Values, row.Blocked, row.Ambiguous = nil, false, false
	s.rows = append(s.rows, row)
	s.byIDs[row.IDs] = row
}

func newRowSet(like *store.Row) *rowSet {
	return &rowSet{view: like.View, forUpdate: like.ForUpdate, byIDs: map[string]*store.Row{}}
}

func groupRows(rows []*store.Row) rowSets {
	var sets rowSets
	for _, row := range rows {
		i := slices.IndexFunc(sets, func(s *rowSet) bool { return s.view == row.View && s.forUpdate == row.ForUpdate })
		if i < 0 {
			i, sets = len(sets), append(sets, newRowSet(row))
		}
		sets[i].add(row)
	}
	return sets
}

func (sets rowSets) receive(result []sql.NullString) {
	n, err := strconv.Atoi(result[0].String)
	if err != nil {
		return // the result of a setting
	}
	marks := n < 0
	if marks {
		n = -n - 1
	} else {
		sets[n].received++
	}
	view := sets[n].view
	ids := view.Keys[0].CanonicalID(result[1].String)
	for i, key := range view.Keys[1:] {
		ids += store.Separator + key.CanonicalID(result[2+i].String)
	}
	row := sets[n].byIDs[ids]
	if row == nil {
		return
	}
	if marks {
		row.Ambiguous = row.Ambiguous || row.Values == nil
		return
	}
	if sets[n].written && result[len(result)-1].String != "true" {
		sets[n].gone = append(sets[n].gone, row)
	}
	row.Ambiguous = row.Values != nil
	row.Values = result[1+len(view.Keys):][:len(view.Columns)]
	for i, column := range view.Columns {
		if column.Binary {
			raw, _ := hex.DecodeString(row.Values[i].String)
			row.Values[i].String = string(raw)
		}
	}
}

// needsFormats reports whether a setting could change what the set's rows read as, or which of them meet its condition.
func (s *rowSet) needsFormats() bool {
	return !s.view.Relation.IsTable || s.view.Where != "" || slices.ContainsFunc(s.view.Keys, isDate) ||
		slices.ContainsFunc(s.view.Columns, func(c store.Column) bool { return isDate(c) || !c.IsID && !c.Binary && !fixedFormats[c.Type] })
}

var fixedFormats = map[string]bool{"pg_catalog.json": true, "pg_catalog.jsonb": true}

func isDate(c store.Column) bool { return c.IDType == keypattern.Date }

// idArray makes NULL of an id that is no label of its enum, where a cast would fail the others too.
func idArray(array arrayFunc, ids []sql.NullString, c store.Column) string {
	switch castTo := cmp.Or(c.Cast, c.Type); {
	case c.IsEnum:
		return fmt.Sprintf("ARRAY(SELECT (SELECT label FROM unnest(enum_range(NULL::%s)) label WHERE label::text = id) FROM unnest(%s) id)", castTo, array(ids, "text"))
	case c.IDType == keypattern.Inet: // A cidr takes only some of them.
		return array(ids, "pg_catalog.inet")
	default:
		return array(ids, castTo)
	}
}

// outputs lists the ids and the values, padded to width columns for a union.
func (s *rowSet) outputs(width int) string {
	cells := sqltext.Each(slices.Concat(s.view.Keys, s.view.Columns), asText)
	return sqltext.Commas(cells) + strings.Repeat(", NULL::text", max(width-len(cells), 0))
}

// asText names a collation, as a prepared statement fails for good once a migration changes that of its result.
func asText(_ int, c store.Column) string {
	if c.Binary {
		return "encode(t." + sqltext.Identifier(c.Name) + `, 'hex') COLLATE "C"`
	}
	return "t." + sqltext.Identifier(c.Name) + `::text COLLATE "C"`
}

// holds is the condition that a row has these values.
func (s *rowSet) holds(array arrayFunc, values []sql.NullString) string {
	values = slices.Clone(values)
	cells := sqltext.Each(s.view.Columns, func(i int, c store.Column) string {
		if c.Binary {
			values[i].String = hex.EncodeToString([]byte(values[i].String))
		}
		return asText(i, c)
	})
	return "ARRAY[" + sqltext.Commas(cells) + "] = " + array(values, "text")
}

// idArrays returns an array of ids for each key column.
func (s *rowSet) idArrays(array arrayFunc) []string {
	ids := make([][]sql.NullString, len(s.view.Keys))
	for _, row := range s.rows {
		for i, id := range row.SplitIDs() {
			ids[i] = append(ids[i], sql.NullString{String: id, Valid: true})
		}
	}
	return sqltext.Each(s.view.Keys, func(i int, c store.Column) string { return idArray(array, ids[i], c) })
}

func (s *rowSet) condition(array arrayFunc) string {
	arrays := s.idArrays(array)
	keys := sqltext.Qualified(s.view.Keys)
	var tests []string
	if len(keys) > 1 {
		tests = append(tests, "("+sqltext.Commas(keys)+") IN (SELECT * FROM unnest("+sqltext.Commas(arrays)+"))")
	}
	if len(keys) == 1 || !s.view.Relation.IsTable { // Only this form is pushed down into a GROUP BY.
		tests = append(tests, sqltext.Each(s.view.Keys, func(i int, _ store.Column) string { return keys[i] + " = ANY(" + arrays[i] + ")" })...)
	}
	return strings.Join(tests, " AND ") + sqltext.And(s.view.Where)
}

func (s *rowSet) query(array arrayFunc, n, width int) string {
	return "SELECT '" + strconv.Itoa(n) + "'::text, " + s.outputs(width) + " FROM " + s.view.Relation.Name + " t WHERE " + s.condition(array)
}

// union reads all the sets in one statement.
func (sets rowSets) union(array arrayFunc) string {
	width := 0
	for _, s := range sets {
		width = max(width, len(s.view.Keys)+len(s.view.Columns))
	}
	queries := make([]string, len(sets))
	for n, s := range sets {
		queries[n] = s.query(array, n, width)
	}
	for n, s := range sets {
		if slices.ContainsFunc(s.view.Keys, func(c store.Column) bool { return c.Inexact }) {
			queries = append(queries, s.spellings(array, n, width))
		}
	}
	return strings.Join(queries, " UNION ALL ")
}

// spellings returns the ids that the key columns call equal to some row's.
func (s *rowSet) spellings(array arrayFunc, n, width int) string {
	ids := sqltext.Each(s.view.Keys, func(i int, _ store.Column) string { return "lockstep_k" + strconv.Itoa(i) })
	return fmt.Sprintf("SELECT '%d', %s::text%s FROM unnest(%s) v(%s) WHERE EXISTS (SELECT FROM %s t WHERE (%s) = (%[5]s)%[8]s)",
		-n-1, strings.Join(ids, "::text, "), strings.Repeat(", NULL", width-len(ids)), sqltext.Commas(s.idArrays(array)), sqltext.Commas(ids),
		s.view.Relation.Name, sqltext.Commas(sqltext.Qualified(s.view.Keys)), sqltext.And(s.view.Where))
}

// selects reads each set in a statement of its own, as a locking clause requires.
func (sets rowSets) selects(p *prepared, locking string) string {
	var q strings.Builder
	for n, s := range sets {
		q.WriteString(s.sql(p, "SELECT FROM ", func(array arrayFunc) string {
			if s.forUpdate {
				return s.query(array, n, 0) + locking
			}
			return s.query(array, n, 0)
		}))
	}
	return q.String()
}

// snapshot reads all the sets at one moment. The unions of several are too many to prepare.
func (sets rowSets) snapshot(p *prepared) string {
	if len(sets) != 1 {
		return sets.union(arrayLiteral) + ";"
	}
	return sets[0].sql(p, "SELECT FROM ", sets.union)
}

// sql prepares only a statement on a table whose keys alone decide the plan. Elsewhere
// the planner needs the ids, to pass over partitions or to push them down into a view.
// A condition may hold a literal such as 'now', which PREPARE would fix.
func (s *rowSet) sql(p *prepared, verb string, write statement) string {
	if relation := s.view.Relation; !relation.IsTable || relation.Partitioned || s.view.Where != "" {
		return write(arrayLiteral) + ";"
	}
	return p.sql(verb+s.view.Relation.Name, write)
}

var verbs = [...]string{store.Update: "UPDATE ", store.Insert: "INSERT INTO ", store.Delete: "DELETE FROM "}

// writeStatements makes one statement of the changes that differ only in their rows and values.
func writeStatements(p *prepared, changes []store.Change) (rowSets, string, error) {
	var sets rowSets
	var groups [][]store.Change
	for _, change := range changes {
		i := slices.IndexFunc(groups, func(g []store.Change) bool {
			return !change.InTurn && g[0].Row.View == change.Row.View && g[0].Verb == change.Verb && slices.Equal(g[0].Columns, change.Columns)
		})
		if i < 0 {
			i, sets, groups = len(sets), append(sets, newRowSet(change.Row)), append(groups, nil)
		}
		sets[i].add(change.Row)
		groups[i] = append(groups[i], change)
	}
	values := make([][][]sql.NullString, len(groups))
	for n, group := range groups {
		var err error
		if values[n], err = valueArrays(group); err != nil {
			return nil, "", err
		}
	}
	var q strings.Builder
	setting := "unset"
	for n, group := range groups {
		fenced := ""
		if view := sets[n].view; view.FencedFrom != "" {
			fenced = view.Watch().Trigger(view.FencedFrom)
		}
		if fenced != setting {
			q.WriteString("SET LOCAL " + fencedSetting + " = '" + fenced + "';")
			setting = fenced
		}
		q.WriteString(sets[n].sql(p, verbs[group[0].Verb], func(array arrayFunc) string {
			return sets[n].write(array, group[0], values[n]) + sets[n].returning(array, n, group[0].Verb)
		}))
		sets[n].written = true
	}
	return sets, q.String(), nil
}

// returning adds to the outputs whether the row is still in the view.
// The set's number is a value, so that the statements of a trip can be one prepared statement.
func (s *rowSet) returning(array arrayFunc, n int, verb store.Verb) string {
	remains := "'true'"
	if verb == store.Delete {
		remains = "'false'"
	} else if s.view.Where != "" {
		remains = "(" + sqltext.Condition(s.view.Where) + " IS TRUE)::text"
	}
	return " RETURNING (" + array(texts(strconv.Itoa(n)), "text") + ")[1], " + s.outputs(0) + ", " + remains
}

// write gives its inputs names that no column in the view's condition is likely to have.
func (s *rowSet) write(array arrayFunc, like store.Change, written [][]sql.NullString) string {
	table, columns := s.view.Relation.Name, like.Written()
	keys := sqltext.Each(s.view.Keys, func(i int, _ store.Column) string { return "lockstep_k" + strconv.Itoa(i) })
	inputs := sqltext.Each(columns, func(i int, _ store.Column) string { return "lockstep_c" + strconv.Itoa(i) })
	valueArrays := sqltext.Each(columns, func(i int, _ store.Column) string { return array(written[i], "text") })
	source := "unnest(" + sqltext.Commas(s.idArrays(array), valueArrays) + ") v(" + sqltext.Commas(keys, inputs) + ")"
	values := sqltext.Each(columns, func(i int, c store.Column) string {
		if c.Binary {
			return "decode(v." + inputs[i] + ", 'hex')"
		}
		return "v." + inputs[i] + "::" + c.Type
	})
	if like.Verb == store.Insert {
		return "INSERT INTO " + table + " AS t (" + sqltext.Commas(sqltext.Names(s.view.Keys), sqltext.Names(columns)) +
			") OVERRIDING SYSTEM VALUE SELECT " + sqltext.Commas(keys, values) + " FROM " + source
	}
	assignments := sqltext.Each(columns, func(i int, c store.Column) string { return sqltext.Identifier(c.Name) + " = " + values[i] })
	joins := sqltext.Each(s.view.Keys, func(i int, c store.Column) string {
		join := "t." + sqltext.Identifier(c.Name) + " = v." + keys[i]
		if (c.IDType == keypattern.Text || c.IDType == keypattern.Padded) && !c.IsEnum { // The column's own comparison finds the index, but may ignore case.
			join += " AND t." + sqltext.Identifier(c.Name) + "::text = v." + keys[i] + `::text COLLATE "C"`
		}
		return join
	})
	if like.Was != nil {
		joins = append(joins, s.holds(array, like.Was))
	}
	matching := source + " WHERE " + strings.Join(joins, " AND ") + sqltext.And(s.view.Where)
	if like.Verb == store.Delete {
		return "DELETE FROM " + table + " t USING " + matching
	}
	return "UPDATE " + table + " t SET " + sqltext.Commas(assignments) + " FROM " + matching
}

func valueArrays(group []store.Change) ([][]sql.NullString, error) {
	columns := group[0].Written()
	arrays := make([][]sql.NullString, len(columns))
	for i, column := range columns {
		values := make([]sql.NullString, len(group))
		for j, change := range group {
			value := change.Values[i]
			if column.Binary {
				value.String = hex.EncodeToString([]byte(value.String))
			} else if !sqltext.IsText(value.String) {
				return nil, store.Refusal(fmt.Sprintf("column %q takes UTF-8 text with no NUL; store binary data in a bytea column", column.Name))
			}
			values[j] = value
		}
		arrays[i] = values
	}
	return arrays, nil
}
