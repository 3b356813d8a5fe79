// Package prepared keeps the prepared statements of one connection. A batch's statements have hundreds
// of literals, and parsing them is a quarter of the server's work.
package prepared

import (
	"context"
	"database/sql/driver"
	"errors"

	gomysql "github.com/go-sql-driver/mysql"
)

const (
	// Most bounds a connection's statements, as max_prepared_stmt_count is shared with the app.
	Most = 32
	// step lets batches of nearly the same size share a statement.
	step = 8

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

// Pad repeats the last of the items, until there are as many as a statement should have room for.
func Pad[T any](items []T) []T {
	for items = items[:len(items):len(items)]; len(items)%step != 0; {
		items = append(items, items[len(items)-1])
	}
	return items
}

// Cache is ready to use as it is. Its statements end with the connection.
type Cache struct {
	byText map[string]driver.Stmt
	noRoom bool // so that it does not ask again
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
	if c.noRoom {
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
	if c.noRoom = errors.Is(err, &gomysql.MySQLError{Number: errTooMany}); c.noRoom {
		return nil, ErrNoRoom
	}
	if err == nil {
		c.byText[text] = stmt
	}
	return stmt, err
}
