package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/lib/pq"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

// ask runs statements in a transaction that writes nothing, and returns their rows.
func (p *database) ask(ctx context.Context, statements string) ([][]string, error) {
	return sqlrows.Texts(p.collect(ctx, "SET LOCAL lock_timeout = 0;"+statements+"; ROLLBACK"))
}

func (p *database) ConnectionFix(err error) string {
	switch text := err.Error(); {
	case errors.Is(err, pq.ErrSSLNotSupported):
		return "add sslmode=disable to the database's URL, or turn on ssl in the server"
	case strings.Contains(text, "(SQLSTATE 28"):
		return "check the user and password in the database's URL, and the server's pg_hba.conf"
	case strings.Contains(text, "(SQLSTATE 3D"):
		return "check the database's name in its URL"
	case strings.Contains(text, "(SQLSTATE 53300"):
		return "raise the connection limit of the role, the database or the server, or lower database.pool in the other proxies"
	case strings.Contains(text, "function pg_"):
		return "ask the provider to let the proxy's role run that function"
	case errors.As(err, new(net.Error)):
		return "check database.url, and that the server is running"
	}
	return "check database.url"
}

func (p *database) Tables(ctx context.Context) ([]string, error) {
	rows, err := p.ask(ctx, `SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND relname !~ '^lockstep_'
			AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
			AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
		ORDER BY NOT pg_table_is_visible(c.oid), nspname, relname`)
	return slices.Concat(rows...), err
}

func (p *database) Estimate(ctx context.Context, relation *store.Relation) (int64, error) {
	if !relation.IsTable {
		return -1, nil
	}
	rows, err := p.ask(ctx, "SELECT reltuples::int8 FROM pg_class WHERE oid = "+pq.QuoteLiteral(relation.Name)+"::regclass")
	if err != nil || len(rows) == 0 {
		return -1, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

func (p *database) List(ctx context.Context, relation *store.Relation, order []store.Column, after []string, limit int, where string) ([][]string, error) {
	if after != nil {
		after = sqltext.Each(order, func(i int, c store.Column) string { return pq.QuoteLiteral(after[i]) + "::" + cmp.Or(c.Cast, c.Type) })
	}
	return p.ask(ctx, sqltext.List(relation, order, after, limit, where))
}

func (p *database) ReadSQL(row *store.Row) string {
	return groupRows([]*store.Row{row}).union(arrayLiteral)
}

func (p *database) Review(ctx context.Context, pool int) (problems []store.Problem, err error) {
	rows, err := p.ask(ctx, `SELECT name, setting FROM pg_settings UNION ALL SELECT 'standbys', count(*)::text FROM pg_stat_get_wal_senders()`)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, row := range rows {
		settings[row[0]] = row[1]
	}
	number := func(name string) int {
		n, _ := strconv.Atoi(settings[name])
		return n
	}
	warn := func(applies bool, text string) {
		if applies {
			problems = append(problems, store.Problem{Text: text})
		}
	}
	warn(settings["fsync"] == "off", "the database runs with fsync off, so a power cut can lose acknowledged writes; turn fsync on")
	warn(settings["full_page_writes"] == "off", "the database runs with full_page_writes off, so a power cut can damage rows; turn it on, unless its file system never tears a page")
	warn(settings["synchronous_commit"] == "off", "the database runs with synchronous_commit off, so a crash can undo an SQL write that is already cached; turn it on")
	warn(settings["synchronous_standby_names"] != "" && settings["synchronous_commit"] != "local" && number("standbys") == 0,
		"synchronous_standby_names is set and no standby is connected, so no write can be acknowledged; start the standby, or clear the setting")
	warn(number("deadlock_timeout") < 4*int(store.LockWait.Milliseconds()), "the database's deadlock_timeout is so short that a batch could make the app's transaction the victim; raise it to 1s")
	warn(2*pool > number("max_connections"), fmt.Sprintf("one proxy may take %d of the database's %d connections; lower database.pool, or raise max_connections", pool, number("max_connections")))
	limits, err := p.reviewLimits(ctx, pool)
	return slices.Concat(problems, limits, p.witness.review()), err
}

func (p *database) ReviewView(ctx context.Context, view *store.View, needs store.Needs) (problems []store.Problem, err error) {
	if !view.Relation.IsQuery {
		if problems, err = p.reviewGrants(ctx, view, needs); err != nil || slices.ContainsFunc(problems, func(p store.Problem) bool { return p.Fatal }) {
			return problems, err
		}
	}
	ids := sqltext.Each(view.Keys, func(_ int, c store.Column) string {
		return cmp.Or(sampleIDs[c.IDType], "1")
	})
	explain := "SET LOCAL jit = off; EXPLAIN " + p.ReadSQL(&store.Row{View: view, IDs: strings.Join(ids, store.Separator)})
	plan, err := p.ask(ctx, "SET LOCAL enable_seqscan = off;"+explain)
	if errors.As(err, new(store.Refusal)) {
		return append(problems, store.Problem{Fatal: true, Text: err.Error() + "; grant the proxy's role what reading it needs"}), nil
	}
	if err != nil || view.Relation.IsTable {
		return problems, err
	}
	if text := strings.Join(slices.Concat(plan...), "\n"); strings.Contains(text, "Scan") &&
		(strings.Contains(text, "Seq Scan") || !strings.Contains(text, "Index Cond")) {
		problems = append(problems, store.Problem{Text: store.Unindexed})
	}
	// With this setting the server refuses a statement that any policy would filter, under whichever role each view reads.
	if _, err = p.ask(ctx, "SET LOCAL row_security = off;"+explain); errors.As(err, new(store.Refusal)) {
		return append(problems, store.Problem{Text: fmt.Sprintf("row security applies behind it (%v), so the rows that it hides read as missing, "+
			"and all clients see the rest; make sure that they may, or read through a view whose owner is exempt", err)}), nil
	}
	return problems, err
}

// Each row is a kind of fact, and a column, a privilege or a name.
const grantsSQL = `WITH t AS (SELECT * FROM pg_class WHERE oid = %[1]s::regclass), a AS (SELECT a.* FROM pg_attribute a, t WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped)
	SELECT 'role', quote_ident(current_user)
	UNION ALL SELECT 'lacks', 'SELECT' FROM a WHERE attname = ANY(%[2]s || %[3]s) AND NOT has_column_privilege(attrelid, attnum, 'SELECT')
	UNION ALL SELECT 'lacks', 'UPDATE' FROM a WHERE %[4]t AND attname = ANY(%[3]s) AND attname <> ALL(%[2]s) AND NOT has_column_privilege(attrelid, attnum, 'UPDATE')
	UNION ALL SELECT 'lacks', 'INSERT' FROM a WHERE %[5]t AND attname = ANY(%[2]s || %[3]s) AND NOT has_column_privilege(attrelid, attnum, 'INSERT')
	UNION ALL SELECT 'lacks', 'DELETE' FROM t WHERE %[6]t AND NOT has_table_privilege(oid, 'DELETE')
	UNION ALL SELECT 'required', attname::text FROM a JOIN pg_type y ON y.oid = atttypid
		WHERE %[5]t AND attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL AND attname <> ALL(%[2]s || %[3]s)
	UNION ALL SELECT 'serial', attname::text FROM a LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		WHERE %[5]t AND attname = ANY(%[2]s) AND (attidentity <> '' OR strpos(pg_get_expr(adbin, adrelid), 'nextval(') > 0)
	UNION ALL SELECT 'children', inhrelid::regclass::text FROM t JOIN pg_inherits ON inhparent = t.oid WHERE relkind = 'r'
	UNION ALL SELECT 'policies', '' FROM t WHERE row_security_active(oid)
	UNION ALL SELECT 'read-only', '' WHERE %[4]t AND current_setting('default_transaction_read_only') = 'on'`

func (p *database) reviewGrants(ctx context.Context, view *store.View, needs store.Needs) (problems []store.Problem, err error) {
	rows, err := p.ask(ctx, fmt.Sprintf(grantsSQL, pq.QuoteLiteral(view.Relation.Name), nameArray(view.Keys), nameArray(view.Columns), needs.Update, needs.Insert, needs.Delete))
	facts := map[string][]string{}
	for _, row := range rows {
		facts[row[0]] = slices.Compact(append(facts[row[0]], row[1]))
	}
	add := func(fact string, fatal bool, text string) {
		if facts[fact] != nil {
			problems = append(problems, store.Problem{Fatal: fatal, Text: text})
		}
	}
	add("lacks", true, fmt.Sprintf("the proxy's role lacks rights; run GRANT %s ON %s TO %s", sqltext.Commas(facts["lacks"]), view.Relation.Name, sqltext.Commas(facts["role"])))
	add("read-only", true, "default_transaction_read_only is on, so no row can be written; turn it off for the proxy's role, or use mode: read-through")
	add("required", false, "create cannot insert a row without a value for "+sqltext.Commas(facts["required"])+"; give each a default, or remove create")
	add("serial", false, "create takes "+sqltext.Commas(facts["serial"])+" from the key and does not advance the column's sequence, so a later INSERT can fail "+
		"with a duplicate key; remove create, or move the sequence past every id that keys will use, with setval")
	add("children", false, "the table has INHERITS children ("+sqltext.Commas(facts["children"])+"), which its unique index does not cover, "+
		"so a key that finds several rows is REJECTED; keep the ids distinct, or use PARTITION BY")
	add("policies", false, "row security applies to the proxy's role, so all clients see the rows that this role sees; make sure that they may, or map a view")
	return problems, err
}

func (p *database) CreateScratch(ctx context.Context, table string, rows int) error {
	err := p.Execute(ctx, sqltext.Scratch(table, rows)+"ANALYZE "+sqltext.Identifier(table)+";")
	if err != nil && strings.Contains(err.Error(), "permission denied for schema") {
		return fmt.Errorf("%w; grant the role CREATE on it", err)
	}
	return err
}

var sampleIDs = map[keypattern.Type]string{keypattern.UUID: "00000000-0000-0000-0000-000000000001", keypattern.Date: "2000-01-01", keypattern.Inet: "::1"}
