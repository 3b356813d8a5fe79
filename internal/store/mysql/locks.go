package mysql

import (
	"slices"
	"strconv"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/mysql/prepared"
)

const (
	// A named lock has no shared mode. So a table's lock, which has a negative id, has seats: a sharer takes any one,
	// and an exclusive holder takes the lock's own name, which the probe looks at, and then every seat.
	seats      = 256
	seatsTried = 4
)

// lockNames spells lock ids. Its text begins each name, as all databases of a server share the names. It is a stored format.
type lockNames string

func newLockNames(schema string) lockNames { return lockNames("lockstep:" + digest(schema)[:8] + ":") }

func (n lockNames) name(id int64) string { return string(n) + strconv.FormatInt(id, 36) }

func seat(table string, i int) string { return table + ":" + strconv.Itoa(i%seats) }

// take is an expression that is 1 once the connection holds the lock. It waits up to so many seconds for each name.
func (n lockNames) take(lock store.Lock, connection int, wait string) string {
	name := n.name(lock.ID)
	get := func(name, wait string) string { return "GET_LOCK('" + name + "'," + wait + ")" }
	switch {
	case lock.Shared:
		var tries []string
		for i := 1; i < seatsTried; i++ {
			tries = append(tries, get(seat(name, connection+(i-1)*(seats/seatsTried+1)), "0"))
		}
		return "(" + strings.Join(tries, " OR ") + " OR " + get(seat(name, connection+seats-1), wait) + ")"
	case lock.ID < 0:
		all := []string{get(name, wait)}
		for i := range seats {
			all = append(all, get(seat(name, i), wait))
		}
		return "(" + strings.Join(all, " AND ") + ")"
	}
	return get(name, wait)
}

// allOrNone makes the settings and turns autocommit off, if every lock is free. Otherwise it fails by an overflow,
// and holds no lock, since the server then makes none of the settings. It does not take a table's exclusive lock.
func (n lockNames) allOrNone(settings string, locks []store.Lock, connection int) (s prepared.Statement, ok bool) {
	locks = prepared.Pad(locks)
	s.Args = slices.Grow(s.Args, len(locks))
	for _, lock := range locks {
		switch name := n.name(lock.ID); {
		case lock.Shared:
			s.Add(seat(name, connection))
		case lock.ID < 0:
			return s, false
		default:
			s.Add(name)
		}
	}
	s.Text = "SET " + settings + ", autocommit = IF(" + strings.Repeat("GET_LOCK(?, 0) AND ", len(s.Args)) + "TRUE, 0, CAST(RELEASE_ALL_LOCKS() + 1 + ~0 AS SIGNED))"
	return s, true
}

// lockTag marks a row whose second column has a 1 for each lock that was taken or is free.
const lockTag = "lock"

// waitSQL takes the locks in order, and gives a single 1 if it has them all. The caller limits its time.
func (n lockNames) waitSQL(locks []store.Lock, connection int) string {
	return "SELECT '" + lockTag + "', " + strings.Join(each(locks, func(l store.Lock) string { return n.take(l, connection, "1") }), " AND ") + " AS taken"
}

// trySQL takes the locks that are free.
func (n lockNames) trySQL(locks []store.Lock, connection int) string {
	return flagsSQL(each(locks, func(l store.Lock) string { return n.take(l, connection, "0") }))
}

func (n lockNames) probeSQL(ids []int64) string {
	return flagsSQL(each(ids, func(id int64) string { return "IS_FREE_LOCK('" + n.name(id) + "')" }))
}

// flagsSQL gives NULL if any test does.
func flagsSQL(tests []string) string {
	return "SELECT '" + lockTag + "', CONCAT(" + strings.Join(tests, ",") + ") AS flags;"
}

func isSet(flags string, i int) bool { return i < len(flags) && flags[i] == '1' }

// heldAmong takes flags with a 1 for each of the locks that is free. Missing flags count as held.
func heldAmong(locks []int64, free string) map[int64]bool {
	held := map[int64]bool{}
	for i, id := range locks {
		if !isSet(free, i) {
			held[id] = true
		}
	}
	return held
}

func each[T any](items []T, format func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = format(item)
	}
	return texts
}
