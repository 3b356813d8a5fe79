package backend

import (
	"database/sql"
	"slices"
	"time"
)

// Mapping ties the keys of one pattern to the rows of one table.
type Mapping struct {
	Pattern     string // such as "stock:{id}"; each placeholder names a column
	DB          int    // the Redis database
	Table       string // optionally with its schema
	Query       string // a SELECT in Table's place; it must be ReadThrough
	DependsOn   []Dependency
	Columns     []string // the value's column, or a hash's fields
	Hash        bool
	ReadThrough bool          // writes only invalidate
	Create      bool          // a write may insert the row
	Delete      bool          // DEL deletes the row
	TTL         time.Duration // of a cached value
	MissingTTL  time.Duration // of a cached absence; zero caches none
}

// mappingID names a mapping whatever Remap has done to its other settings.
type mappingID struct {
	db      int
	pattern string
}

func (m *Mapping) id() mappingID { return mappingID{m.DB, m.Pattern} }

// Dependency is a table whose changes invalidate a mapping on a query or a view.
type Dependency struct {
	Table string
	// Key gives, for each placeholder, the table's column that holds it. If it is empty, any change
	// invalidates all of the mapping's keys.
	Key map[string]string
}

// Value holds a row's columns as text, in the order of Mapping.Columns. It is nil if there is no row.
type Value []sql.NullString

// Exists reports whether the key exists for a client: its row has a column that is not NULL.
func (v Value) Exists() bool {
	return slices.ContainsFunc(v, func(c sql.NullString) bool { return c.Valid })
}

// Rows is a command's view of the rows behind its keys. It shows the command's own changes.
type Rows interface {
	// Get returns the key's value, which the caller must not modify.
	Get(key Key) Value
	// Set changes one of the mapping's columns. It refuses a key column, and a missing row unless
	// the mapping may create it. Under a read-through mapping it changes nothing.
	Set(key Key, column int, to sql.NullString) error
	// Delete removes the row if the mapping allows that, and otherwise changes nothing.
	Delete(key Key)
}

// Sequence is the Rows of a Write with Rereads, through which several commands can run in turn.
// After an error from either method the Write has failed, whatever it returns.
type Sequence interface {
	Rows
	// Next ends a command, so that the database judges its changes apart from later ones to the same rows.
	Next() error
	// Flush has the database judge all the changes so far.
	Flush() error
}
