package mysql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/internal/sqltext"
)

func (d *database) Tables(ctx context.Context) ([]string, error) {
	rows, err := d.ask(ctx, `SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()
		AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') AND table_name NOT LIKE 'lockstep\_%' ORDER BY table_name`)
	return each(slices.Concat(rows...), func(name string) string {
		if strings.ContainsAny(name, ".`") {
			return quoteName(name)
		}
		return name
	}), err
}

func (d *database) Estimate(ctx context.Context, relation *store.Relation) (int64, error) {
	if !relation.IsTable {
		return -1, nil
	}
	t := tableOf(relation)
	rows, err := d.ask(ctx, "SELECT COALESCE(table_rows, -1) FROM information_schema.tables WHERE table_schema = "+quote(t.schema)+" AND table_name = "+quote(t.name))
	if err != nil || len(rows) == 0 {
		return -1, err
	}
	return strconv.ParseInt(rows[0][0], 10, 64)
}

// CreateScratch doubles the rows, as the servers limit recursion.
func (d *database) CreateScratch(ctx context.Context, name string, rows int) error {
	q := fmt.Sprintf("CREATE TABLE %[1]s (id bigint PRIMARY KEY, value bigint NOT NULL) ENGINE = InnoDB; INSERT INTO %[1]s VALUES (1, 1);", quoteName(name))
	for have := 1; have < rows; have *= 2 {
		q += fmt.Sprintf("INSERT INTO %[1]s SELECT id + %[2]d, id + %[2]d FROM %[1]s WHERE id <= %[3]d;", quoteName(name), have, rows-have)
	}
	return d.Execute(ctx, q)
}

const settingsToReviewSQL = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('log_bin', 'binlog_format', 'innodb_flush_log_at_trx_commit', 'sync_binlog',
	'max_connections', 'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled');
	SELECT 'user_connections', @@max_user_connections;
	SELECT 'replicas', COUNT(*) FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%';
	SELECT 'sources', COUNT(*) FROM information_schema.processlist WHERE command = 'Slave_SQL' OR user = 'system user' AND state LIKE '%relay log%'`

func (d *database) Review(ctx context.Context, pool int) (problems []store.Problem, err error) {
	settings := map[string]string{}
	err = d.Once(ctx, func(s *session) error {
		rows, err := sqlrows.Texts(s.collect(settingsToReviewSQL))
		for _, row := range rows {
			settings[row[0]] = row[1]
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reviewSettings(settings, pool), nil
}

func reviewSettings(settings map[string]string, pool int) (problems []store.Problem) {
	add := func(found, fatal bool, text string) {
		if found {
			problems = append(problems, store.Problem{Fatal: fatal, Text: text})
		}
	}
	add(settings["log_bin"] == "ON" && settings["binlog_format"] == "STATEMENT", true,
		"binlog_format is STATEMENT, under which the server refuses writes at READ COMMITTED; set it to ROW or MIXED")
	add(settings["sources"] != "0", true,
		"the server applies another server's changes, which take no locks and fire no triggers here; point database.url at the source, or stop the replication")
	add(settings["innodb_flush_log_at_trx_commit"] == "0" || settings["innodb_flush_log_at_trx_commit"] == "2", false,
		"innodb_flush_log_at_trx_commit is not 1, so a crash can lose writes that were answered OK; set it to 1")
	add(settings["log_bin"] == "ON" && settings["sync_binlog"] != "1", false,
		"sync_binlog is not 1, so a power failure can lose writes that were answered OK; set it to 1")
	add(settings["replicas"] != "0" && settings["rpl_semi_sync_master_enabled"] != "ON" && settings["rpl_semi_sync_source_enabled"] != "ON", false,
		"replication is asynchronous, so a failover can lose writes that were answered OK; turn on semi-synchronous replication")
	for _, limit := range [][2]string{{"max_connections", "max_connections"}, {"user_connections", "the role's MAX_USER_CONNECTIONS"}} {
		allowed, _ := strconv.Atoi(settings[limit[0]])
		add(allowed > 0 && allowed < pool, false, fmt.Sprintf("%s is %d, below database.pool of %d, so work waits for a connection, "+
			"and one proxy can take them all; lower database.pool, or raise the limit", limit[1], allowed, pool))
	}
	return problems
}

var sampleIDs = map[keypattern.Type]string{keypattern.UUID: "00000000-0000-0000-0000-000000000001", keypattern.Date: "2000-01-01"}

// ReviewView has the server explain the statements, which tries the rights and writes nothing.
func (d *database) ReviewView(ctx context.Context, view *store.View, needs store.Needs) (problems []store.Problem, err error) {
	ids := each(view.Keys, func(c store.Column) string {
		if id, ok := sampleIDs[c.IDType]; ok {
			return id
		}
		return "1"
	})
	row := &store.Row{View: view, IDs: strings.Join(ids, store.Separator)}
	written := slices.DeleteFunc(slices.Clone(view.Columns), func(c store.Column) bool { return c.Generated || slices.Contains(view.Keys, c) })
	name, where := view.Relation.Name, whereSQL(view, []*store.Row{row})
	all := sqltext.Commas(each(view.Keys, nameOf), each(written, nameOf))
	err = d.Once(ctx, func(s *session) error {
		problems = nil
		for _, try := range []struct {
			needed           bool
			right, statement string
		}{
			{true, "SELECT", d.ReadSQL(row)},
			{needs.Update && len(written) > 0, "UPDATE", "UPDATE " + name + " SET " + sqltext.Commas(each(written, func(c store.Column) string { return nameOf(c) + " = " + nameOf(c) })) + where},
			{needs.Insert, "INSERT", "INSERT INTO " + name + " (" + all + ") SELECT " + all + " FROM " + name + where},
			{needs.Delete, "DELETE", "DELETE FROM " + name + where},
		} {
			if !try.needed {
				continue
			}
			plan, err := sqlrows.Texts(s.collect("EXPLAIN /*!80000 FORMAT=TRADITIONAL */ " + try.statement))
			switch {
			case refused(err) && strings.Contains(err.Error(), "lacking privileges for underlying"): // The view may well be readable.
			case refused(err):
				problems = append(problems, store.Problem{Fatal: true, Text: fmt.Sprintf("%v; run GRANT %s ON %s TO the role", err, try.right, view.Relation)})
			case err != nil:
				return err
			case try.right == "SELECT" && scans(plan, s.server):
				problems = append(problems, store.Problem{Text: store.Unindexed})
			}
		}
		if !view.Relation.IsTable {
			return nil
		}
		rights, err := s.rights()
		if err == nil && !rights.has("TRIGGER", tableOf(view.Relation)) {
			problems = append(problems, store.Problem{Text: fmt.Sprintf("the role cannot see the triggers of %[1]s, so the proxy takes its own for missing, "+
				"and does not batch writes; run GRANT TRIGGER ON %[1]s TO the role", view.Relation)})
		}
		return err
	})
	return problems, err
}

// scans reports whether a plan begins with a whole table for want of an index, or has a large one.
func scans(plan [][]string, s server) bool {
	const large = 1000
	first := true
	for _, step := range plan {
		if !s.maria {
			step = slices.Delete(step, 3, 4) // partitions
		}
		name, access, indexes := step[2], step[3], step[4]
		if strings.HasPrefix(name, "<") { // derived
			continue
		}
		if rows, _ := strconv.Atoi(step[8]); (access == "ALL" || access == "index") && indexes == "" && (first || rows > large) {
			return true
		}
		first = false
	}
	return false
}
