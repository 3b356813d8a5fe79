package mysql

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/store"
)

// Without a binary log, InnoDB shows a commit before it is on disk, so a crash could take back a value that a client has read.
// A writer there holds a commit lock from just before COMMIT, and a reader waits for those of its rows' writers: see durable.pml.
// The row's lock would not do, as a frozen proxy keeps it. Only the server's own work lies between taking and freeing a commit lock.

// takeCommit is an expression that is 1 once it holds a connection's commit lock.
func (n lockNames) takeCommit(connection string) string {
	return fmt.Sprintf("GET_LOCK('%scommit:%s', %d)", n, connection, idleSeconds)
}

// commitSQL leaves its lock to resetSQL.
func (s *session) commitSQL(names lockNames) string {
	if s.server.binaryLog {
		return "COMMIT;"
	}
	return "DO " + names.takeCommit(strconv.Itoa(s.id)) + ";COMMIT;"
}

// writersTag marks a row whose second column lists connections.
const writersTag = "writers"

// writersSQL follows a read, and lists the holders of its rows' locks. A writer that is not among them has finished.
func (s *session) writersSQL(names lockNames, rows []*store.Row) string {
	if s.server.binaryLog {
		return ""
	}
	var locks []int64
	for _, row := range rows {
		if row.Locks != (store.RowLocks{}) {
			locks = append(locks, row.Locks.Row, row.Locks.Table)
		}
	}
	if len(locks) == 0 {
		return ""
	}
	slices.Sort(locks)
	holders := each(slices.Compact(locks), func(id int64) string { return "IS_USED_LOCK('" + names.name(id) + "')" })
	return "SELECT '" + writersTag + "', CONCAT_WS(' '," + strings.Join(holders, ",") + ") AS writers;"
}

// awaitCommits returns once the commits that those writers have begun are on disk.
func (s *session) awaitCommits(names lockNames, writers string) error {
	for _, writer := range slices.Compact(slices.Sorted(strings.FieldsSeq(writers))) {
		finished := false
		wait := s.server.limit("SELECT "+names.takeCommit(writer)+" AND RELEASE_ALL_LOCKS() AS finished", s.timeLeft())
		if err := s.query(wait, func(row []sql.NullString) { finished = row[0].String == "1" }); err != nil || !finished {
			return cmp.Or(err, store.ErrSlow)
		}
	}
	return nil
}
