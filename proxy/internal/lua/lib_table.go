package lua

import "sort"

func tableLibrary() library {
	return library{
		"concat":   tableConcat,
		"foreach":  tableForEach,
		"foreachi": tableForEachIndex,
		"getn":     func(m *machine, a args) { m.push(number(a.table().length())) },
		"insert":   tableInsert,
		"maxn":     tableMaxN,
		"remove":   tableRemove,
		"sort":     tableSort,
	}
}

func tableConcat(m *machine, a args) {
	t, separator, b := a.table(), "", builder{m: m}
	if a.at(2) != nil {
		separator = a.string(2)
	}
	for i, last := a.intOr(3, 1), a.intOr(4, t.length()); i <= last; i++ {
		s, ok := toString(t.at(i))
		if !ok {
			m.fail("invalid value (%s) at index %d in table for 'concat'", typeName(t.at(i)), i)
		}
		if b.add(string(s)); i < last {
			b.add(separator)
		}
	}
	m.push(b.done())
}

func tableForEach(m *machine, a args) {
	t, f := a.table(), a.function(2)
	for key, v := range t.all {
		if result := m.apply(f, key, v); result != nil {
			m.push(result)
			return
		}
	}
}

func tableForEachIndex(m *machine, a args) {
	t, f := a.table(), a.function(2)
	for i := range t.length() {
		if result := m.apply(f, number(i+1), t.at(i+1)); result != nil {
			m.push(result)
			return
		}
	}
}

func tableInsert(m *machine, a args) {
	t := a.table()
	end := t.length() + 1
	position := end
	if a.count() == 3 {
		position = a.int(2)
	} else if a.count() != 2 {
		m.fail("wrong number of arguments to 'insert'")
	}
	for i := end; i > position; i-- {
		m.poll()
		m.rawSet(t, number(i), t.at(i-1))
	}
	m.rawSet(t, number(position), a.at(a.count()))
}

func tableRemove(m *machine, a args) {
	t := a.table()
	last := t.length()
	position := a.intOr(2, last)
	if position < 1 || position > last {
		return
	}
	m.push(t.array[position-1])
	copy(t.array[position-1:], t.array[position:last])
	t.array[last-1] = nil
}

func tableMaxN(m *machine, a args) {
	var highest number
	for key := range a.table().all {
		if n, ok := key.(number); ok {
			highest = max(highest, n)
		}
	}
	m.push(highest)
}

// tableSort works in place. The comparator may change the table, but an array never shrinks.
func tableSort(m *machine, a args) {
	s := sorter{m: m, t: a.table()}
	if a.at(2) != nil {
		s.before = a.function(2)
	}
	sort.Sort(s)
}

type sorter struct {
	m      *machine
	t      *table
	before *function
}

func (s sorter) Len() int      { return s.t.length() }
func (s sorter) Swap(i, j int) { s.t.array[i], s.t.array[j] = s.t.array[j], s.t.array[i] }

func (s sorter) Less(i, j int) bool {
	if s.before != nil {
		return truthy(s.m.apply(s.before, s.t.array[i], s.t.array[j]))
	}
	s.m.poll()
	return s.m.less(s.t.array[i], s.t.array[j], false)
}
