// Package checkout lends a server's connections within a quota, and takes back only those whose state is known.
package checkout

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/quota"
)

// Loan is a connection out of the pool. database/sql never repeats a statement on it.
type Loan[ID comparable] struct {
	Conn     *sqlx.Conn
	Worker   ID // the server's process or thread
	Rollback func() error

	quota *quota.Quota[ID]
	write bool
}

func (l *Loan[ID]) loan() *Loan[ID] { return l }

// Release gives back a connection that has no open transaction.
func (l *Loan[ID]) Release() {
	_ = l.Conn.Close()
	l.quota.Release(l.write)
}

// Abort ends any open transaction. A connection in an unknown state does not go back to the pool,
// and the server may go on working for it.
func (l *Loan[ID]) Abort(cause error) {
	if (cause == nil || store.Answered(cause)) && l.Rollback() == nil {
		l.Release()
		return
	}
	elastic.Discard(l.Conn)
	l.quota.Abandon(l.Worker, l.write)
}

// Session is a driver's type that embeds a Loan.
type Session[ID comparable] interface{ loan() *Loan[ID] }

// Lender hands out sessions.
type Lender[S Session[ID], ID comparable] struct {
	Pool    *elastic.Pool
	Quota   *quota.Quota[ID]
	Connect func(context.Context) (S, error) // takes a connection from Pool
}

// Start takes a connection and runs first on it. A pooled connection may have died while idle,
// so first, which must not commit a write, is tried again on another.
func (l *Lender[S, ID]) Start(ctx context.Context, write bool, first func(S) error) error {
	deadline, _ := ctx.Deadline()
	for tries := l.Pool.Stats().Idle; ; tries-- {
		if err := l.Quota.Acquire(ctx, write); err != nil {
			return err
		}
		s, err := l.Connect(ctx)
		if err != nil {
			l.Quota.Release(write)
			return err
		}
		s.loan().quota, s.loan().write = l.Quota, write
		if err = first(s); err == nil {
			return nil
		}
		s.loan().Abort(err)
		if store.Answered(err) || tries <= 0 || time.Until(deadline) <= 0 {
			return err
		}
	}
}

// Once is Start for work that ends with use.
func (l *Lender[S, ID]) Once(ctx context.Context, use func(S) error) error {
	return l.Start(ctx, false, func(s S) error {
		err := use(s)
		if err == nil {
			s.loan().Release()
		}
		return err
	})
}

// Close ends the connections.
func (l *Lender[S, ID]) Close() error {
	l.Quota.Close()
	return l.Pool.Close()
}
