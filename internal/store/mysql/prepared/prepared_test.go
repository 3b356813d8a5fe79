package prepared

import (
	"context"
	"database/sql/driver"
	"errors"
	"strconv"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
)

type conn struct {
	driver.Conn
	refusal     error
	asked, open int
}

func (c *conn) Prepare(string) (driver.Stmt, error) {
	if c.asked++; c.refusal != nil {
		return nil, c.refusal
	}
	c.open++
	return stmt{conn: c}, nil
}

type stmt struct {
	driver.Stmt
	conn *conn
}

func (s stmt) Close() error {
	s.conn.open--
	return nil
}

func (s stmt) ExecContext(_ context.Context, args []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(len(args)), nil
}

func TestATextIsPreparedOnceAndFewStayOpen(t *testing.T) {
	var cache Cache
	c := &conn{}
	for i := range 6 * Most {
		s := Statement{Text: strconv.Itoa(i / 2)}
		s.Add(1)
		rows, err := cache.Exec(c, s)
		require.NoError(t, err)
		require.EqualValues(t, 1, rows)
	}
	require.Equal(t, 3*Most, c.asked)
	require.Equal(t, Most, c.open)
}

func TestOnlyAFullServerIsNotAskedForAWhile(t *testing.T) {
	var cache Cache
	c := &conn{refusal: errors.New("the table is locked")}
	_, err := cache.Exec(c, Statement{Text: "a"})
	require.Equal(t, c.refusal, err)
	c.refusal = nil
	_, err = cache.Exec(c, Statement{Text: "a"})
	require.NoError(t, err)

	c.refusal = &gomysql.MySQLError{Number: errTooMany}
	for range 2 {
		_, err = cache.Exec(c, Statement{Text: "b"})
		require.ErrorIs(t, err, ErrNoRoom)
	}
	_, err = cache.Exec(c, Statement{Text: "a"})
	require.NoError(t, err)
	require.Equal(t, 3, c.asked)

	c.refusal, cache.fullAt = nil, cache.fullAt.Add(-fullPause)
	_, err = cache.Exec(c, Statement{Text: "b"})
	require.NoError(t, err)
}

func TestPaddingLeavesTheCallersItemsAlone(t *testing.T) {
	items := []int{1, 2, 3}
	require.Equal(t, []int{1, 2, 2, 2, 2, 2, 2, 2}, Pad(items[:2]))
	require.Equal(t, []int{1, 2, 3}, items)
}

func TestOneTablesLocksAndUpdatesOfEverySizeFitInACache(t *testing.T) {
	sizes := map[int]bool{}
	for n := 1; n <= store.MaxLocks+1; n++ {
		sizes[len(Pad(make([]int, n)))] = true
	}
	require.LessOrEqual(t, 2*len(sizes), Most)
}
