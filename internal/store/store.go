// Package store is the SQL side of the fence: locks, reads and writes of rows. Each database is a package
// below it, which connect chooses and storetest holds to these interfaces.
// Values are text throughout. Every call is bounded by its context's deadline.
package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"lockstep/internal/mapping"
)

const (
	// MaxLocks bounds the row locks of one transaction, as all users of a server share its lock table.
	MaxLocks = 256
	// Timeout bounds a call that no client's deadline does.
	Timeout = 3 * time.Second
	// LockWait bounds the wait for a lock. It ends long before a server looks for deadlocks, so an app's transaction is never the victim.
	LockWait = 30 * time.Millisecond
)

var (
	// ErrBusy means that a lock was not granted in time.
	ErrBusy = errors.New("a lock is held by another transaction")
	// ErrSlow means that the server cancelled a statement that took too long.
	ErrSlow = errors.New("the statement timed out")
	// ErrStandby means that the server is a replica, where the probe would see no locks.
	ErrStandby = errors.New("the database is a standby; point database.url at the primary")
	// ErrNotPlain means that a Change took its relation for Plain, which it no longer is.
	ErrNotPlain = errors.New("the table has a new trigger, rule or child")
	// ErrRolledBack is from Undo: the constraint that refused a write also ended the transaction.
	ErrRolledBack = errors.New("a constraint rolled the transaction back")
)

// Refusal is the database saying no to a statement, while it goes on working.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Driver is one kind of database. None of its methods connects.
type Driver interface {
	// Open connects lazily to the database at url, with at most pool connections. A driver for a server calls
	// seen with the Identity that each new connection finds, or with "" for a standby, before using that connection.
	Open(url string, pool int, seen func(identity string)) (DB, error)
	// SharesLocks reports whether a probe sees the locks of other processes.
	SharesLocks() bool
	// Claim admits a proxy to the database at url, until release. Without shared locks it admits only one.
	Claim(url string) (release func(), err error)
	// URLWarnings says what is unsafe in the URL itself.
	URLWarnings(url string) []string
}

// DB is one database.
type DB interface {
	Advisor
	// Identity names the database's line of history. It changes when the data may have gone back in time.
	Identity(ctx context.Context) (string, error)
	// Prepare makes the lasting changes that serving needs, and describes any that it made.
	Prepare(ctx context.Context) (changed string, err error)
	// Inspect describes a table or view, named as a user would name it.
	Inspect(ctx context.Context, name string) (*Relation, error)
	// InspectAll is Inspect for many names at once. It leaves out those that lead to nothing. One bad name may fail them all.
	InspectAll(ctx context.Context, names []string) (map[string]*Relation, error)
	// Version returns a text that changes whenever the description of one of these relations may have. It is cheap.
	Version(ctx context.Context, names []string) (string, error)
	// Trace finds what reading a view involves.
	Trace(ctx context.Context, view *View) (Trace, error)
	// InspectQuery describes a SELECT, to be read like a view.
	InspectQuery(ctx context.Context, query string) (*Relation, error)
	// Identifies reports whether a unique index, plain or with the view's condition, makes the view's keys
	// name at most one row. It returns a Refusal for a condition that is not valid on the relation.
	Identifies(ctx context.Context, view *View) (bool, error)
	// Changes returns the change table of that name, which need not exist.
	Changes(name string) Changes
	// Execute runs statements in one transaction. They may run twice if a connection is lost.
	Execute(ctx context.Context, statements string) error
	// Traits reports which shortcuts are safe on a relation now.
	Traits(ctx context.Context, relation *Relation) (Traits, error)
	// Read probes the locks, and only then fills in the rows from one snapshot.
	// It returns the locks that a writer held.
	Read(ctx context.Context, probe []int64, rows []*Row) (held map[int64]bool, err error)
	// Related returns the distinct values of the out columns, in the rows whose match columns equal one of the ids.
	// It gives the first of them after the given ones, in the order of the columns, and none with a NULL.
	// Spellings that a column calls equal are all returned. An id that is no value of its column's type matches nothing.
	Related(ctx context.Context, relation *Relation, match []Column, ids [][]string, out []Column, after []string, limit int) ([][]string, error)
	// Begin starts a transaction, takes the locks in the order given, and then loads the rows.
	// With mayBlock, the transaction waits for locked rows, and lets statements run until the deadline.
	Begin(ctx context.Context, locks []Lock, rows []*Row, mayBlock bool) (Tx, error)
	// ConnectionFix says what to do about a failure to reach the database.
	ConnectionFix(err error) string
	Close() error
}

// Tx is a transaction that holds locks. After an error from Load or Write, only Undo and Close work.
type Tx interface {
	// Missed reports a lock that Begin could not get.
	Missed(lock int64) bool
	// Load reads the rows, and locks those marked ForUpdate.
	Load(rows []*Row) error
	// Write applies changes to distinct rows. The rows then hold what the database stored.
	// It refuses a change that did not reach exactly one row, and an Insert that fails View.Where.
	// An Update that makes its row fail View.Where leaves the Row with no values.
	Write(changes []Change) error
	// Keep puts the work so far out of Undo's reach.
	Keep()
	// Undo rolls back to the last Keep, which also frees the rows loaded since.
	Undo() error
	// Commit waits for the outcome until the given time. An error does not mean rollback.
	Commit(by time.Time) error
	// Close rolls back what is not committed.
	Close()
}

// Lock is an advisory lock on a row or a table.
type Lock struct {
	ID     int64
	Shared bool
}

// Traits are facts about a relation that decide how writes may be batched.
type Traits struct {
	// Plain means that a write changes only its own row, and only as asked: no triggers, rules or INHERITS children.
	Plain bool
	// Ranged holds the columns where every value between two accepted values is accepted too.
	Ranged map[string]bool
	// Exclusive holds the columns where one row's value can rule out another's.
	Exclusive []string
	// Cascading holds the columns whose changes a foreign key passes on to other rows.
	Cascading []string
}

// Row is one row of a View.
type Row struct {
	View      *View
	IDs       string // in the order of View.Keys, joined by Separator
	ForUpdate bool
	Locks     RowLocks // if set, Read gives Blocked rather than a commit under one of them that a crash could take back

	Values    []sql.NullString // in the order of View.Columns; nil if there is no row
	Blocked   bool             // another transaction has the row locked, so Values is not known
	Ambiguous bool             // several rows have these ids, or one has them in another spelling
}

// RowLocks are a row's lock and its table's. The row's writer holds one of them exclusively.
type RowLocks struct{ Row, Table int64 }

// AnyIn reports whether either lock is among those held.
func (l RowLocks) AnyIn(held map[int64]bool) bool { return held[l.Row] || held[l.Table] }

// Separator joins a row's ids. No id contains it.
const Separator = mapping.Separator

// SplitIDs returns one id for each key column.
func (r *Row) SplitIDs() []string { return strings.Split(r.IDs, Separator) }

// Verb is what a Change does.
type Verb uint8

// The verbs.
const (
	Update Verb = iota
	Insert
	Delete
)

// Change is a write to one row.
type Change struct {
	Row     *Row
	Verb    Verb
	Columns []int // indexes into View.Columns, ascending
	Values  []sql.NullString
	Plain   bool // the caller relies on its having no side effects
	// Unordered means that all the transaction's changes are to one table, each to a row of its own, and may run in any order.
	// Then a Plain change relies only on the table's other rows staying as they are, and on its own being read again.
	Unordered bool
	// Blind marks a Plain and Unordered update whose row the caller does not look at again. Write may leave its Values as they are.
	Blind bool
	// InTurn gives the change a statement of its own, after those before it. As their triggers may have changed
	// its row, it is refused with ErrUntouched unless that still holds Was, if it had any values.
	InTurn bool
	Was    []sql.NullString
}

// The refusals of a change that did not reach exactly its row.
const (
	ErrUntouched = Refusal("the database left the row as it was: a trigger or a row security policy skipped it")
	ErrOtherRows = Refusal("the write would change several rows, or another than the key's; nothing was written: " +
		"look for a duplicate in a child table, a dropped unique index, a trigger, a rule, or a key column that rounds the id")
	errReverted = Refusal("a trigger or a rule keeps the row from being inserted or deleted; nothing was written")
	errExcluded = Refusal("the new row would not meet the mapping's where condition; nothing was written")
)

// CheckOutcomes takes changes whose rows have been read again.
func CheckOutcomes(changes []Change) error {
	for _, change := range changes {
		switch exists := change.Row.Values != nil; {
		case change.Row.Ambiguous:
			return ErrOtherRows
		case change.Verb == Insert && !exists && change.Row.View.Where != "":
			return errExcluded
		case change.Verb == Delete && exists, change.Verb == Insert && !exists:
			return errReverted
		}
	}
	return nil
}

// Answered reports whether the server itself gave the error, so the connection is still in step.
func Answered(err error) bool {
	return errors.Is(err, ErrBusy) || errors.Is(err, ErrSlow) || errors.As(err, new(Refusal))
}
