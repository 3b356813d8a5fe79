package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
	"lockstep/internal/store/mysql/lexer"
)

func (d *database) spellings(names []string) (tables []table) {
	for _, name := range names {
		tables = append(tables, spellings(d.schema, name)...)
	}
	return tables
}

func (d *database) Inspect(ctx context.Context, name string) (*store.Relation, error) {
	found, err := d.InspectAll(ctx, []string{name})
	if err == nil && found[name] == nil {
		err = store.NoSuchRelation(name)
	}
	return found[name], err
}

func (d *database) InspectAll(ctx context.Context, names []string) (map[string]*store.Relation, error) {
	c, err := d.catalog(ctx, d.spellings(names))
	if err != nil {
		return nil, err
	}
	found := map[string]*store.Relation{}
	for _, name := range names {
		if t, ok := c.tables.first(spellings(d.schema, name)); ok {
			found[name] = c.describe(t)
		}
	}
	return found, nil
}

func (f facts) first(tables []table) (table, bool) {
	for _, t := range tables {
		if f[t] != nil {
			return t, true
		}
	}
	return table{}, false
}

// Version reads all that Inspect does, as the server keeps no count of its schema's changes.
func (d *database) Version(ctx context.Context, names []string) (string, error) {
	tables := d.spellings(names)
	c, err := d.catalog(ctx, tables)
	if err != nil {
		return "", err
	}
	functions, err := d.functions(ctx, append(tables, table{schema: d.schema}))
	return digest(fmt.Sprint(c, functions)), err
}

func (c catalog) describe(t table) *store.Relation {
	about := c.tables[t][0]
	kind, engine, altered, options := about[0], about[1], about[2], about[3]
	r := &store.Relation{Name: t.String(), IsView: kind == "VIEW", Partitioned: strings.Contains(options, "partitioned"), Triggers: map[string]string{}}
	for i, row := range c.columns[t] {
		column := newColumn(row[0], row[1], row[2], row[3])
		column.Generated = row[4] != ""
		column.Shape += fmt.Sprintf(" %d %s %s", i, row[3], row[4])
		r.Columns = append(r.Columns, column)
	}
	switch {
	case r.IsView:
		r.Shape = digest(fmt.Sprint(c.views[t]))
		return r
	case engine != "InnoDB":
		r.Unsafe = fmt.Sprintf("uses the %s engine, whose writes the proxy cannot lock and roll back; use ALTER TABLE ... ENGINE = InnoDB", engine)
		return r
	}
	r.IsTable = true
	c.addIndexes(r, t)
	// Only the time shows an instant ALTER that drops a column and adds its like.
	r.Shape = digest(fmt.Sprint(c.ids[t.skeleton()], altered, r.UniqueNames))
	for _, holder := range append(c.keys.Above(t).Parents(), t) {
		for _, row := range c.triggers[holder] {
			r.Triggers[watchOf(row[0])] += fmt.Sprint(row)
		}
	}
	return r
}

func (c catalog) addIndexes(r *store.Relation, t table) {
	for rows := c.indexes[t]; len(rows) > 0; {
		name, usable := rows[0][0], rows[0][2] == "1"
		var columns []string
		for ; len(rows) > 0 && rows[0][0] == name; rows = rows[1:] {
			if column := rows[0][1]; column != "row_end" || c.tables[t][0][0] != "SYSTEM VERSIONED" {
				columns = append(columns, column)
			}
		}
		if usable && !slices.Contains(columns, "") { // "" is an expression
			r.Unique, r.UniqueNames = append(r.Unique, columns), append(r.UniqueNames, name)
		}
	}
}

func (d *database) InspectQuery(ctx context.Context, query string) (relation *store.Relation, err error) {
	if err := lexer.Enclosable(strings.TrimRight(query, "; \t\r\n")); err != nil {
		return nil, store.Refusal("the query is not valid: " + err.Error())
	}
	err = d.Once(ctx, func(s *session) (err error) {
		if relation, err = sqlrows.DescribeQuery(context.Background(), s.Conn, query, func(name, typeName string) store.Column {
			return store.Column{Name: name, Type: strings.ToLower(typeName)}
		}); err != nil {
			return classify(err)
		}
		collations, err := sqlrows.Texts(s.collect(fmt.Sprintf("SELECT %s FROM (SELECT 1) one LEFT JOIN (SELECT * FROM %s q LIMIT 0) t ON FALSE",
			sqltext.Commas(each(relation.Columns, func(c store.Column) string { return "COLLATION(t." + nameOf(c) + ")" })), relation.Name)))
		if err != nil {
			return err
		}
		for i, c := range relation.Columns {
			typeName, collation := strings.TrimPrefix(c.Type, "unsigned "), ""
			if slices.Contains(textTypes, typeName) {
				collation = collations[0][i]
			}
			relation.Columns[i] = newColumn(c.Name, typeName, c.Type, collation)
		}
		return nil
	})
	return relation, err
}

// Identifies looks at the condition only to try it: there are no partial indexes.
func (d *database) Identifies(ctx context.Context, view *store.View) (bool, error) {
	if view.Where != "" {
		if err := lexer.Enclosable(view.Where); err != nil {
			return false, store.Refusal(err.Error())
		}
		if _, err := d.collectOf(ctx, view.Relation, view.Where, sqltext.TryCondition(view)); err != nil {
			return false, err
		}
	}
	return view.Relation.Identifies(view.Keys), nil
}
