package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"lockstep/internal/rawsocket"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/checkout"
	"lockstep/internal/store/internal/sqlrows"
)

// connector opens connections whose socket is within reach: in lib/pq a context does not bound a stalled one.
type connector struct {
	config  pq.Config
	dialer  net.Dialer
	witness *witness
	seen    func(identity string)
	latest  *atomic.Pointer[string] // what the newest connection found
}

type pqConn interface {
	driver.Conn
	driver.QueryerContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type socketConn struct {
	pqConn
	socket   net.Conn
	process  process
	prepared *prepared
	current  func() bool
}

// ResetSession retires a connection that still leads to a former primary.
func (c *socketConn) ResetSession(ctx context.Context) error {
	if !c.current() {
		return driver.ErrBadConn
	}
	return c.pqConn.ResetSession(ctx)
}

func (c connector) Driver() driver.Driver { return pq.Driver{} }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := pq.NewConnectorConfig(c.config)
	if err != nil {
		return nil, err
	}
	dialer := &deadlineDialer{dialer: c.dialer}
	if dialer.dialer.Deadline, _ = ctx.Deadline(); dialer.dialer.Deadline.IsZero() {
		dialer.dialer.Deadline = time.Now().Add(5 * time.Second) // database/sql also connects in the background
	}
	inner.Dialer(dialer)
	opened, err := inner.Connect(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	conn := &socketConn{pqConn: opened.(pqConn), socket: dialer.socket}
	var identity string
	err = c.witness.ask(func(query string) (err error) {
		identity, err = conn.identify(query)
		return classify(err)
	})
	if err == nil {
		conn.prepared = newPrepared(opened, conn.process.pid)
		conn.current = func() bool { return *c.latest.Load() == identity }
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

// identify notes the connection's process, and returns the database's identity.
func (c *socketConn) identify(query string) (string, error) {
	rows, err := c.QueryContext(context.Background(), query+", "+processColumns, nil)
	if err != nil {
		return "", err
	}
	value := make([]driver.Value, 3)
	err = rows.Next(value)
	identity, _ := value[0].(string)
	c.process.pid, _ = value[1].(string)
	c.process.aliveAt, _ = value[2].(string)
	return identity, errors.Join(err, rows.Close())
}

// Close renews the deadline, which may be long past, so that the server hears the goodbye.
func (c *socketConn) Close() error {
	_ = c.socket.SetDeadline(time.Now().Add(store.LockWait))
	return c.pqConn.Close()
}

type deadlineDialer struct {
	dialer net.Dialer
	socket net.Conn
}

func (d *deadlineDialer) Dial(network, address string) (net.Conn, error) {
	socket, err := d.dialer.Dial(network, address)
	if err != nil {
		return nil, err
	}
	d.socket = socket
	return rawsocket.Wrap(socket), socket.SetDeadline(d.dialer.Deadline)
}

func (d *deadlineDialer) DialTimeout(network, address string, _ time.Duration) (net.Conn, error) {
	return d.Dial(network, address)
}

// session is a connection out of the pool. Its socket's deadline bounds every statement.
type session struct {
	checkout.Loan[process]
	socket   net.Conn
	prepared *prepared
}

// connect takes a connection outside the quota.
func (p *database) connect(ctx context.Context) (*session, error) {
	conn, err := p.Pool.Take(ctx)
	if err != nil {
		return nil, classify(err)
	}
	s := &session{}
	s.Conn, s.Rollback = conn, func() error { return s.exec("ROLLBACK") }
	deadline, _ := ctx.Deadline()
	_ = conn.Raw(func(raw any) error {
		c := raw.(*socketConn)
		s.socket, s.Worker, s.prepared = c.socket, c.process, c.prepared
		return s.socket.SetDeadline(deadline) // It fails only on a closed socket, as the first statement will.
	})
	return s, nil
}

// collect returns all the rows of statements that end the transaction which it opens. They may run twice.
func (p *database) collect(ctx context.Context, statements string) (rows [][]sql.NullString, err error) {
	err = p.Once(ctx, func(s *session) error {
		rows = nil
		return s.query(begin(ctx)+statements, func(row []sql.NullString) { rows = append(rows, row) })
	})
	return rows, err
}

func (s *session) exec(statements string) error {
	_, err := s.Conn.ExecContext(context.Background(), statements)
	return classify(err)
}

// query runs several statements in one round trip, and passes on the rows of all of them.
func (s *session) query(statements string, receive func(row []sql.NullString)) error {
	defer s.prepared.endTrip()
	return classify(sqlrows.Query(s.Conn, statements, func(row []sql.NullString) {
		if !s.prepared.confirm(row) {
			receive(row)
		}
	}))
}

func classify(err error) error {
	var failure *pq.Error
	if !errors.As(err, &failure) {
		if errors.Is(err, driver.ErrBadConn) {
			return errors.New("the connection was lost")
		}
		return err
	}
	switch failure.Code {
	case pqerror.LockNotAvailable, pqerror.TRDeadlockDetected, pqerror.TRSerializationFailure:
		return store.ErrBusy
	case pqerror.QueryCanceled:
		return store.ErrSlow
	}
	switch failure.Code.Class() {
	case "08", "25", "26", "3B", "53", "57", "58", "XX": // the connection, the transaction or the server is in trouble
	default:
		if !failure.Fatal() {
			return store.Refusal(failure.Message)
		}
	}
	return fmt.Errorf("%s (SQLSTATE %s)", failure.Message, failure.Code)
}
