package mysql

import (
	"fmt"
	"strings"
	"time"

	"lockstep/internal/store/internal/sqltext"
)

// limit ends a statement after a time. MySQL can do that only for a SELECT, and waits a second for a table that DDL holds.
//
// If the time runs out while MariaDB is opening a table, it caches the table with its triggers half parsed, and everyone's
// writes to it fail until FLUSH TABLES. So statements on mapped tables go through limitOn, limitSelect or limitWrite.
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

// limitOn is limit for a quick statement on a table, which only a lock can hold up.
func (s server) limitOn(statement string, after time.Duration) string {
	if s.maria {
		return "SET STATEMENT lock_wait_timeout = 0 FOR " + statement + ";"
	}
	return s.limit(statement, after)
}

// limitSelect reads a set. One that may be slow or wait for a row keeps its time limit, once its tables are open.
func (s server) limitSelect(set *rowSet, tag int, lock string, after time.Duration) string {
	statement, view := set.selectSQL(tag, lock), set.view
	switch {
	case !s.maria:
		return s.limit(statement, after)
	case view.Relation.IsTable && view.Where == "" && lock != waitForRow:
		return s.limitOn(statement, after)
	}
	return s.limitOn("DO EXISTS (SELECT 1 FROM "+view.Relation.Name+" t WHERE FALSE"+sqltext.And(view.Where)+")", after) + s.limit(statement, after)
}

// limitWrite keeps a batch from waiting for the rows that a trigger, a foreign key or a unique index needs. MySQL waits a second.
func (s server) limitWrite(statement string, mayBlock bool) string {
	if s.maria && !mayBlock {
		return "SET STATEMENT lock_wait_timeout = 0, innodb_lock_wait_timeout = 0 FOR " + statement + ";"
	}
	return s.limitOn(statement, 0)
}
