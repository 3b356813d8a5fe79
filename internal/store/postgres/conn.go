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

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"lockstep/internal/rawsocket"
	"lockstep/internal/store"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/quota"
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

// session is a connection out of the pool. Its socket's deadline bounds every statement, and
// database/sql never repeats a statement on it.
type session struct {
	conn     *sqlx.Conn
	socket   net.Conn
	process  process
	prepared *prepared
	quota    *quota.Quota[process]
	write    bool
}

// connect takes a connection outside the quota.
func (p *database) connect(ctx context.Context) (*session, error) {
	conn, err := p.pool.Take(ctx)
	if err != nil {
		return nil, classify(err)
	}
	s := &session{conn: conn}
	deadline, _ := ctx.Deadline()
	_ = conn.Raw(func(raw any) error {
		c := raw.(*socketConn)
		s.socket, s.process, s.prepared = c.socket, c.process, c.prepared
		return s.socket.SetDeadline(deadline) // It fails only on a closed socket, as the first statement will.
	})
	return s, nil
}

// start takes a connection and runs first on it. A pooled connection may have died while idle,
// so first, which must not commit a write, is tried again on another.
func (p *database) start(ctx context.Context, write bool, first func(*session) error) (*session, error) {
	deadline, _ := ctx.Deadline()
	for tries := p.pool.Stats().Idle; ; tries-- {
		if err := p.quota.Acquire(ctx, write); err != nil {
			return nil, err
		}
		s, err := p.connect(ctx)
		if err != nil {
			p.quota.Release(write)
			return nil, err
		}
		s.quota, s.write = p.quota, write
		if err = first(s); err == nil {
			return s, nil
		}
		s.abort(err)
		if store.Answered(err) || tries <= 0 || time.Until(deadline) <= 0 {
			return nil, err
		}
	}
}

// once runs use on a connection and gives that back.
func (p *database) once(ctx context.Context, use func(*session) error) error {
	s, err := p.start(ctx, false, use)
	if err == nil {
		s.release()
	}
	return err
}

// collect returns all the rows of statements that end the transaction which it opens. They may run twice.
func (p *database) collect(ctx context.Context, statements string) (rows [][]sql.NullString, err error) {
	err = p.once(ctx, func(s *session) error {
		rows = nil
		return s.query(begin(ctx)+statements, func(row []sql.NullString) { rows = append(rows, row) })
	})
	return rows, err
}

func (s *session) release() {
	_ = s.conn.Close()
	s.quota.Release(s.write)
}

// abort ends any open transaction. A connection in an unknown state does not go back to the pool,
// and the server may go on working for it.
func (s *session) abort(cause error) {
	if (cause == nil || store.Answered(cause)) && s.exec("ROLLBACK") == nil {
		s.release()
		return
	}
	elastic.Discard(s.conn)
	s.quota.Abandon(s.process, s.write)
}

func (s *session) exec(statements string) error {
	_, err := s.conn.ExecContext(context.Background(), statements)
	return classify(err)
}

// query runs several statements in one round trip, and passes on the rows of all of them.
func (s *session) query(statements string, receive func(row []sql.NullString)) error {
	defer s.prepared.endTrip()
	return classify(sqlrows.Query(s.conn, statements, func(row []sql.NullString) {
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
