package lua

import (
	"math"
	"slices"
)

// scanLimit is the number of entries up to which a search beats a map.
const scanLimit = 8

// table keeps the keys 1 to n in array, which grows only at its end, so a far index costs one entry.
// Key n+1 is never among the entries.
type table struct {
	array []value
	// entries are in order of insertion. A removed one keeps its key, for a traversal that stands on it.
	entries  []entry
	index    map[value]int
	meta     *table
	readOnly bool // and shared by all runs
	mark     int
}

type entry struct{ key, value value }

func (m *machine) newTable() *table {
	m.charge(tableSize)
	return &table{}
}

// record returns a table with one field.
func (m *machine) record(key str, v value) *table {
	m.charge(tableSize + entrySize)
	return &table{entries: []entry{{key, v}}}
}

// field returns a raw field of v, or nil if v is no table.
func field(v value, key str) value {
	if t, ok := v.(*table); ok {
		return t.get(key)
	}
	return nil
}

// slot returns where key belongs in an array of the given length.
func slot(key value, length int) (int, bool) {
	n, ok := key.(number)
	if !ok || !(n >= 1 && n <= number(length)) {
		return 0, false
	}
	return int(n) - 1, number(int(n)) == n
}

func (t *table) find(key value) (int, bool) {
	if t.index != nil {
		i, ok := t.index[key]
		return i, ok
	}
	for i := range t.entries {
		if t.entries[i].key == key {
			return i, true
		}
	}
	return 0, false
}

func (t *table) get(key value) value {
	if i, ok := slot(key, len(t.array)); ok {
		return t.array[i]
	}
	if i, ok := t.find(key); ok {
		return t.entries[i].value
	}
	return nil
}

func (t *table) at(i int) value { return t.get(number(i)) }

func (m *machine) checkWritable(t *table) {
	if t.readOnly {
		m.fault("Attempt to modify a readonly table")
	}
}

func (m *machine) rawSet(t *table, key, v value) {
	m.checkWritable(t)
	if key == nil {
		m.fault("table index is nil")
	}
	if n, ok := key.(number); ok && math.IsNaN(float64(n)) {
		m.fault("table index is NaN")
	}
	if i, ok := slot(key, len(t.array)+1); ok {
		if i < len(t.array) {
			t.array[i] = v
		} else if v != nil {
			m.extend(t, v)
		}
	} else if i, ok := t.find(key); ok {
		t.entries[i].value = v
	} else if v != nil {
		m.addEntry(t, entry{key, v})
	}
}

// extend appends v, which may be nil, to the array, and then the entries that now follow on.
func (m *machine) extend(t *table, v value) {
	for {
		t.array = append(m.grow(t.array), v)
		if len(t.entries) == 0 {
			return
		}
		i, ok := t.find(number(len(t.array) + 1))
		if !ok || t.entries[i].value == nil {
			return
		}
		v, t.entries[i].value = t.entries[i].value, nil
	}
}

// setList stores values, nils too, from index 1 on.
func (m *machine) setList(t *table, values []value) {
	if t.array == nil {
		m.charge(len(values) * slotSize)
		t.array = make([]value, 0, len(values))
	}
	for i, v := range values {
		if i < len(t.array) {
			t.array[i] = v
		} else {
			m.extend(t, v)
		}
	}
}

func (m *machine) addEntry(t *table, e entry) {
	if len(t.entries) == cap(t.entries) {
		t.entries = slices.DeleteFunc(t.entries, func(e entry) bool { return e.value == nil })
		t.index = nil
		// Leaving half free keeps a table that is always nearly full from being swept at each store.
		if size := max(2, 2*len(t.entries)); size > cap(t.entries) {
			m.charge((size - cap(t.entries)) * entrySize)
			t.entries = append(make([]entry, 0, size), t.entries...)
		}
	}
	t.entries = append(t.entries, e)
	if t.index != nil {
		t.index[e.key] = len(t.entries) - 1
	} else if len(t.entries) > scanLimit {
		t.index = make(map[value]int, len(t.entries))
		for i, e := range t.entries {
			m.poll()
			t.index[e.key] = i
		}
	}
}

// length returns a border: an index with a value, or 0, that is followed by nil.
func (t *table) length() int {
	low, high := 0, len(t.array)
	if high == 0 || t.array[high-1] != nil {
		return high
	}
	for high-low > 1 {
		if middle := (low + high) / 2; t.array[middle-1] == nil {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}

// from returns the first pair at or after a position, which counts the array and then the entries,
// and the position after it. The key is nil at the end.
func (t *table) from(position int) (e entry, next int) {
	for ; position < len(t.array); position++ {
		if v := t.array[position]; v != nil {
			return entry{number(position + 1), v}, position + 1
		}
	}
	for ; position < len(t.array)+len(t.entries); position++ {
		if e := t.entries[position-len(t.array)]; e.value != nil {
			return e, position + 1
		}
	}
	return entry{}, position
}

// after returns the position that follows key.
func (t *table) after(key value) (int, bool) {
	if key == nil {
		return 0, true
	}
	if i, ok := slot(key, len(t.array)); ok {
		return i + 1, true
	}
	i, ok := t.find(key)
	return len(t.array) + i + 1, ok
}

func (t *table) all(yield func(key, v value) bool) {
	for e, next := t.from(0); e.key != nil && yield(e.key, e.value); {
		e, next = t.from(next)
	}
}
