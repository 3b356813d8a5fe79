package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"
)

type sqliteChanges struct {
	db   *sqliteDB
	name string
}

func (d *sqliteDB) Changes(name string) Changes { return sqliteChanges{d, name} }

func (d *sqliteDB) Execute(ctx context.Context, statements string) error {
	for {
		tx, err := d.Begin(ctx, nil, nil, true)
		if errors.Is(err, ErrBusy) && ctx.Err() == nil {
			continue
		}
		if err != nil {
			return err
		}
		if err = tx.(*sqliteTx).exec(statements); err == nil {
			err = tx.(*sqliteTx).exec("COMMIT")
		}
		tx.Close()
		return err
	}
}

func (c sqliteChanges) quoted() string { return pq.QuoteIdentifier(c.name) }

func (c sqliteChanges) objects(ctx context.Context) ([]string, error) {
	var found []string
	err := c.db.pool.SelectContext(ctx, &found, `SELECT name FROM sqlite_schema WHERE type = 'trigger' AND name GLOB ?
		OR type = 'table' AND name = ? AND (SELECT group_concat(name) FROM pragma_table_info(sqlite_schema.name)) = 'id,target,ids'`,
		triggerPrefix(c.name)+"*", c.name)
	return found, classifySQLite(err)
}

var sqliteEvents = []string{"insert", "update", "delete"}

func (c sqliteChanges) Triggers(ctx context.Context, watches []Watch) (bool, []Watch, error) {
	found, err := c.objects(ctx)
	missing := slices.DeleteFunc(slices.Clone(watches), func(w Watch) bool {
		return !slices.ContainsFunc(sqliteEvents, func(event string) bool { return !slices.Contains(found, w.Trigger(c.name)+"_"+event) })
	})
	return slices.Contains(found, c.name), missing, err
}

func (c sqliteChanges) entries(ctx context.Context, query string, args ...any) ([]Entry, error) {
	rows, err := c.db.pool.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, classifySQLite(err)
	}
	defer rows.Close()
	var entries []Entry
	err = scanAll(rows, func(row []sql.NullString) { entries = append(entries, parseEntry(row)) })
	return entries, classifySQLite(err)
}

func (c sqliteChanges) Read(ctx context.Context, after int64, limit int) ([]Entry, error) {
	return c.entries(ctx, "SELECT "+entryColumns+" FROM "+c.quoted()+" WHERE id > ? ORDER BY id LIMIT ?", after, limit)
}

func (c sqliteChanges) Pending(ctx context.Context, firstIDs []string) ([]Entry, error) {
	list, _ := json.Marshal(firstIDs) // Strings always encode.
	return c.entries(ctx, "SELECT DISTINCT '0', target, ids FROM "+c.quoted()+" WHERE ids IS NULL OR ids->>0 IN (SELECT value FROM json_each(?))", string(list))
}

func (c sqliteChanges) Remove(ctx context.Context, ids []int64) error {
	list, _ := json.Marshal(ids) // Integers always encode.
	ctx, cancel := context.WithTimeout(ctx, 4*lockWait)
	defer cancel()
	return c.db.Execute(ctx, fmt.Sprintf("DELETE FROM %s WHERE id IN (SELECT value FROM json_each('%s'))", c.quoted(), list))
}

func sqliteText(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func (c sqliteChanges) InstallSQL(_ context.Context, watches []Watch) (string, error) {
	var q strings.Builder
	fmt.Fprintf(&q, "CREATE TABLE IF NOT EXISTS %s (id INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, ids TEXT);\n", c.quoted())
	for _, w := range watches {
		name, target := w.Trigger(c.name), sqliteText(w.Target())
		record := func(row string) string {
			return fmt.Sprintf("INSERT INTO %s (target, ids) SELECT %s, nullif(%s, '[]')", c.quoted(), target, w.recorded("json_array", row))
		}
		bodies := []string{
			record("NEW"),
			record("OLD") + ";\n    " + record("NEW") + "\n        WHERE " + w.recorded("json_array", "NEW") + " <> " + w.recorded("json_array", "OLD"),
			record("OLD"),
		}
		fmt.Fprintf(&q, "\n-- Keys cached before the triggers existed may be stale, so their first installation invalidates them all.\n"+
			"INSERT INTO %s (target) SELECT %s WHERE (SELECT count(*) FROM sqlite_schema WHERE name GLOB '%s_*') < %d;\n", c.quoted(), target, name, len(sqliteEvents))
		for i, event := range sqliteEvents {
			fmt.Fprintf(&q, "CREATE TRIGGER IF NOT EXISTS %s_%s AFTER %s ON %s BEGIN\n    %s;\nEND;\n", name, event, strings.ToUpper(event), w.Relation.Name, bodies[i])
		}
	}
	return q.String(), nil
}

func (c sqliteChanges) RemoveSQL(ctx context.Context) (string, error) {
	found, err := c.objects(ctx)
	var q strings.Builder
	for _, name := range found {
		if name != c.name {
			fmt.Fprintf(&q, "DROP TRIGGER %s;\n", pq.QuoteIdentifier(name))
		}
	}
	if slices.Contains(found, c.name) {
		fmt.Fprintf(&q, "DROP TABLE %s;\n", c.quoted())
	}
	return q.String(), err
}

// unrecord removes the entries that a fenced write has just made for its own row, since SQLite's
// triggers cannot tell who writes. It returns that second step, and does nothing without the table.
func (tx *sqliteTx) unrecord(row *Row) func() {
	var last int64
	table := pq.QuoteIdentifier(row.View.FencedFrom)
	if row.View.FencedFrom == "" || tx.conn.QueryRowContext(tx.ctx, "SELECT coalesce(max(id), 0) FROM "+table).Scan(&last) != nil {
		return func() {}
	}
	return func() {
		ids, _ := json.Marshal(row.ids())
		_, _ = tx.conn.ExecContext(tx.ctx, "DELETE FROM "+table+" WHERE id > ? AND target = ? AND ids = ?", last, row.View.watch().Target(), string(ids))
	}
}
