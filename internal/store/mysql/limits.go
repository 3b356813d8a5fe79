package mysql

import (
	"fmt"
	"strings"
	"time"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqltext"
)

// If a statement's time runs out while MariaDB is opening a table, it caches the table with its triggers half parsed, and everyone's
// writes to it fail until FLUSH TABLES. So a statement on an app's table has no time limit there, or finds the table open.

// limit ends a statement after a time. MySQL can do that only for a SELECT, and waits a second for a table that DDL holds.
func (s server) limit(statement string, after time.Duration) string {
	milliseconds := max(after.Milliseconds(), 1)
	if s.maria {
		return fmt.Sprintf("SET STATEMENT lock_wait_timeout = 0, max_statement_time = %d.%03d FOR %s;", milliseconds/1000, milliseconds%1000, statement)
	}
	if rest, ok := strings.CutPrefix(statement, "SELECT "); ok {
		return fmt.Sprintf("SELECT /*+ MAX_EXECUTION_TIME(%d) */ %s;", milliseconds, rest)
	}
	return statement + ";"
}

// noWait has MariaDB refuse a statement whose table DDL holds. With rows, it also waits for no row that a trigger,
// a foreign key or a unique index needs. MySQL waits a second for either.
func (s server) noWait(statement string, rows bool) string {
	switch {
	case !s.maria:
		return statement + ";"
	case rows:
		return "SET STATEMENT lock_wait_timeout = 0, innodb_lock_wait_timeout = 0 FOR " + statement + ";"
	}
	return "SET STATEMENT lock_wait_timeout = 0 FOR " + statement + ";"
}

// openFirst goes before a limit on a statement that reads this relation, if any, under this condition.
func (s server) openFirst(relation *store.Relation, where string) string {
	if !s.maria || relation == nil {
		return ""
	}
	return s.noWait("DO EXISTS (SELECT 1 FROM "+relation.Name+" t WHERE FALSE"+sqltext.And(where)+")", false)
}

// limitSelect reads a set. On MariaDB, it has a time limit only if it may be slow or wait for a row.
func (s server) limitSelect(set *rowSet, tag int, lock string, after time.Duration) string {
	statement, view := set.selectSQL(tag, lock), set.view
	if s.maria && view.Relation.IsTable && view.Where == "" && lock != waitForRow {
		return s.noWait(statement, false)
	}
	return s.openFirst(view.Relation, view.Where) + s.limit(statement, after)
}
