package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

type changeTable struct {
	db    *database
	name  string // as configured
	skips *skips
}

func (p *database) Changes(name string) store.Changes { return changeTable{p, name, &skips{}} }

func (p *database) Execute(ctx context.Context, statements string) error {
	return p.Once(ctx, func(s *session) error {
		// While DDL waits for a table, so does everyone behind it.
		return s.exec("BEGIN; SET LOCAL lock_timeout = '3s';" + statements + "\nCOMMIT")
	})
}

func (c changeTable) quoted() string {
	exact, _ := spellings(c.name)
	return exact
}

func (c changeTable) rows(ctx context.Context, statements string) ([][]sql.NullString, error) {
	return c.db.collect(ctx, statements+"; COMMIT")
}

// column returns the first column of a query.
func (c changeTable) column(ctx context.Context, query string) ([]string, error) {
	rows, err := c.rows(ctx, query)
	cells := make([]string, len(rows))
	for i, row := range rows {
		cells[i] = row[0].String
	}
	return cells, err
}

// workingSQL takes expressions for a table's name and a trigger's. It is true if the table and all its descendants have that
// trigger, and it always fires. A table that was renamed keeps one of that name.
const workingSQL = `(WITH RECURSIVE family(oid) AS (SELECT to_regclass(%s)::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)
        SELECT bool_and((SELECT tgenabled = 'A' FROM pg_trigger WHERE tgrelid = family.oid AND tgname = %s) IS TRUE) FROM family)`

func (c changeTable) working(w store.Watch) string {
	return fmt.Sprintf(workingSQL, pq.QuoteLiteral(w.Relation.Name), pq.QuoteLiteral(w.Trigger(c.name)))
}

func (c changeTable) Triggers(ctx context.Context, watches []store.Watch) (bool, []store.Watch, error) {
	tables, triggers := []sql.NullString{{}}, []sql.NullString{{}}
	for _, w := range watches {
		tables, triggers = append(tables, sql.NullString{String: w.Relation.Name, Valid: true}), append(triggers, sql.NullString{String: w.Trigger(c.name), Valid: true})
	}
	rows, err := c.db.triggers.ask(ctx, c.db, fmt.Sprintf("SET LOCAL jit = off; SELECT 'table' WHERE to_regclass(%s) IS NOT NULL UNION ALL SELECT w.name::text FROM unnest(%s, %s) w(watched, name) WHERE %s",
		pq.QuoteLiteral(c.quoted()), arrayLiteral(tables, "text"), arrayLiteral(triggers, "name"), fmt.Sprintf(workingSQL, "w.watched", "w.name")))
	found := map[string]bool{}
	for _, row := range rows {
		found[row[0]] = true
	}
	return found["table"], slices.DeleteFunc(slices.Clone(watches), func(w store.Watch) bool { return found[w.Trigger(c.name)] }), err
}

// Installed looks for the triggers' functions, which outlive a table that is dropped.
func (c changeTable) Installed(ctx context.Context) ([]string, error) {
	return c.column(ctx, fmt.Sprintf("SELECT proname FROM pg_proc WHERE proname > '%[1]s' AND proname < '%[1]sz'", store.TriggerPrefix(c.name)))
}

func (c changeTable) entries(ctx context.Context, statements string) ([]store.Entry, error) {
	return sqlrows.Entries(c.rows(ctx, statements))
}

func (c changeTable) Pending(ctx context.Context, firstIDs []string) ([]store.Entry, error) {
	ids := make([]sql.NullString, len(firstIDs))
	for i, id := range firstIDs {
		ids[i] = sql.NullString{String: id, Valid: true}
	}
	return c.entries(ctx, fmt.Sprintf(`SELECT DISTINCT '0', target, ids::text FROM %s
		WHERE ids IS NULL OR lower(rtrim(ids->>0, '%s')) IN (SELECT lower(rtrim(id, '%[2]s')) FROM unnest(%s) id)`, c.quoted(), store.IDPadding, arrayLiteral(ids, "text")))
}

const changeTableSQL = `CREATE TABLE IF NOT EXISTS %[1]s (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target text NOT NULL,
    ids    json
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
GRANT SELECT, DELETE ON %[1]s TO %[2]s;
`

// The arguments are the change table, the target, the function, whether it works already, how it finds the ids, and its further settings.
const functionSQL = `
-- Keys cached before the trigger existed may be stale, so its first installation invalidates them all.
INSERT INTO %[1]s (target) SELECT %[2]s
    WHERE %[4]s IS NOT TRUE;
CREATE OR REPLACE FUNCTION %[3]s() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp%[6]s AS $lockstep$
DECLARE
    old_ids json; -- NULL stands for every row
    new_ids json;
BEGIN%[5]s
    IF TG_OP <> 'INSERT' THEN
        INSERT INTO %[1]s (target, ids) VALUES (%[2]s, old_ids);
    END IF;
    IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND new_ids::text <> old_ids::text THEN
        INSERT INTO %[1]s (target, ids) VALUES (%[2]s, new_ids);
    END IF;
    RETURN NULL;
END $lockstep$;
REVOKE ALL ON FUNCTION %[3]s() FROM PUBLIC;
`

// The arguments are the old ids, the new ids, and a query for both. The block that catches errors
// writes nothing, so it uses up no transaction id.
const rowIDsSQL = `
    IF TG_LEVEL = 'ROW' THEN
        BEGIN
            old_ids := %s;
            new_ids := %s;
        EXCEPTION WHEN datatype_mismatch OR undefined_column THEN
            -- A key column has changed its type under this session's plan, or is gone. The write must go on.
            BEGIN
                EXECUTE %s INTO old_ids, new_ids USING OLD, NEW;
            EXCEPTION WHEN undefined_column THEN
                old_ids := NULL;
            END;
        END;
    END IF;`

func (c changeTable) InstallSQL(ctx context.Context, watches []store.Watch) (string, error) {
	// The functions run under another search path, so they need the table's schema.
	place, err := c.rows(ctx, fmt.Sprintf(`SELECT quote_ident(coalesce(
			(SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(%[1]s)),
			CASE WHEN cardinality(parts) > 1 THEN parts[1] END, current_schema(), 'public')),
		quote_ident(parts[cardinality(parts)]), quote_ident(current_user) FROM parse_ident(%[1]s) parts`, pq.QuoteLiteral(c.quoted())))
	if err != nil {
		return "", err
	}
	schema := place[0][0].String
	table := schema + "." + place[0][1].String
	var q strings.Builder
	fmt.Fprintf(&q, changeTableSQL, table, place[0][2].String)
	for _, w := range watches {
		function, rowIDs := schema+"."+w.Trigger(c.name), ""
		if len(w.Columns) > 0 {
			ids := func(row string) string { return sqltext.Recorded(w, "json_build_array", row) }
			rowIDs = fmt.Sprintf(rowIDsSQL, ids("OLD"), ids("NEW"), pq.QuoteLiteral("SELECT "+ids("($1)")+", "+ids("($2)")))
		}
		settings := ""
		if slices.ContainsFunc(w.Columns, isDate) {
			settings = " SET DateStyle = 'ISO'"
		}
		fmt.Fprintf(&q, functionSQL, table, pq.QuoteLiteral(w.Target()), function, c.working(w), rowIDs, settings)
		if err := c.writeTriggers(ctx, &q, w, function); err != nil {
			return "", err
		}
	}
	return q.String(), nil
}

// A trigger that works is left alone: replacing it would lock its table, and count as a migration.
const (
	triggerSQL = `DO $lockstep$ BEGIN IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = %[6]s::regclass AND tgname = '%[1]s' AND tgenabled = 'A') THEN
    CREATE OR REPLACE TRIGGER %[1]s AFTER %[2]s ON %[3]s
        FOR EACH %[4]s
        EXECUTE FUNCTION %[5]s();
    ALTER TABLE %[3]s ENABLE ALWAYS TRIGGER %[1]s;
END IF; END $lockstep$;
`
	copiedTriggerSQL = `DO $lockstep$ BEGIN IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = %[3]s::regclass AND tgname = '%[1]s' AND tgenabled <> 'A') THEN
    ALTER TABLE %[2]s ENABLE ALWAYS TRIGGER %[1]s;
END IF; END $lockstep$;
`
)

// writeTriggers covers the table's descendants too, since partitions inherit only row triggers, and
// other children none. A row trigger skips the row that the proxy itself writes behind the fence.
func (c changeTable) writeTriggers(ctx context.Context, q *strings.Builder, w store.Watch, function string) error {
	family, err := c.rows(ctx, fmt.Sprintf(`WITH RECURSIVE family(oid, inherits) AS (
			SELECT %s::regclass::oid, false UNION SELECT inhrelid, true FROM pg_inherits JOIN family ON inhparent = family.oid)
		SELECT format('%%I.%%I', nspname, relname), (inherits AND relispartition)::text,
			CASE WHEN relkind = 'p' THEN relowner::regrole::text END
		FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') ORDER BY inherits, 1`, pq.QuoteLiteral(w.Relation.Name)))
	name := w.Trigger(c.name)
	for _, member := range family {
		create := func(name, events, level string) {
			fmt.Fprintf(q, triggerSQL, name, events, member[0].String, level, function, pq.QuoteLiteral(member[0].String))
		}
		if len(w.Columns) == 0 {
			create(name, "INSERT OR UPDATE OR DELETE OR TRUNCATE", "STATEMENT")
			continue
		}
		if owner := member[2]; owner.Valid { // Else it could not add a partition, which copies the trigger.
			fmt.Fprintf(q, "GRANT EXECUTE ON FUNCTION %s() TO %s;\n", function, owner.String)
		}
		if member[1].String == "false" {
			create(name, "INSERT OR UPDATE OR DELETE",
				fmt.Sprintf("ROW WHEN (pg_trigger_depth() > 0 OR current_setting('%s', true) IS DISTINCT FROM '%s')", fencedSetting, name))
		} else {
			fmt.Fprintf(q, copiedTriggerSQL, name, member[0].String, pq.QuoteLiteral(member[0].String))
		}
		create(name+"_truncate", "TRUNCATE", "STATEMENT")
	}
	return err
}

// fencedSetting holds the trigger that need not record the current statement.
const fencedSetting = "lockstep.fenced"

// RemoveTriggerSQL names the parent, where a table's children have the trigger too.
func (c changeTable) RemoveTriggerSQL(ctx context.Context, trigger string) (table, statements string, err error) {
	functions, err := c.rows(ctx, fmt.Sprintf(`SELECT format('DROP FUNCTION IF EXISTS %%I.%%I() CASCADE;', nspname, proname),
			(SELECT format('%%I.%%I', home.nspname, relname) FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace home ON home.oid = relnamespace
				WHERE tgfoid = p.oid ORDER BY EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid), 1 LIMIT 1)
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE proname = %s
			AND pronamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(%s))`, pq.QuoteLiteral(trigger), pq.QuoteLiteral(c.quoted())))
	for _, function := range functions {
		table, statements = cmp.Or(table, function[1].String), statements+function[0].String+"\n"
	}
	return table, statements, err
}

func (c changeTable) RemoveSQL(ctx context.Context) (string, error) {
	drops, err := c.column(ctx, fmt.Sprintf(`SELECT format('DROP FUNCTION %%I.%%I() CASCADE;', nspname, proname)
			FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace WHERE starts_with(proname, '%s')
		UNION ALL SELECT format('DROP TABLE %%I.%%I;', nspname, relname)
			FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(%s)
			AND ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) = '{id,target,ids}'`,
		store.TriggerPrefix(c.name), pq.QuoteLiteral(c.quoted())))
	return strings.Join(append(drops, ""), "\n"), err
}
