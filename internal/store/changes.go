package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Changes is the table in which triggers record the rows that were changed around the proxy.
// An entry has an id, the Target of its Watch, and a JSON array of the row's ids, or NULL for all rows.
type Changes interface {
	// Triggers reports whether the table exists, and which watches lack working triggers.
	Triggers(ctx context.Context, watches []Watch) (exists bool, missing []Watch, err error)
	// Installed returns the Trigger of each watch that was installed and not removed, whether or not it still works.
	Installed(ctx context.Context) ([]string, error)
	// Read returns the first entries after the given id.
	Read(ctx context.Context, after int64, limit int) ([]Entry, error)
	// Pending returns the entries for all rows, and those whose first id is one of these. It may return more, as it
	// disregards the IDPadding that a trigger's spelling of an id may have.
	Pending(ctx context.Context, firstIDs []string) ([]Entry, error)
	// Remove deletes exactly these entries. They commit out of order, so a range would lose some.
	Remove(ctx context.Context, ids []int64) error
	// InstallSQL returns statements that create what is missing. They belong in one transaction.
	InstallSQL(ctx context.Context, watches []Watch) (string, error)
	// RemoveTriggerSQL returns statements that drop the triggers of one name from Installed, and names
	// the table that they are on. That is "" if the table is gone. There are no statements for a name
	// that belongs to a change table of the same name in another schema.
	RemoveTriggerSQL(ctx context.Context, trigger string) (table, statements string, err error)
	// RemoveSQL returns statements that drop the table and every trigger that writes to it.
	RemoveSQL(ctx context.Context) (string, error)
}

// Watch is a table whose changes are recorded by the values of some columns, in the order of
// their names. With no columns, any change stands for all rows.
type Watch struct {
	Relation *Relation
	Columns  []Column
}

// Target names the Watch in entries. It is a stored format, however a database quotes its names.
func (w Watch) Target() string {
	names := columnNames(w.Columns)
	for i, name := range names {
		names[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	return w.Relation.Name + "(" + strings.Join(names, ", ") + ")"
}

// Trigger names the Watch's triggers, which differ for each change table.
func (w Watch) Trigger(changeTable string) string {
	return TriggerPrefix(changeTable) + fmt.Sprintf("%016x", xxhash.Sum64String(w.Target()))
}

// TriggerPrefix begins the name of every trigger that writes to a change table.
func TriggerPrefix(changeTable string) string {
	return fmt.Sprintf("lockstep_%08x_", uint32(xxhash.Sum64String(changeTable)))
}

// Entry is one recorded change.
type Entry struct {
	ID     int64
	Target string
	IDs    []string // nil for all rows; empty for a row with a NULL id, which no key names
}

// IDPadding is the characters that may follow an id's canonical spelling, as in 1.50 or a char(n).
const IDPadding = "0. "
