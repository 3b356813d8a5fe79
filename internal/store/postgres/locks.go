package postgres

import (
	"database/sql"
	"strconv"

	"lockstep/internal/store"
)

// lockTag marks a row that names a lock which another transaction holds.
const lockTag = "lock"

func collectLock(into map[int64]bool, row []sql.NullString) bool {
	if row[0].String != lockTag {
		return false
	}
	if id, err := strconv.ParseInt(row[1].String, 10, 64); err == nil {
		into[id] = true
	}
	return true
}

func probeLocks(ids []int64) statement {
	return func(array arrayFunc) string {
		return "SELECT '" + lockTag + "', id FROM unnest(" + array(numbers(ids...), "int8") + ") id WHERE NOT pg_try_advisory_xact_lock_shared(id)"
	}
}

// takeLocks waits for each lock in turn.
func takeLocks(locks []store.Lock) statement {
	return func(array arrayFunc) string {
		call, ids := eachLock(array, locks, "pg_advisory_xact_lock")
		return "SELECT '" + lockTag + "', NULL, count(" + call + ") FROM " + ids
	}
}

// tryLocks waits for none, and returns those that it missed.
func tryLocks(locks []store.Lock) statement {
	return func(array arrayFunc) string {
		call, ids := eachLock(array, locks, "pg_try_advisory_xact_lock")
		return "SELECT '" + lockTag + "', id::text FROM " + ids + " WHERE NOT " + call
	}
}

// eachLock returns a call of the function in each lock's mode, and the rows to call it on.
func eachLock(array arrayFunc, locks []store.Lock, function string) (call, rows string) {
	var all, shared []int64
	for _, lock := range locks {
		if all = append(all, lock.ID); lock.Shared {
			shared = append(shared, lock.ID)
		}
	}
	return "CASE WHEN id = ANY(" + array(numbers(shared...), "int8") + ") THEN " + function + "_shared(id) ELSE " + function + "(id) END",
		"unnest(" + array(numbers(all...), "int8") + ") id"
}
