package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lib/pq"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/sqlrows"
)

// The table's statistics say that it is empty, just when a large update has left it full of dead rows.
const byIndex = "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off;"

// incarnation names the table's file, its database and the server's run. Ids and snapshots compare only within one.
func (c changeTable) incarnation() string {
	return "concat(pg_relation_filepath(" + pq.QuoteLiteral(c.quoted()) + "), ' ', date_part('epoch', pg_postmaster_start_time()))"
}

func (c changeTable) Read(ctx context.Context, after int64, limit int) ([]store.Entry, error) {
	known := c.skips.load(time.Now())
	if known.quiet { // Planning the scan would double the cost of this poll.
		if seen, _, err := c.look(ctx, ""); err != nil || seen.incarnation == known.incarnation && seen.snapshot == known.emptyAt {
			return nil, err
		}
	}
	for {
		// The subselect hides the bound from the planner, which would walk the dead rows to find the index's ends.
		seen, entries, err := c.look(ctx, fmt.Sprintf(";%sSELECT %s FROM %s c WHERE id > (SELECT %d) ORDER BY c.id LIMIT %d",
			byIndex, sqlrows.EntryColumns, c.quoted(), max(known.floor, after), limit))
		if err != nil {
			return nil, err
		}
		if seen.fromStart = after == 0 && limit > 0; len(entries) > 0 {
			seen.first = entries[0].ID
		}
		if c.skips.noteRead(known, seen); seen.incarnation == known.incarnation || known.floor <= after {
			return entries, nil
		}
		known = skipState{} // The floor was another table's.
	}
}

// look takes a snapshot and then runs the scan, if any, which sees all that the snapshot does. The lock keeps the table the same for both.
func (c changeTable) look(ctx context.Context, scan string) (seen reading, entries []store.Entry, err error) {
	rows, err := c.poll(ctx, " READ ONLY", "LOCK "+c.quoted()+" IN ACCESS SHARE MODE; SELECT "+c.incarnation()+", txid_current_snapshot()::text"+scan)
	if err != nil {
		return reading{}, nil, err
	}
	entries, err = sqlrows.Entries(rows[1:], nil)
	return reading{incarnation: rows[0][0].String, snapshot: rows[0][1].String}, entries, err
}

// Remove does not wait for the disk: an entry that comes back is only applied again. It deletes nothing
// from a table that has replaced the one that was read, where the ids stand for other entries.
func (c changeTable) Remove(ctx context.Context, ids []int64) error {
	if len(ids) == 0 {
		return nil
	}
	read, same := c.skips.load(time.Now()).incarnation, "true"
	if read != "" {
		same = c.incarnation() + " = " + pq.QuoteLiteral(read)
	}
	rows, err := c.poll(ctx, "", fmt.Sprintf("%sSET LOCAL synchronous_commit = off; DELETE FROM %s WHERE id = ANY(%s) AND %[4]s; SELECT txid_current()::text WHERE %[4]s",
		byIndex, c.quoted(), arrayLiteral(numbers(ids...), "int8"), same))
	if err == nil && read != "" && len(rows) > 0 {
		c.skips.noteRemoval(read, removal{id: slices.Max(ids), xid: parseXID(rows[0][0].String)})
	}
	return err
}

// poll runs a transaction in one round trip, without the settings that rows' values need.
func (c changeTable) poll(ctx context.Context, mode, statements string) (rows [][]sql.NullString, err error) {
	err = c.db.Once(ctx, func(s *session) error {
		rows = nil
		return c.skips.noteError(s.query(open(ctx, mode)+statements+"; COMMIT", func(row []sql.NullString) { rows = append(rows, row) }))
	})
	return rows, c.skips.noteError(err)
}

// parseXID takes a transaction id, or a snapshot for its xmin.
func parseXID(text string) uint64 {
	first, _, _ := strings.Cut(text, ":")
	xid, _ := strconv.ParseUint(first, 10, 64) // Zero raises no floor.
	return xid
}
