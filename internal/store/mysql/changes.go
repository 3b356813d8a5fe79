package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

type changeTable struct {
	db     *database
	name   string // as configured
	table  table
	readOn *atomic.Pointer[string] // the run of the server that gave the last entries
}

func (d *database) Changes(name string) store.Changes {
	return changeTable{d, name, spellings(d.schema, name)[0], new(atomic.Pointer[string])}
}

// registry lists the installed watches, as a table that is dropped takes its triggers with it.
func (c changeTable) registry() table { return table{c.table.schema, c.table.name + "_watches"} }

func (c changeTable) recorder(w store.Watch) recorder { return recorder{w, w.Trigger(c.name), c.table} }

// state is what stands of the change table and of some watches' triggers.
type state struct {
	tables facts
	triggerCatalog
}

func (c changeTable) state(ctx context.Context, watches []store.Watch) (found state, err error) {
	watched := make([]table, len(watches))
	for i, w := range watches {
		watched[i] = tableOf(w.Relation)
	}
	err = c.db.Once(ctx, func(s *session) (err error) {
		if found.tables, err = s.facts(tablesSQL, []table{c.table, c.registry()}); err == nil {
			found.triggerCatalog, err = s.triggerCatalog(watched)
		}
		return err
	})
	return found, err
}

func (s state) lacks(t trigger) bool {
	return !slices.ContainsFunc(s.triggers[t.on], func(row []string) bool { return row[0] == t.name })
}

func (c changeTable) Triggers(ctx context.Context, watches []store.Watch) (bool, []store.Watch, error) {
	found, err := c.state(ctx, watches)
	return found.tables[c.table] != nil, slices.DeleteFunc(slices.Clone(watches), func(w store.Watch) bool {
		return !slices.ContainsFunc(c.recorder(w).triggers(found.keys), found.lacks)
	}), err
}

func (c changeTable) Installed(ctx context.Context) ([]string, error) {
	found, err := c.state(ctx, nil)
	if err != nil || found.tables[c.registry()] == nil {
		return nil, err
	}
	rows, err := c.db.ask(ctx, "SELECT name FROM "+c.registry().String())
	return slices.Concat(rows...), err
}

func (c changeTable) Read(ctx context.Context, after int64, limit int) ([]store.Entry, error) {
	var rows [][]sql.NullString
	err := c.db.Once(ctx, func(s *session) (err error) {
		if rows, err = s.collect(fmt.Sprintf("SELECT id, target, ids FROM %s WHERE id > %d ORDER BY id LIMIT %d", c.table, after, limit)); len(rows) > 0 {
			c.readOn.Store(&s.server.run)
		}
		return err
	})
	return sqlrows.Entries(rows, err)
}

func (c changeTable) Pending(ctx context.Context, firstIDs []string) ([]store.Entry, error) {
	trimmed := each(firstIDs, func(id string) string { return quoteBytes(strings.TrimRight(id, store.IDPadding)) })
	return sqlrows.Entries(c.db.collect(ctx, fmt.Sprintf(`SELECT DISTINCT 0, target, ids FROM %s
		WHERE ids IS NULL OR CAST(REGEXP_REPLACE(JSON_UNQUOTE(JSON_EXTRACT(ids, '$[0]')), '[%s]+$', '') AS BINARY) IN (%s)`,
		c.table, store.IDPadding, sqltext.Commas(trimmed, []string{"NULL"}))))
}

// Remove names the index, as a scan would wait for entries that are not committed.
func (c changeTable) Remove(ctx context.Context, ids []int64) error {
	return c.db.Once(ctx, func(s *session) error {
		if run := c.readOn.Load(); len(ids) == 0 || run != nil && *run != s.server.run { // Another server may have given these ids to other entries.
			return nil
		}
		list := strings.Join(each(ids, func(id int64) string { return strconv.FormatInt(id, 10) }), ",")
		return s.exec(fmt.Sprintf("DELETE %[1]s FROM %[1]s FORCE INDEX (PRIMARY) WHERE id IN (%s)", c.table, list))
	})
}
