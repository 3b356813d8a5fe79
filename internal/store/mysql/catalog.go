package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/mysql/cascade"
)

// facts are rows from information_schema, by the table that their first two columns name.
type facts map[table][][]string

// catalog is what the server says about some tables.
type catalog struct {
	tables, columns, indexes, views facts
	ids                             map[string][]string // InnoDB's, which TRUNCATE changes, by skeleton
	triggerCatalog
}

// triggerCatalog has the triggers of some tables, and of those whose cascades reach them.
type triggerCatalog struct {
	keys     cascade.Keys[table]
	triggers facts // name, time of creation
}

// Each takes a schema and a list of names.
const (
	tablesSQL  = "SELECT table_schema, table_name, table_type, engine, create_time, create_options FROM information_schema.tables WHERE table_schema = %s AND table_name IN (%s)"
	columnsSQL = `SELECT table_schema, table_name, column_name, data_type, column_type, collation_name, generation_expression
		FROM information_schema.columns WHERE table_schema = %s AND table_name IN (%s) ORDER BY ordinal_position`
	indexesSQL = `SELECT table_schema, table_name, index_name, column_name, /*!80000 is_visible = 'YES' AND */ /*M!100600 ignored = 'NO' AND */ TRUE
		FROM information_schema.statistics WHERE table_schema = %s AND table_name IN (%s) AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index`
	viewsSQL    = "SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema = %s AND table_name IN (%s)"
	triggersSQL = `SELECT event_object_schema, event_object_table, trigger_name, created FROM information_schema.triggers
		WHERE event_object_schema = %s AND event_object_table IN (%s) AND trigger_name LIKE 'lockstep\_%%' ORDER BY trigger_name`
)

// facts runs one of those queries. MariaDB leaves out a table that DDL holds, with only a warning.
func (s *session) facts(query string, tables []table) (facts, error) {
	found := facts{}
	statements := bySchema(tables, func(schema, names string) string {
		return s.server.limit("SELECT 'fact', "+strings.TrimPrefix(fmt.Sprintf(query, schema, names), "SELECT "), s.timeLeft()) + "SHOW WARNINGS;"
	})
	if len(statements) == 0 {
		return found, nil
	}
	rows, err := sqlrows.Texts(s.collect(strings.Join(statements, "")))
	for _, row := range rows {
		if row[0] == "fact" {
			t := table{row[1], row[2]}
			found[t] = append(found[t], row[3:])
		} else if number, _ := strconv.ParseUint(row[1], 10, 16); slices.Contains(busyErrors, uint16(number)) {
			return nil, store.ErrBusy
		}
	}
	return found, err
}

// innodb names one of InnoDB's own catalogs, which show every table whatever the role's rights on it.
func (s server) innodb(name string) string {
	if s.maria {
		return "information_schema.innodb_sys_" + name
	}
	return "information_schema.innodb_" + name
}

func (d *database) catalog(ctx context.Context, tables []table) (c catalog, err error) {
	err = d.Once(ctx, func(s *session) (err error) {
		if c.tables, err = s.facts(tablesSQL, tables); err != nil {
			return err
		}
		var found, bases, views []table
		for t, rows := range c.tables {
			if found = append(found, t); rows[0][0] == "VIEW" {
				views = append(views, t)
			} else {
				bases = append(bases, t)
			}
		}
		if c.columns, err = s.facts(columnsSQL, found); err != nil {
			return err
		}
		if c.indexes, err = s.facts(indexesSQL, bases); err != nil {
			return err
		}
		if c.views, err = s.facts(viewsSQL, views); err != nil {
			return err
		}
		if c.ids, err = s.tableIDs(bases); err != nil {
			return err
		}
		c.triggerCatalog, err = s.triggerCatalog(bases)
		return err
	})
	return c, err
}

func (s *session) tableIDs(tables []table) (map[string][]string, error) {
	ids := map[string][]string{}
	var patterns []string
	for _, t := range tables {
		ids[t.skeleton()] = nil
		schema, _, _ := strings.Cut(t.skeleton(), "/")
		if test := "LOWER(name) LIKE " + quote(strings.ReplaceAll(schema, "?", "%")+"/%"); !slices.Contains(patterns, test) {
			patterns = append(patterns, test)
		}
	}
	if len(tables) == 0 {
		return ids, nil
	}
	err := s.query("SELECT name, table_id FROM "+s.server.innodb("tables")+" WHERE "+strings.Join(patterns, " OR ")+" ORDER BY name", func(row []sql.NullString) {
		name := fileSkeleton(row[0].String)
		if known, wanted := ids[name]; wanted {
			ids[name] = append(known, row[1].String)
		}
	})
	return ids, err
}

func (s *session) triggerCatalog(tables []table) (c triggerCatalog, err error) {
	if len(tables) == 0 {
		return c, nil
	}
	if c.keys, err = s.cascadingKeys(); err != nil {
		return c, err
	}
	c.keys = c.keys.Above(tables...)
	c.triggers, err = s.facts(triggersSQL, slices.Concat(tables, c.keys.Parents()))
	return c, err
}

// cascadingKeys returns the server's foreign keys that change rows.
func (s *session) cascadingKeys() (keys cascade.Keys[table], err error) {
	var names []string
	for _, file := range []string{"for_name", "ref_name"} {
		for _, part := range []string{"SUBSTRING_INDEX(%s, '/', 1)", "SUBSTRING(%[1]s, LOCATE('/', %[1]s) + 1)"} {
			if part = fmt.Sprintf(part, file); s.server.maria {
				part = "CONVERT(CONVERT(CAST(" + part + " AS BINARY) USING filename) USING utf8mb4)"
			}
			names = append(names, part)
		}
	}
	// The catalogs have no index, so a join would be quadratic.
	rows, err := sqlrows.Texts(s.collect(fmt.Sprintf("SELECT id, type, %s FROM %s WHERE type & 15 ORDER BY 3, 4, 1",
		strings.Join(names, ", "), s.server.innodb("foreign"))))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	at := map[string]int{}
	for i, row := range rows {
		const deleteCascades, deleteSetsNull, updateActions = 1, 2, 4 | 8
		actions, _ := strconv.Atoi(row[1])
		at[row[0]], keys = i, append(keys, cascade.Key[table]{
			Child: table{row[2], row[3]}, Parent: table{row[4], row[5]},
			Deletes: actions&deleteCascades != 0, SetsNull: actions&deleteSetsNull != 0, Updates: actions&updateActions != 0,
		})
	}
	err = s.query("SELECT id, for_col_name, ref_col_name FROM "+s.server.innodb("foreign_cols")+" ORDER BY pos", func(row []sql.NullString) {
		if i, ok := at[row[0].String]; ok {
			keys[i].Columns, keys[i].Referred = append(keys[i].Columns, row[1].String), append(keys[i].Referred, row[2].String)
		}
	})
	return slices.DeleteFunc(keys, func(k cascade.Key[table]) bool { return k.Columns == nil }), err // It was dropped meanwhile.
}
