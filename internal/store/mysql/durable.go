package mysql

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/store"
)

// Without a binary log, InnoDB shows a commit before it is on disk, so a crash could take back a value that a client has read.
// A writer there takes a commit lock in the message that commits, and a reader waits for those of its rows' writers: see durable.pml.
// Waiting for the row's lock would not do, as a frozen proxy keeps that. A frozen proxy keeps a commit lock only if its COMMIT has failed.

// logsAll reports whether the binary log, which is on, has no filter. A role that may not ask takes it to have none.
func (c *connection) logsAll() (bool, error) {
	status, err := c.firstRow("SHOW MASTER STATUS")
	if numberOf(err) == errSyntax { // MySQL 8.4
		status, err = c.firstRow("SHOW BINARY LOG STATUS")
	}
	if numberOf(err) == errNeedsRight {
		return true, nil
	}
	return len(status) >= 4 && status[2] == "" && status[3] == "", err
}

// takeCommit is an expression that is 1 once it holds a connection's commit lock.
func (n lockNames) takeCommit(connection string) string {
	return fmt.Sprintf("GET_LOCK('%scommit:%s', %d)", n, connection, idleSeconds)
}

// commitSQL fails by an overflow if it does not get the commit lock. resetSQL frees that.
func (tx *transaction) commitSQL() string {
	if tx.server.binaryLog {
		return "COMMIT;"
	}
	return "SET @lockstep_committing = ~0 + (" + tx.names.takeCommit(strconv.Itoa(tx.id)) + " IS NOT TRUE);COMMIT;"
}

func locksOf(rows []*store.Row) (locks []int64) {
	for _, row := range rows {
		if row.Locks != (store.RowLocks{}) {
			locks = append(locks, row.Locks.Row, row.Locks.Table)
		}
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

func (n lockNames) holder(id int64) string { return "IS_USED_LOCK('" + n.name(id) + "')" }

// writersTag marks a row whose second column lists connections.
const writersTag = "writers"

// writersSQL must follow the read. It lists the holders of the rows' locks: any other writer that the read saw has finished.
func (s *session) writersSQL(names lockNames, rows []*store.Row) string {
	if s.server.binaryLog {
		return ""
	}
	holders := each(locksOf(rows), names.holder)
	if len(holders) == 0 {
		return ""
	}
	return "SELECT '" + writersTag + "', CONCAT_WS(' '," + strings.Join(holders, ",") + ") AS writers;"
}

// awaitCommits waits briefly for the commits that those writers have begun, and marks the rows of any that lasts longer as Blocked.
func (s *session) awaitCommits(names lockNames, writers string, rows []*store.Row) error {
	if writers == "" {
		return nil
	}
	connections := slices.Compact(slices.Sorted(strings.FieldsSeq(writers)))
	waits := each(connections, func(writer string) string { return names.takeCommit(writer) + " AND RELEASE_ALL_LOCKS()" })
	finished := false
	err := s.query(s.server.limit("SELECT "+strings.Join(waits, " AND ")+" AS finished", store.LockWait), func(row []sql.NullString) { finished = row[0].String == "1" })
	if finished {
		return nil
	}
	if err != nil && !errors.Is(err, store.ErrSlow) {
		return err
	}

	locks := locksOf(rows)
	among := " IN (" + strings.Join(connections, ",") + ") IS NOT TRUE)"
	var free string
	err = s.query(flagsSQL(each(locks, func(id int64) string { return "(" + names.holder(id) + among })), func(row []sql.NullString) { free = row[1].String })
	held := heldAmong(locks, free)
	for _, row := range rows {
		if row.Locks.AnyIn(held) {
			row.Blocked, row.Values = true, nil
		}
	}
	return err
}
