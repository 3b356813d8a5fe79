package mysql

import (
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"lockstep/internal/store"
)

// The server's error numbers.
var (
	// A lock's timeout, a deadlock, NOWAIT, a deadlock of named locks, and DDL that has just changed a table or an index.
	busyErrors = []uint16{1205, 1213, 3572, 3058, 1412, 1684, 1176}
	slowErrors = []uint16{1969, 3024}
	// The limits of the server, of any user and of this user.
	fullErrors = []uint16{1040, 1203, 1226}
	// The disk, the memory, the binary log, a read-only server, a lost savepoint, a killed statement or connection, a commit.
	troubleErrors = []uint16{1021, 1026, 1030, 1037, 1038, 1041, 1114, 1197, 1206, 1598, 1290, 1792, 1836, 1317, 1927, 3169, 4031, 1180, 1181, 3100, 3101}
)

const (
	errSyntax     = 1064
	errNeedsRight = 1227
	errNeedsSuper = 1419 // to create a trigger under binary logging
)

func numberOf(err error) uint16 {
	if failure, ok := errors.AsType[*gomysql.MySQLError](err); ok {
		return failure.Number
	}
	return 0
}

func isFull(err error) bool { return slices.Contains(fullErrors, numberOf(err)) }

func refused(err error) bool { return errors.As(err, new(store.Refusal)) }

func classify(err error) error {
	failure, ok := errors.AsType[*gomysql.MySQLError](err)
	switch {
	case !ok:
	case slices.Contains(busyErrors, failure.Number):
		return store.ErrBusy
	case slices.Contains(slowErrors, failure.Number):
		return store.ErrSlow
	case failure.Number == errNeedsSuper:
		return store.Refusal("with the binary log on, only a role with SUPER may create or drop triggers; " +
			"set log_bin_trust_function_creators = 1, or give the output of `lockstep triggers print` to a DBA")
	case failure.Number == errNeedsRight && strings.Contains(failure.Message, "PROCESS"):
		return store.Refusal("the role needs the PROCESS right, to notice TRUNCATE and to find cascading foreign keys; run GRANT PROCESS ON *.* TO the role")
	case failure.Number == errSyntax && strings.Contains(failure.Message, "has an error in its body"):
		return fmt.Errorf("the server could not load a trigger, which FLUSH TABLES may mend: %s", failure.Message)
	case !slices.Contains(troubleErrors, failure.Number) && !isFull(err) && string(failure.SQLState[:2]) != "08":
		return store.Refusal(failure.Message)
	}
	return connectionError(err)
}

// connectionError words a failure that is no fault of a statement.
func connectionError(err error) error {
	if errors.Is(err, driver.ErrBadConn) || errors.Is(err, gomysql.ErrInvalidConn) {
		return errors.New("the connection was lost, or the server did not answer in time")
	}
	if failure, ok := errors.AsType[*gomysql.MySQLError](err); ok {
		return fmt.Errorf("%s (error %d)", failure.Message, failure.Number)
	}
	return err
}

func (d *database) ConnectionFix(err error) string {
	has := func(numbers ...uint16) bool {
		return slices.ContainsFunc(numbers, func(n uint16) bool { return strings.Contains(err.Error(), fmt.Sprintf("(error %d)", n)) })
	}
	switch {
	case errors.Is(err, gomysql.ErrNoTLS):
		return "turn on TLS in the server, or set ssl-mode=DISABLED in the database's URL"
	case has(3159):
		return "the server demands TLS; set ssl-mode=VERIFY_IDENTITY in the database's URL"
	case strings.Contains(err.Error(), "x509:"):
		return "set ssl-ca in the database's URL to the file of the authority that signed the server's certificate, and check the host's name"
	case has(1045, 1130, 1698):
		return "check the user and password in the database's URL, and the hosts that the user may connect from"
	case has(1044, 1049):
		return "check the database's name in its URL, and the role's rights on it"
	case has(fullErrors...):
		return "raise max_connections or the role's MAX_USER_CONNECTIONS, or lower database.pool in the other proxies"
	case errors.As(err, new(net.Error)):
		return "check database.url, and that the server is running"
	}
	return "check database.url"
}
