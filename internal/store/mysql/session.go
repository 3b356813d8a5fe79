package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/checkout"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/internal/sqlrows"
	"lockstep/internal/store/mysql/prepared"
)

// sessions hands out connections.
type sessions struct {
	checkout.Lender[*session, thread]
}

// thread is a connection as the server knows it.
type thread struct {
	run string
	id  int
	// mayKill marks a transaction whose COMMIT has not been sent. Killing a commit could make it visible before a replica has it.
	mayKill bool
}

// session is a connection out of the pool. Its socket's deadline bounds every statement.
type session struct {
	*connection
	checkout.Loan[thread]
	deadline time.Time
}

// resetSQL follows the end of a transaction. Named locks outlive that, and the fence needs them to: see named.pml.
// The variable only saves the release a statement of its own.
var resetSQL = fmt.Sprintf("SET @lockstep_released = RELEASE_ALL_LOCKS(), autocommit = 1, wait_timeout = %d", idleSeconds)

// connect takes a connection outside the quota.
func (p *sessions) connect(ctx context.Context) (*session, error) {
	conn, err := p.Pool.Take(ctx)
	if err != nil {
		return nil, connectionError(err)
	}
	s := &session{}
	s.Conn, s.Rollback = conn, func() error { return s.exec("ROLLBACK;" + resetSQL) }
	s.deadline, _ = ctx.Deadline()
	_ = conn.Raw(func(raw any) error {
		s.connection = raw.(*connection)
		s.Worker = thread{run: s.server.run, id: s.id}
		return s.socket.SetDeadline(s.deadline) // It fails only on a closed socket, as the first statement will.
	})
	return s, nil
}

// collect returns the rows of a statement, which may run twice.
func (p *sessions) collect(ctx context.Context, statement string) ([][]sql.NullString, error) {
	return p.collectOf(ctx, nil, "", statement)
}

// collectOf is collect for a statement that reads an app's relation, under a condition or "".
func (p *sessions) collectOf(ctx context.Context, relation *store.Relation, where, statement string) (rows [][]sql.NullString, err error) {
	err = p.Once(ctx, func(s *session) (err error) {
		rows, err = s.collect(s.server.openFirst(relation, where) + s.server.limit(statement, s.timeLeft()))
		return err
	})
	return rows, err
}

// ask is collect, with "" for NULL.
func (p *sessions) ask(ctx context.Context, statement string) ([][]string, error) {
	return sqlrows.Texts(p.collect(ctx, statement))
}

// stillBusy returns the threads that have not finished their work. It stops those of transactions, as a
// slow trigger would keep its whole batch's locks. limits.go says why a thread that is opening a table is left alone.
func (p *sessions) stillBusy(ctx context.Context, threads []thread) (busy []thread, err error) {
	s, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := sqlrows.Texts(s.collect("SELECT id, state FROM information_schema.processlist WHERE command <> 'Sleep'"))
	for _, t := range threads {
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == strconv.Itoa(t.id) })
		if i < 0 || t.run != s.server.run {
			continue
		}
		busy = append(busy, t)
		if t.mayKill && err == nil && !strings.HasPrefix(rows[i][1], "Opening table") {
			if err = s.exec("KILL QUERY " + rows[i][0]); refused(err) { // It has just ended.
				err = nil
			}
		}
	}
	if err != nil {
		elastic.Discard(s.Conn)
		return nil, err
	}
	return busy, s.Conn.Close()
}

// timeLeft has the server give up just before the socket does, so that no statement outlives its connection.
func (s *session) timeLeft() time.Duration {
	if s.deadline.IsZero() {
		return store.Timeout
	}
	left := time.Until(s.deadline)
	return left - left/20
}

func (s *session) exec(statements string) error {
	return s.query(statements, func([]sql.NullString) {})
}

func (s *session) collect(statements string) (rows [][]sql.NullString, err error) {
	err = s.query(statements, func(row []sql.NullString) { rows = append(rows, row) })
	return rows, err
}

// admit refuses a message for which the server would drop the connection.
func (s *session) admit(size int) error {
	if room := s.server.maxMessage - 1024; size > room {
		return store.Refusal(fmt.Sprintf("the statement has %d bytes, and the server's max_allowed_packet leaves room for %d", size, room))
	}
	return nil
}

// query runs several statements in one round trip, and passes on the rows of all of them. The server stops at the first error.
func (s *session) query(statements string, receive func(row []sql.NullString)) error {
	if err := s.admit(len(statements)); err != nil {
		return err
	}
	return classify(sqlrows.Query(s.Conn, strings.TrimRight(statements, "; \n"), receive))
}

// execPrepared returns the number of rows found.
func (s *session) execPrepared(statement prepared.Statement) (rows int64, err error) {
	rows, err = s.statements.Exec(s.driverConn, statement)
	return rows, classify(err)
}
