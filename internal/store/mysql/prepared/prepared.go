// Package prepared keeps the prepared statements of one connection. A batch's statements have hundreds
// of literals, and parsing them is a quarter of the server's work.
package prepared

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	gomysql "github.com/go-sql-driver/mysql"
)

const (
	// Most bounds a connection's statements, as max_prepared_stmt_count is shared with the app.
	Most = 32
	// fullPause is how long a server that is at that limit is not asked again.
	fullPause = time.Minute

	errTooMany = 1461
)

// ErrNoRoom means that the server takes no more prepared statements. Nothing has run.
var ErrNoRoom = errors.New("the server is at its max_prepared_stmt_count")

// Statement is a text with one argument for each ? in it.
type Statement struct {
	Text string
	Args []driver.NamedValue
}

// Add appends an argument.
func (s *Statement) Add(value driver.Value) {
	s.Args = append(s.Args, driver.NamedValue{Ordinal: len(s.Args) + 1, Value: value})
}

// Pad repeats the last of the items, so that batches of nearly the same size share a statement.
func Pad[T any](items []T) []T {
	step := 8
	if len(items) > 64 {
		step = 32
	}
	for items = slices.Clip(items); len(items)%step != 0; {
		items = append(items, items[len(items)-1])
	}
	return items
}

// Cache is ready to use as it is. Its statements end with the connection.
type Cache struct {
	byText map[string]driver.Stmt
	fullAt time.Time // when the server last had no room
}

// Exec runs a statement on the Cache's connection, and returns the number of rows that it found.
func (c *Cache) Exec(conn driver.Conn, s Statement) (rows int64, err error) {
	stmt := c.byText[s.Text]
	if stmt == nil {
		if stmt, err = c.prepare(conn, s.Text); err != nil {
			return 0, err
		}
	}
	result, err := stmt.(driver.StmtExecContext).ExecContext(context.Background(), s.Args)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (c *Cache) prepare(conn driver.Conn, text string) (driver.Stmt, error) {
	if time.Since(c.fullAt) < fullPause {
		return nil, ErrNoRoom
	}
	if c.byText == nil {
		c.byText = map[string]driver.Stmt{}
	}
	for other, stmt := range c.byText {
		if len(c.byText) < Most {
			break
		}
		delete(c.byText, other)
		if err := stmt.Close(); err != nil {
			return nil, err
		}
	}
	stmt, err := conn.Prepare(text)
	if errors.Is(err, &gomysql.MySQLError{Number: errTooMany}) {
		c.fullAt = time.Now()
		return nil, ErrNoRoom
	}
	if err == nil {
		c.byText[text] = stmt
	}
	return stmt, err
}
