package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"lockstep/internal/store"
)

// server is what a connection leads to.
type server struct {
	maria      bool
	maxMessage int
	// run names the server from one start to its stop. Nothing else tells a restored copy, or a crash that lost commits.
	run      string
	identity string // when the connection opened
}

// stateColumns are the arguments of identify. A TIMESTAMP's text depends on the zone.
const stateColumns = "CONCAT(@@global.read_only), @@global.time_zone"

func (s server) identify(readOnly, zone string) string {
	if readOnly != "0" && readOnly != "OFF" {
		return ""
	}
	return "mysql/" + digest(s.run+"/"+zone)
}

func (d *database) Identity(ctx context.Context) (identity string, err error) {
	err = d.Once(ctx, func(s *session) error {
		err := s.query("SELECT "+stateColumns, func(row []sql.NullString) { identity = s.server.identify(row[0].String, row[1].String) })
		if err == nil && identity != s.server.identity {
			s.latest.Store(&identity)
		}
		return err
	})
	if err == nil && identity == "" {
		err = store.ErrStandby
	}
	return identity, err
}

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
