package sqlite

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

type changeTable struct {
	db   *database
	name string
}

func (d *database) Changes(name string) store.Changes { return changeTable{d, name} }

func (d *database) Execute(ctx context.Context, statements string) error {
	for {
		tx, err := d.Begin(ctx, nil, nil, true)
		if errors.Is(err, store.ErrBusy) && ctx.Err() == nil {
			continue
		}
		if err != nil {
			return err
		}
		if err = tx.(*transaction).exec(statements); err == nil {
			deadline, _ := ctx.Deadline()
			err = tx.Commit(deadline)
		}
		tx.Close()
		return err
	}
}

func (c changeTable) quoted() string { return sqltext.Identifier(c.name) }

func (c changeTable) objects(ctx context.Context) ([]string, error) {
	var found []string
	err := c.db.pool.SelectContext(ctx, &found, `SELECT name FROM sqlite_schema WHERE type = 'trigger' AND name GLOB ?
		OR type = 'table' AND name = ? AND (SELECT group_concat(name) FROM pragma_table_info(sqlite_schema.name)) = 'id,target,ids'`,
		store.TriggerPrefix(c.name)+"*", c.name)
	return found, classify(err)
}

var events = []string{"insert", "update", "delete"}

// working is true if the watch's table has its triggers. A table that was renamed takes them along.
func (c changeTable) working(w store.Watch) string {
	return fmt.Sprintf(`(SELECT count(*) = %d FROM sqlite_schema WHERE name GLOB '%s_*' AND '"' || replace(tbl_name, '"', '""') || '"' = %s COLLATE NOCASE)`,
		len(events), w.Trigger(c.name), literal(w.Relation.Name))
}

func (c changeTable) Triggers(ctx context.Context, watches []store.Watch) (bool, []store.Watch, error) {
	var missing []store.Watch
	for _, w := range watches {
		var works bool
		if err := c.db.pool.GetContext(ctx, &works, "SELECT "+c.working(w)); err != nil {
			return false, nil, classify(err)
		}
		if !works {
			missing = append(missing, w)
		}
	}
	found, err := c.objects(ctx)
	return slices.Contains(found, c.name), missing, err
}

func (c changeTable) Installed(ctx context.Context) ([]string, error) {
	found, err := c.objects(ctx)
	found = slices.DeleteFunc(found, func(name string) bool { return name == c.name })
	for i, trigger := range found {
		found[i] = watchOf(trigger)
	}
	slices.Sort(found)
	return slices.Compact(found), err
}

// watchOf takes the event off a trigger's name.
func watchOf(trigger string) string {
	return strings.TrimSuffix(trigger[:max(strings.LastIndexByte(trigger, '_'), 0)], "x")
}

func (c changeTable) entries(ctx context.Context, query string, args ...any) ([]store.Entry, error) {
	return sqlrows.Entries(c.db.collect(ctx, query, args...))
}

func (c changeTable) Read(ctx context.Context, after int64, limit int) ([]store.Entry, error) {
	return c.entries(ctx, "SELECT "+sqlrows.EntryColumns+" FROM "+c.quoted()+" WHERE id > ? ORDER BY id LIMIT ?", after, limit)
}

func (c changeTable) Pending(ctx context.Context, firstIDs []string) ([]store.Entry, error) {
	list, _ := json.Marshal(firstIDs) // Strings always encode.
	return c.entries(ctx, "SELECT DISTINCT '0', target, ids FROM "+c.quoted()+`
		WHERE ids IS NULL OR lower(rtrim(ids->>0, ?1)) IN (SELECT lower(rtrim(value, ?1)) FROM json_each(?2))`, store.IDPadding, string(list))
}

func (c changeTable) Remove(ctx context.Context, ids []int64) error {
	list, _ := json.Marshal(ids) // Integers always encode.
	ctx, cancel := context.WithTimeout(ctx, 4*store.LockWait)
	defer cancel()
	err := c.db.Execute(ctx, fmt.Sprintf("DELETE FROM %s WHERE id IN (SELECT value FROM json_each('%s'))", c.quoted(), list))
	if errors.Is(err, context.DeadlineExceeded) {
		return store.ErrBusy
	}
	return err
}

func literal(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func (c changeTable) InstallSQL(_ context.Context, watches []store.Watch) (string, error) {
	var q strings.Builder
	fmt.Fprintf(&q, "CREATE TABLE IF NOT EXISTS %s (id INTEGER PRIMARY KEY AUTOINCREMENT, target TEXT NOT NULL, ids TEXT);\n", c.quoted())
	for _, w := range watches {
		name, target := w.Trigger(c.name), literal(w.Target())
		record := func(row string) string {
			return fmt.Sprintf("INSERT INTO %s (target, ids) SELECT %s, %s", c.quoted(), target, sqltext.Recorded(w, "json_array", row))
		}
		bodies := []string{
			record("NEW"),
			record("OLD") + ";\n    " + record("NEW") + "\n        WHERE " + sqltext.Recorded(w, "json_array", "NEW") + " <> " + sqltext.Recorded(w, "json_array", "OLD"),
			record("OLD"),
		}
		if len(w.Columns) == 0 {
			// There are only row triggers. Each entry costs a sweep, so it replaces a like one shortly before it.
			bodies = slices.Repeat([]string{fmt.Sprintf("DELETE FROM %[1]s WHERE id > (SELECT max(id) FROM %[1]s) - 32 AND target = %[2]s;\n"+
				"    INSERT INTO %[1]s (target) VALUES (%[2]s)", c.quoted(), target)}, len(events))
		}
		fmt.Fprintf(&q, "\n-- Keys cached before the triggers existed may be stale, so their first installation invalidates them all.\n"+
			"INSERT INTO %s (target) SELECT %s\n    WHERE NOT %s;\n", c.quoted(), target, c.working(w))
		for i, event := range events {
			fmt.Fprintf(&q, "DROP TRIGGER IF EXISTS %[1]s_%[2]s;\nCREATE TRIGGER %[1]s_%[2]s AFTER %[3]s ON %[4]s BEGIN\n    %[5]s;\nEND;\n",
				name, event, strings.ToUpper(event), w.Relation.Name, bodies[i])
		}
		c.writeClashTriggers(&q, w)
	}
	return q.String(), nil
}

func (c changeTable) RemoveTriggerSQL(ctx context.Context, trigger string) (table, statements string, err error) {
	found, err := c.db.collect(ctx, "SELECT name, tbl_name FROM sqlite_schema WHERE type = 'trigger' AND name GLOB ?", trigger+"*")
	for _, row := range found {
		table = sqltext.Identifier(row[1].String)
		statements += "DROP TRIGGER IF EXISTS " + sqltext.Identifier(row[0].String) + ";\n"
	}
	return table, statements, err
}

func (c changeTable) RemoveSQL(ctx context.Context) (string, error) {
	found, err := c.objects(ctx)
	var q strings.Builder
	for _, name := range found {
		if name != c.name {
			fmt.Fprintf(&q, "DROP TRIGGER %s;\n", sqltext.Identifier(name))
		}
	}
	if slices.Contains(found, c.name) {
		fmt.Fprintf(&q, "DROP TABLE %s;\n", c.quoted())
	}
	return q.String(), err
}

// unrecord removes the entries that a fenced write has just made for its own row, since SQLite's
// triggers cannot tell who writes. It returns that second step, and does nothing without the table.
func (tx *transaction) unrecord(row *store.Row) func() {
	var last int64
	table := sqltext.Identifier(row.View.FencedFrom)
	if row.View.FencedFrom == "" || tx.conn.QueryRowContext(tx.ctx, "SELECT coalesce(max(id), 0) FROM "+table).Scan(&last) != nil {
		return func() {}
	}
	return func() {
		args := []any{last, row.View.Watch().Target()}
		for _, id := range row.SplitIDs() {
			args = append(args, id)
		}
		ids := "json_array(?" + strings.Repeat(", ?", len(row.View.Keys)-1) + ")"
		_, _ = tx.conn.ExecContext(tx.ctx, "DELETE FROM "+table+" WHERE id > ? AND target = ? AND ids = "+ids, args...)
	}
}
