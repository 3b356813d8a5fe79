package plan

import (
	"database/sql"
	"slices"

	"lockstep/internal/schema"
)

// blindCrowd is the fewest rows for which the saved load outweighs a second try. Without a load, a row
// that another transaction has locked shows only by a timeout.
const blindCrowd = 6

// assume takes the rows that only blind writes touch to exist, so that they need no load. Their
// statement tests that, and after any failure all rows are loaded after all.
func (b *Batch) assume() {
	read := make(map[*row]bool, len(b.rows))
	for _, t := range b.tasks {
		blind := t.Blind && !t.apart && !slices.ContainsFunc(t.Keys, func(key schema.Key) bool { return key.Mapping().Create || key.Mapping().ReadThrough })
		for _, r := range t.rows {
			read[r] = read[r] || !blind
		}
	}
	unread := make([]*row, 0, len(read))
	for r, needed := range read {
		if !needed {
			unread = append(unread, r)
		}
	}
	if b.assumed = len(unread) >= blindCrowd && !b.options.MayBlock; b.assumed {
		for _, r := range unread {
			r.blind, r.loaded, r.Values = true, true, make([]sql.NullString, len(r.View.Columns))
		}
	}
}
