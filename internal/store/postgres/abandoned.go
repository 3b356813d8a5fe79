package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"lockstep/internal/store/internal/elastic"
)

// process names a server process: its pid, and a moment of its life, which tells it from a later one with that pid.
type process struct{ pid, aliveAt string }

const (
	processTag     = "process"
	processColumns = "pg_backend_pid()::text, extract(epoch FROM statement_timestamp())::text"
)

// An idle process is either leaving, or cut off from the proxy and may never learn of it.
const busySQL = `SELECT p.pid, alive_at FROM unnest(%s, %s) p(pid, alive_at) JOIN pg_stat_activity a ON a.pid = p.pid::int
	WHERE state <> 'idle' AND datname = current_database() AND a.pid <> pg_backend_pid()
		AND extract(epoch FROM backend_start) <= alive_at::numeric`

// stillBusy returns the processes that have not finished their work. It cancels none: a commit that
// stopped waiting for its standby would become visible, and be cached, without having been replicated.
func (p *database) stillBusy(ctx context.Context, processes []process) (busy []process, err error) {
	var pids, moments []sql.NullString
	for _, one := range processes {
		pids = append(pids, sql.NullString{String: one.pid, Valid: true})
		moments = append(moments, sql.NullString{String: one.aliveAt, Valid: true})
	}
	s, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	query := open(ctx, " READ ONLY") + fmt.Sprintf(busySQL, arrayLiteral(pids, "text"), arrayLiteral(moments, "text")) + "; COMMIT"
	err = s.query(query, func(row []sql.NullString) { busy = append(busy, process{row[0].String, row[1].String}) })
	if err != nil {
		elastic.Discard(s.Conn)
		return nil, err
	}
	return busy, s.Conn.Close()
}
