package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"lockstep/internal/rawsocket"
	"lockstep/internal/store"
	"lockstep/internal/store/mysql/prepared"
)

// idleSeconds is how long the server keeps a connection that holds no locks.
const idleSeconds = 120

// settingsSQL overrides every default of the server that could cut a value short, hide a row or prolong a lock.
// The time zone stays, as the app's own triggers and defaults expect it.
var settingsSQL = fmt.Sprintf(`SET NAMES utf8mb4; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET SESSION sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',
	autocommit = 1, completion_type = 'NO_CHAIN', foreign_key_checks = 1, unique_checks = 1, sql_auto_is_null = 0, sql_safe_updates = 0,
	sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_quote_show_create = 1,
	innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, net_read_timeout = 3, net_write_timeout = 3, wait_timeout = %d
	/*M! , query_cache_type = OFF, max_error_count = 1024 */;`, idleSeconds)

// connector opens connections whose socket is within reach, as a deadline there costs less than a context.
type connector struct {
	config *gomysql.Config
	seen   func(identity string)
	latest *atomic.Pointer[string] // what the newest connection found
}

type driverConn interface {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type connection struct {
	driverConn
	socket net.Conn
	server server
	id     int // CONNECTION_ID()
	latest *atomic.Pointer[string]

	statements prepared.Cache
	fencing    string // the statement that last set fencedVariable, if that is known
}

func (c connector) Driver() driver.Driver { return gomysql.MySQLDriver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded { // database/sql also connects in the background
		deadline = time.Now().Add(5 * time.Second)
	}
	conn := &connection{latest: c.latest}
	config := c.config.Clone()
	config.DialFunc = func(ctx context.Context, network, address string) (socket net.Conn, err error) {
		if conn.socket, err = (&net.Dialer{Deadline: deadline}).DialContext(ctx, network, address); err != nil {
			return nil, err
		}
		return rawsocket.Wrap(conn.socket), conn.socket.SetDeadline(deadline)
	}
	inner, err := gomysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	opened, err := inner.Connect(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	conn.driverConn = opened.(driverConn)
	if err = conn.greet(); err == nil {
		identity := conn.server.identity
		c.latest.Store(&identity)
		if c.seen(identity); identity == "" {
			err = store.ErrStandby
		}
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// greet makes the settings, and learns which server this is.
func (c *connection) greet() error {
	facts, err := c.firstRow(settingsSQL + "SELECT VERSION(), CONNECTION_ID(), @@max_allowed_packet, CONCAT_WS('/', @@hostname, @@port, @@server_id, DATABASE()), " +
		stateColumns + ", @@log_bin AND @@sql_log_bin")
	if err != nil {
		return err
	}
	c.id, _ = strconv.Atoi(facts[1])
	c.server.maria = strings.Contains(facts[0], "MariaDB")
	c.server.maxMessage, _ = strconv.Atoi(facts[2])
	if facts[6] == "1" {
		if c.server.binaryLog, err = c.logsAll(); err != nil {
			return err
		}
	}
	if err := c.checkTopology(); err != nil {
		return err
	}
	started, err := c.startTime()
	c.server.run = facts[3] + "/" + strconv.Itoa(started)
	c.server.identity = c.server.identify(facts[4], facts[5])
	return err
}

// errManyPrimaries is for every connection, as the probe would see one node's locks only.
var errManyPrimaries = errors.New("the server is one of several primaries (Galera, or Group Replication in multi-primary mode), " +
	"which do not share named locks; use one primary with replicas")

func (c *connection) checkTopology() error {
	found, err := c.firstRow("SHOW GLOBAL VARIABLES WHERE Variable_name = 'wsrep_on' AND Value = 'ON' OR Variable_name = 'group_replication_single_primary_mode' AND Value = 'OFF'")
	if found != nil {
		return errManyPrimaries
	}
	return err
}

// startTime is the second in which the server started. The clock must not tick while it asks.
func (c *connection) startTime() (int, error) {
	for range 5 {
		var numbers [3]int
		for i, query := range []string{"SELECT '', UNIX_TIMESTAMP()", "SHOW GLOBAL STATUS LIKE 'Uptime'", "SELECT '', UNIX_TIMESTAMP()"} {
			row, err := c.firstRow(query)
			if len(row) != 2 {
				return 0, errors.Join(errors.New("the server did not give its uptime"), err)
			}
			numbers[i], _ = strconv.Atoi(row[1])
		}
		if numbers[0] == numbers[2] {
			return numbers[0] - numbers[1], nil
		}
	}
	return 0, store.ErrSlow
}

// firstRow is nil for a query with no rows.
func (c *connection) firstRow(query string) (texts []string, err error) {
	rows, err := c.QueryContext(context.Background(), query, nil)
	if err != nil {
		return nil, err
	}
	values := make([]driver.Value, len(rows.Columns()))
	if err := rows.Next(values); errors.Is(err, io.EOF) {
		return nil, rows.Close()
	} else if err != nil {
		return nil, errors.Join(err, rows.Close())
	}
	for _, value := range values {
		if bytes, ok := value.([]byte); ok {
			value = string(bytes)
		}
		texts = append(texts, fmt.Sprint(value))
	}
	return texts, rows.Close()
}

// ResetSession retires a connection that still leads to a former primary.
func (c *connection) ResetSession(ctx context.Context) error {
	if *c.latest.Load() != c.server.identity {
		return driver.ErrBadConn
	}
	return c.driverConn.ResetSession(ctx)
}

// Close renews the deadline, which may be long past, so that the server hears the goodbye.
func (c *connection) Close() error {
	_ = c.socket.SetDeadline(time.Now().Add(store.LockWait))
	return c.driverConn.Close()
}
