package lua

import (
	"fmt"
	"math"
)

// maxJSONDepth is cjson's bound, which also ends cycles.
const maxJSONDepth = 1000

var jsonEscapes = func() escapes {
	e := escapes{
		'"': `\"`, '\\': `\\`, '/': `\/`, '\b': `\b`, '\f': `\f`, '\n': `\n`, '\r': `\r`, '\t': `\t`, 0x7f: `\u007f`,
	}
	for c := range ' ' {
		if e[c] == "" {
			e[c] = fmt.Sprintf(`\u%04x`, c)
		}
	}
	return e
}()

func jsonEncode(m *machine, a args) {
	if a.count() != 1 {
		a.reject(1, "expected 1 argument")
	}
	b := builder{m: m}
	b.addJSON(a.at(1), 1)
	m.push(b.done())
}

func (b *builder) addJSON(v value, depth int) {
	switch v := v.(type) {
	case nil, jsonNull:
		b.add("null")
	case boolean:
		b.add(string(display(v)))
	case number:
		if !v.finite() {
			b.m.fail("Cannot serialise number: must not be NaN or Inf")
		}
		b.add(v.format(14))
	case str:
		b.addQuoted(string(v), &jsonEscapes)
	case *table:
		if depth > maxJSONDepth {
			b.m.fail("Cannot serialise, excessive nesting (%d)", depth)
		}
		if n := b.m.jsonArrayLength(v); n > 0 {
			b.addJSONArray(v, n, depth)
		} else {
			b.addJSONObject(v, depth)
		}
	default:
		b.m.fail("Cannot serialise %s: type not supported", v.kind())
	}
}

// jsonArrayLength returns the highest key if all keys are positive integers, and otherwise 0.
func (m *machine) jsonArrayLength(t *table) int {
	var highest, count number
	for key := range t.all {
		n, ok := key.(number)
		if !ok || n < 1 || float64(n) != math.Floor(float64(n)) {
			return 0
		}
		highest, count = max(highest, n), count+1
	}
	if highest > 10 && highest > 2*count {
		m.fail("Cannot serialise table: excessively sparse array")
	}
	return int(highest)
}

func (b *builder) addJSONArray(t *table, n, depth int) {
	b.add("[")
	for i := range n {
		if i > 0 {
			b.add(",")
		}
		b.addJSON(t.at(i+1), depth+1)
	}
	b.add("]")
}

func (b *builder) addJSONObject(t *table, depth int) {
	b.add("{")
	separator := ""
	for key, v := range t.all {
		name, ok := toString(key)
		if !ok {
			b.m.fail("Cannot serialise %s: table key must be a number or string", key.kind())
		}
		b.add(separator)
		b.addQuoted(string(name), &jsonEscapes)
		b.add(":")
		b.addJSON(v, depth+1)
		separator = ","
	}
	b.add("}")
}
