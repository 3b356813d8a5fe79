package command

import (
	"slices"

	"lockstep/backend"
)

// columnOf returns a field's place in the mapping, or absent.
func columnOf(m *backend.Mapping, field []byte) int {
	return slices.IndexFunc(m.Columns, func(name string) bool { return name == string(field) })
}

// columnsOf is columnOf for every stride-th argument, in linear time.
func columnsOf(m *backend.Mapping, args [][]byte, stride int) []int {
	const few = 16 // Up to here, searching is cheaper than building an index.
	find := func(field []byte) int { return columnOf(m, field) }
	if len(args) > few && len(m.Columns) > few {
		index := make(map[string]int, len(m.Columns))
		for column, name := range m.Columns {
			index[name] = column
		}
		find = func(field []byte) int {
			if column, ok := index[string(field)]; ok {
				return column
			}
			return absent
		}
	}
	columns := make([]int, 0, len(args)/stride)
	for i := 0; i < len(args); i += stride {
		columns = append(columns, find(args[i]))
	}
	return columns
}

// present returns the columns that are not NULL, which are the fields of the hash.
func present(v backend.Value) []int {
	columns := make([]int, 0, len(v))
	for column := range v {
		if v[column].Valid {
			columns = append(columns, column)
		}
	}
	return columns
}
