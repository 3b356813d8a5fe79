package postgres

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/checkout"
)

// database makes its settings for one transaction at a time, so that a pooler may stand before the server.
type database struct {
	checkout.Lender[*session, process]
	witness *witness

	versions, triggers cachedQuery
}

// Prepare has nothing to change: all settings are made for one transaction.
func (p *database) Prepare(context.Context) (string, error) { return "", nil }

func (p *database) Identity(ctx context.Context) (identity string, err error) {
	err = p.Once(ctx, func(s *session) error {
		return p.witness.ask(func(query string) error {
			return s.query(query, func(row []sql.NullString) { identity = row[0].String })
		})
	})
	if err == nil && identity == "" {
		err = store.ErrStandby
	}
	return identity, err
}

func (p *database) Read(ctx context.Context, probe []int64, rows []*store.Row) (map[int64]bool, error) {
	var held map[int64]bool
	err := p.Once(ctx, func(s *session) error {
		held = map[int64]bool{}
		sets := groupRows(rows)
		var q strings.Builder
		if slices.ContainsFunc(sets, (*rowSet).needsFormats) {
			q.WriteString(begin(ctx) + "SET TRANSACTION READ ONLY;")
		} else { // The settings would cost the server as much as ten more rows.
			q.WriteString(open(ctx, " READ ONLY"))
		}
		for chunk := range slices.Chunk(probe, store.MaxLocks) {
			// Rolling back frees the locks at once, so a slow read holds up no writer.
			q.WriteString("SAVEPOINT probe;" + s.prepared.sql("probe locks", probeLocks(chunk)) + "ROLLBACK TO probe;")
		}
		// One statement is one snapshot, and a new statement takes it after the probe.
		q.WriteString(sets.snapshot(s.prepared) + "COMMIT")
		return s.query(q.String(), func(row []sql.NullString) {
			if !collectLock(held, row) {
				sets.receive(row)
			}
		})
	})
	return held, err
}

func (p *database) Begin(ctx context.Context, locks []store.Lock, rows []*store.Row, mayBlock bool) (store.Tx, error) {
	tx, err := p.begin(ctx, takeLocks(locks), rows, mayBlock)
	if errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrSlow) {
		// Find out which locks are taken, so that the jobs on other rows can go on.
		tx, err = p.begin(ctx, tryLocks(locks), rows, mayBlock)
	}
	if err != nil {
		return nil, err
	}
	if err := tx.findBlocked(rows); err != nil {
		tx.Close()
		return nil, err
	}
	return tx, nil
}

func (p *database) begin(ctx context.Context, locking statement, rows []*store.Row, mayBlock bool) (*transaction, error) {
	tx := &transaction{mayBlock: mayBlock, missed: map[int64]bool{}}
	err := p.Start(ctx, true, func(s *session) error {
		tx.session = s
		clear(tx.missed)
		sets := groupRows(rows)
		// The savepoint follows the locks, so that Undo never frees them.
		q := beginWrites(ctx, s.prepared, mayBlock) + s.prepared.sql("take locks", locking) + "SAVEPOINT s0;" + sets.selects(s.prepared, tx.rowLock())
		return s.query(q, func(row []sql.NullString) {
			if row[0].String == processTag {
				s.Worker = process{row[1].String, row[2].String}
			} else if !collectLock(tx.missed, row) {
				sets.receive(row)
			}
		})
	})
	return tx, err
}
