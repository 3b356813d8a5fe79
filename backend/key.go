package backend

// Key is a mapped key in its canonical spelling. Keys of one Backend are equal if they name the same value.
type Key struct {
	name string
	of   *binding
	ids  string // the row's ids in the table's order, joined by NUL, which no id contains
	lock int64
}

// Name returns the key as Redis holds it.
func (k Key) Name() string { return k.name }

// Mapping returns the key's mapping, which the caller must not modify.
func (k Key) Mapping() *Mapping { return &k.of.Mapping }

// Row returns the lock id of the key's row: a well-mixed, non-negative hash that all keys of the row share.
func (k Key) Row() int64 { return k.lock }
