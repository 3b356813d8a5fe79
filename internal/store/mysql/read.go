package mysql

import (
	"context"
	"database/sql"
	"strings"

	"lockstep/internal/store"
)

// snapshotSQL is for reads that need several statements. The session's own isolation gives each a new snapshot.
const snapshotSQL = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY;"

func (d *database) Read(ctx context.Context, probe []int64, rows []*store.Row) (map[int64]bool, error) {
	var free string
	err := d.Once(ctx, func(s *session) error {
		var q strings.Builder
		if len(probe) > 0 { // A statement of its own, so that the snapshot follows it.
			q.WriteString(d.locks.probeSQL(probe))
		}
		sets := groupRows(rows)
		several := len(sets) != 1 || !sets[0].view.Relation.IsTable // A function in a view runs statements too.
		if several {
			q.WriteString(snapshotSQL)
		}
		for i, set := range sets {
			q.WriteString(s.server.limitSelect(set, i, "", s.timeLeft()))
		}
		if several {
			q.WriteString("COMMIT;")
		}
		q.WriteString(s.writersSQL(d.locks, rows))
		var writers string
		err := s.query(q.String(), func(row []sql.NullString) {
			switch row[0].String {
			case lockTag:
				free = row[1].String
			case writersTag:
				writers = row[1].String
			default:
				sets.receive(row)
			}
		})
		if err != nil {
			return err
		}
		return s.awaitCommits(d.locks, writers, rows)
	})
	return heldAmong(probe, free), err
}

func (d *database) ReadSQL(row *store.Row) string {
	copied := *row
	return groupRows([]*store.Row{&copied})[0].selectSQL(0, "")
}
