package checkout

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/quota"
)

type server struct{ driver.Connector }

type conn struct{ driver.Conn }

func (conn) Close() error { return nil }

func (server) Connect(context.Context) (driver.Conn, error) { return conn{}, nil }

func TestOnlyAConnectionInAKnownStateIsLentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		use, rollback          error
		tries, rollbacks, idle int
	}{
		"success":           {tries: 1, idle: 1},
		"a refusal":         {use: store.Refusal("no"), tries: 1, rollbacks: 1, idle: 1},
		"a failed rollback": {use: store.ErrBusy, rollback: io.EOF, tries: 1, rollbacks: 1},
		"a dead connection": {use: io.EOF, tries: 2},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		tries, rollbacks := 0, 0
		l := &Lender[*Loan[int], int]{
			Pool:  elastic.New(sqlx.NewDb(sql.OpenDB(server{}), ""), 1, func(error) bool { return false }),
			Quota: quota.New(1, func(context.Context, []int) ([]int, error) { return nil, nil }),
		}
		l.Connect = func(ctx context.Context) (*Loan[int], error) {
			conn, err := l.Pool.Take(ctx)
			return &Loan[int]{Conn: conn, Rollback: func() error { rollbacks++; return c.rollback }}, err
		}
		require.NoError(t, l.Once(ctx, func(*Loan[int]) error { return nil }))
		require.Equal(t, c.use, l.Once(ctx, func(*Loan[int]) error { tries++; return c.use }), name)
		require.Equal(t, []int{c.tries, c.rollbacks, c.idle}, []int{tries, rollbacks, l.Pool.Stats().Idle}, name)
		require.NoError(t, l.Once(ctx, func(*Loan[int]) error { return nil }), "%s: the quota has room again", name)
		require.NoError(t, l.Close())
		cancel()
	}
}
