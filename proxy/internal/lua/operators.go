package lua

import (
	"fmt"
	"math"
	"strings"
)

// maxChain bounds a chain of __index or __newindex tables, as in Lua.
const maxChain = 100

func metatable(v value) *table {
	switch v := v.(type) {
	case *table:
		return v.meta
	case str:
		return stringMeta
	}
	return nil
}

func metamethod(v value, event str) value {
	if meta := metatable(v); meta != nil {
		return meta.get(event)
	}
	return nil
}

func (m *machine) index(object, key value, name origin) value {
	for range maxChain {
		m.poll()
		t, isTable := object.(*table)
		if isTable {
			if v := t.get(key); v != nil || t.meta == nil {
				return v
			}
		}
		handler := metamethod(object, "__index")
		switch handler.(type) {
		case nil:
			if !isTable {
				m.typeFault("index", object, name)
			}
			return nil
		case *function:
			return m.apply(handler, object, key)
		}
		object, name = handler, ""
	}
	m.fault("loop in gettable")
	return nil
}

func (m *machine) setIndex(object, key, v value, name origin) {
	for range maxChain {
		m.poll()
		handler := metamethod(object, "__newindex")
		if t, ok := object.(*table); ok && (handler == nil || t.get(key) != nil) {
			m.rawSet(t, key, v)
			return
		}
		switch handler.(type) {
		case nil:
			m.typeFault("index", object, name)
		case *function:
			m.apply(handler, object, key, v)
			return
		}
		object, name = handler, ""
	}
	m.fault("loop in settable")
}

type operator struct {
	event str
	apply func(a, b number) number
}

var (
	negation  = operator{"__unm", func(a, _ number) number { return -a }}
	operators = map[string]operator{
		"+": {"__add", func(a, b number) number { return a + b }},
		"-": {"__sub", func(a, b number) number { return a - b }},
		"*": {"__mul", func(a, b number) number { return a * b }},
		"/": {"__div", func(a, b number) number { return a / b }},
		// The outer conversion forbids a fused multiply-add, which would round differently.
		"%": {"__mod", func(a, b number) number { return a - number(math.Floor(float64(a/b))*float64(b)) }},
		"^": {"__pow", power},
	}
)

func power(a, b number) number {
	// Pow is off in the last digit for large powers of ten.
	if a == 10 && b >= -22 && b <= 308 && b == number(int(b)) {
		return number(math.Pow10(int(b)))
	}
	return number(math.Pow(float64(a), float64(b)))
}

func eitherMetamethod(a, b value, event str) value {
	if handler := metamethod(a, event); handler != nil {
		return handler
	}
	return metamethod(b, event)
}

func (m *machine) arithmetic(op operator, a, b value, aName, bName origin) value {
	x, aOK := toNumber(a)
	y, bOK := toNumber(b)
	if aOK && bOK {
		return op.apply(x, y)
	}
	handler := eitherMetamethod(a, b, op.event)
	if handler == nil {
		if aOK {
			a, aName = b, bName
		}
		m.typeFault("perform arithmetic on", a, aName)
	}
	return m.apply(handler, a, b)
}

// compareBy uses a metamethod, if a and b have the same one.
func (m *machine) compareBy(event str, a, b value) (result, ok bool) {
	handler := metamethod(a, event)
	if handler == nil || handler != metamethod(b, event) {
		return false, false
	}
	return truthy(m.apply(handler, a, b)), true
}

func (m *machine) equal(a, b value) bool {
	if a == b {
		return true
	}
	result, _ := m.compareBy("__eq", a, b)
	return result
}

func (m *machine) less(a, b value, orEqual bool) bool {
	switch x := a.(type) {
	case number:
		if y, ok := b.(number); ok {
			return x < y || orEqual && x == y
		}
	case str:
		if y, ok := b.(str); ok {
			return x < y || orEqual && x == y
		}
	}
	if !orEqual {
		if result, ok := m.compareBy("__lt", a, b); ok {
			return result
		}
	} else if result, ok := m.compareBy("__le", a, b); ok {
		return result
	} else if result, ok := m.compareBy("__lt", b, a); ok {
		return !result
	}
	if typeName(a) == typeName(b) {
		m.fault(fmt.Sprintf("attempt to compare two %s values", typeName(a)))
	}
	m.fault(fmt.Sprintf("attempt to compare %s with %s", typeName(a), typeName(b)))
	return false
}

func isText(v value) bool {
	switch v.(type) {
	case str, number:
		return true
	}
	return false
}

// concat joins the operands on top of the stack, from the right, and removes them.
func (m *machine) concat(names []origin) value {
	at := len(m.stack) - len(names)
	for len(m.stack) > at+1 {
		first := len(m.stack) - 2
		a, b := m.stack[first], m.stack[first+1]
		var result value
		if isText(a) && isText(b) {
			for first > at && isText(m.stack[first-1]) {
				first--
			}
			result = m.join(m.stack[first:])
		} else if handler := eitherMetamethod(a, b, "__concat"); handler != nil {
			result = m.apply(handler, a, b)
		} else if isText(a) {
			m.typeFault("concatenate", b, names[first+1-at])
		} else {
			m.typeFault("concatenate", a, names[first-at])
		}
		m.setTop(first)
		m.push(result)
	}
	return m.take(at)
}

func (m *machine) join(texts []value) str {
	var few [8]string
	parts, size := few[:0], stringSize
	for _, v := range texts {
		s, _ := toString(v)
		parts, size = append(parts, string(s)), size+len(s)
	}
	m.charge(size)
	return str(strings.Join(parts, ""))
}

func (m *machine) length(v value, name origin) value {
	switch v := v.(type) {
	case str:
		return number(len(v))
	case *table:
		return number(v.length())
	}
	m.typeFault("get length of", v, name)
	return nil
}
