package lua

import (
	"maps"
	"math"
	"slices"
)

// These are filled in once, and only read after that.
var (
	globals    = &table{}
	stringMeta = &table{}
)

type (
	library   map[string]native
	constants map[string]value
)

func init() {
	strings := newLibrary(stringLibrary(), nil)
	*stringMeta = *newLibrary(nil, constants{"__index": strings})
	*globals = *newLibrary(baseLibrary(), constants{
		"_G":       globals,
		"_VERSION": str("Lua 5.1"),
		"bit":      newLibrary(bitLibrary(), nil),
		"cjson":    newLibrary(library{"encode": jsonEncode, "decode": jsonDecode}, constants{"null": jsonNull{}}),
		"cmsgpack": absentLibrary("cmsgpack"),
		"math":     newLibrary(mathLibrary(), constants{"pi": number(math.Pi), "huge": number(math.Inf(1))}),
		"redis":    newLibrary(redisLibrary(), redisConstants()),
		"string":   strings,
		"struct":   absentLibrary("struct"),
		"table":    newLibrary(tableLibrary(), nil),
	})
	globals.meta = newLibrary(library{"__index": runGlobal}, nil)
}

func newLibrary(functions library, others constants) *table {
	fields := constants{}
	maps.Copy(fields, others)
	for name, f := range functions {
		fields[name] = &function{native: f, name: name}
	}
	t := &table{readOnly: true, index: map[value]int{}}
	for i, name := range slices.Sorted(maps.Keys(fields)) {
		t.entries, t.index[str(name)] = append(t.entries, entry{str(name), fields[name]}), i
	}
	return t
}

func absentLibrary(name string) *table {
	t := newLibrary(nil, nil)
	t.meta = newLibrary(library{"__index": func(m *machine, _ args) {
		m.fail("%s is not available to scripts that touch mapped keys", name)
	}}, nil)
	return t
}

// runGlobal looks up the globals that differ between runs.
func runGlobal(m *machine, a args) {
	switch name := a.string(2); name {
	case "KEYS":
		m.push(m.keys)
	case "ARGV":
		m.push(m.argv)
	default:
		m.fail("Script attempted to access nonexistent global variable '%s'", name)
	}
}
