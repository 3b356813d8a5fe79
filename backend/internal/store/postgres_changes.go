package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lib/pq"
)

type postgresChanges struct {
	db   *postgres
	name string // as configured
}

func (p *postgres) Changes(name string) Changes { return postgresChanges{p, name} }

func (p *postgres) Execute(ctx context.Context, statements string) error {
	return p.once(ctx, func(s *session) error {
		// While DDL waits for a table, so does everyone behind it.
		return s.exec("BEGIN; SET LOCAL lock_timeout = '3s';" + statements + "\nCOMMIT")
	})
}

func (c postgresChanges) quoted() string {
	exact, _ := spellings(c.name)
	return exact
}

func (c postgresChanges) rows(ctx context.Context, statements string) (rows [][]sql.NullString, err error) {
	err = c.db.once(ctx, func(s *session) error {
		rows = nil
		return s.query(begin(ctx, true)+statements+"; COMMIT", func(row []sql.NullString) { rows = append(rows, row) })
	})
	return rows, err
}

// texts returns the first column of a query.
func (c postgresChanges) texts(ctx context.Context, query string) ([]string, error) {
	rows, err := c.rows(ctx, query)
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = row[0].String
	}
	return texts, err
}

func (c postgresChanges) Triggers(ctx context.Context, watches []Watch) (bool, []Watch, error) {
	found, err := c.texts(ctx, fmt.Sprintf(`SELECT 'table' WHERE to_regclass(%s) IS NOT NULL
		UNION SELECT tgname::text FROM pg_trigger WHERE starts_with(tgname, '%s') GROUP BY tgname HAVING bool_and(tgenabled = 'A')`,
		pq.QuoteLiteral(c.quoted()), triggerPrefix(c.name)))
	missing := slices.DeleteFunc(slices.Clone(watches), func(w Watch) bool { return slices.Contains(found, w.Trigger(c.name)) })
	return slices.Contains(found, "table"), missing, err
}

func (c postgresChanges) entries(ctx context.Context, statements string) ([]Entry, error) {
	rows, err := c.rows(ctx, statements)
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = parseEntry(row)
	}
	return entries, err
}

// The table's statistics say that it is empty, just when a large update has left it full of dead rows.
const byIndex = "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off;"

func (c postgresChanges) Read(ctx context.Context, after int64, limit int) ([]Entry, error) {
	return c.entries(ctx, fmt.Sprintf("%sSELECT %s FROM %s c WHERE id > %d ORDER BY c.id LIMIT %d", byIndex, entryColumns, c.quoted(), after, limit))
}

func (c postgresChanges) Pending(ctx context.Context, firstIDs []string) ([]Entry, error) {
	ids := make([]sql.NullString, len(firstIDs))
	for i, id := range firstIDs {
		ids[i] = sql.NullString{String: id, Valid: true}
	}
	return c.entries(ctx, fmt.Sprintf("SELECT DISTINCT '0', target, ids::text FROM %s WHERE ids IS NULL OR ids->>0 = ANY(%s)", c.quoted(), arrayLiteral(ids, "text")))
}

// Remove does not wait for the disk: an entry that comes back is only applied again.
func (c postgresChanges) Remove(ctx context.Context, ids []int64) error {
	_, err := c.rows(ctx, fmt.Sprintf("%sSET LOCAL synchronous_commit = off; DELETE FROM %s WHERE id = ANY(%s)", byIndex, c.quoted(), lockArray(ids)))
	return err
}

const postgresChangeTable = `CREATE TABLE IF NOT EXISTS %[1]s (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    target text NOT NULL,
    ids    json
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
GRANT SELECT, DELETE ON %[1]s TO %[2]s;
`

// The arguments are the change table, the target, the function, the trigger and the function's body.
const postgresFunction = `
-- Keys cached before the trigger existed may be stale, so its first installation invalidates them all.
INSERT INTO %[1]s (target) SELECT %[2]s
    WHERE (SELECT bool_and(tgenabled = 'A') FROM pg_trigger WHERE tgname = '%[4]s') IS NOT TRUE;
CREATE OR REPLACE FUNCTION %[3]s() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $lockstep$
BEGIN
    IF TG_LEVEL = 'STATEMENT' THEN
        INSERT INTO %[1]s (target) VALUES (%[2]s);%[5]s
    END IF;
    RETURN NULL;
END $lockstep$;
REVOKE ALL ON FUNCTION %[3]s() FROM PUBLIC;
`

// The arguments are the change table, the target, and the old and new ids.
const postgresRowCases = `
    ELSIF TG_OP = 'INSERT' THEN
        INSERT INTO %[1]s (target, ids) VALUES (%[2]s, %[4]s);
    ELSE
        INSERT INTO %[1]s (target, ids) VALUES (%[2]s, %[3]s);
        IF TG_OP = 'UPDATE' AND %[4]s::text <> %[3]s::text THEN
            INSERT INTO %[1]s (target, ids) VALUES (%[2]s, %[4]s);
        END IF;`

func (c postgresChanges) InstallSQL(ctx context.Context, watches []Watch) (string, error) {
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
	fmt.Fprintf(&q, postgresChangeTable, table, place[0][2].String)
	for _, w := range watches {
		trigger, target, rowCases := w.Trigger(c.name), pq.QuoteLiteral(w.Target()), ""
		if len(w.Columns) > 0 {
			rowCases = fmt.Sprintf(postgresRowCases, table, target, w.recorded("json_build_array", "OLD"), w.recorded("json_build_array", "NEW"))
		}
		fmt.Fprintf(&q, postgresFunction, table, target, schema+"."+trigger, trigger, rowCases)
		if err := c.writeTriggers(ctx, &q, w, schema+"."+trigger); err != nil {
			return "", err
		}
	}
	return q.String(), nil
}

// writeTriggers covers the table's descendants too, since partitions inherit only row triggers, and
// other children none. A row trigger skips the row that the proxy itself writes behind the fence.
func (c postgresChanges) writeTriggers(ctx context.Context, q *strings.Builder, w Watch, function string) error {
	family, err := c.rows(ctx, fmt.Sprintf(`WITH RECURSIVE family(oid, inherits) AS (
			SELECT %s::regclass::oid, false UNION SELECT inhrelid, true FROM pg_inherits JOIN family ON inhparent = family.oid)
		SELECT format('%%I.%%I', nspname, relname), (inherits AND relispartition)::text
		FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') ORDER BY inherits, 1`, pq.QuoteLiteral(w.Relation.Name)))
	name := w.Trigger(c.name)
	for _, member := range family {
		create := func(name, events, level string) {
			fmt.Fprintf(q, "CREATE OR REPLACE TRIGGER %[1]s AFTER %[2]s ON %[3]s\n    FOR EACH %[4]s\n    EXECUTE FUNCTION %[5]s();\nALTER TABLE %[3]s ENABLE ALWAYS TRIGGER %[1]s;\n",
				name, events, member[0].String, level, function)
		}
		if len(w.Columns) == 0 {
			create(name, "INSERT OR UPDATE OR DELETE OR TRUNCATE", "STATEMENT")
			continue
		}
		if member[1].String == "false" {
			create(name, "INSERT OR UPDATE OR DELETE",
				fmt.Sprintf("ROW WHEN (pg_trigger_depth() > 0 OR current_setting('%s', true) IS DISTINCT FROM '%s')", fencedSetting, name))
		}
		create(name+"_truncate", "TRUNCATE", "STATEMENT")
	}
	return err
}

// fencedSetting holds the trigger that need not record the current statement.
const fencedSetting = "lockstep.fenced"

func (c postgresChanges) RemoveSQL(ctx context.Context) (string, error) {
	drops, err := c.texts(ctx, fmt.Sprintf(`SELECT format('DROP FUNCTION %%I.%%I() CASCADE;', nspname, proname)
			FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace WHERE starts_with(proname, '%s')
		UNION ALL SELECT format('DROP TABLE %%I.%%I;', nspname, relname)
			FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(%s)
			AND ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) = '{id,target,ids}'`,
		triggerPrefix(c.name), pq.QuoteLiteral(c.quoted())))
	return strings.Join(append(drops, ""), "\n"), err
}
