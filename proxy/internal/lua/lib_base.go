package lua

import (
	"errors"
	"strconv"
	"strings"
)

// maxResults bounds what one library call pushes, as in Lua.
const maxResults = 8000

func baseLibrary() library {
	next, step := &function{native: baseNext, name: "next"}, &function{native: ipairsStep, name: "?"}
	return library{
		"assert":         baseAssert,
		"collectgarbage": baseCollect,
		"error":          baseError,
		"getmetatable":   baseGetMetatable,
		"ipairs":         func(m *machine, a args) { m.pushAll(step, a.table(), number(0)) },
		"next":           baseNext,
		"pairs":          func(m *machine, a args) { m.pushAll(next, a.table(), nil) },
		"pcall":          basePcall,
		"rawequal":       func(m *machine, a args) { m.push(boolean(a.required(1) == a.required(2))) },
		"rawget":         func(m *machine, a args) { m.push(a.table().get(a.required(2))) },
		"rawset":         baseRawSet,
		"select":         baseSelect,
		"setmetatable":   baseSetMetatable,
		"tonumber":       baseToNumber,
		"tostring":       baseToString,
		"type":           func(m *machine, a args) { m.push(str(typeName(a.required(1)))) },
		"unpack":         baseUnpack,
		"xpcall":         baseXpcall,
	}
}

func baseAssert(m *machine, a args) {
	switch {
	case truthy(a.required(1)):
		m.pushAll(a.values...)
	case a.at(2) == nil:
		m.fail("assertion failed!")
	default:
		m.raiseAt(1, a.string(2))
	}
}

// baseCollect collects nothing: that is the business of Go's collector.
func baseCollect(m *machine, a args) {
	if a.at(1) == str("count") {
		m.push(number(m.census()) / 1024)
		return
	}
	m.push(number(0))
}

func baseError(m *machine, a args) {
	level := a.intOr(2, 1)
	if text, ok := toString(a.at(1)); ok && level > 0 {
		m.raiseAt(level, string(text))
	}
	m.raise(a.at(1))
}

func basePcall(m *machine, a args) {
	a.required(1)
	at := len(m.stack)
	m.push(boolean(true))
	m.pushAll(a.values...)
	if m.try(at + 1) {
		return
	}
	m.stack[at] = boolean(false)
	// Redis's pcall unwraps error tables, such as those of redis.call.
	if text, ok := toString(field(m.stack[at+1], "err")); ok {
		m.stack[at+1] = text
	}
}

func baseXpcall(m *machine, a args) {
	handler, at := a.required(2), len(m.stack)
	m.pushAll(boolean(true), a.at(1))
	if m.try(at + 1) {
		return
	}
	m.stack[at] = boolean(false)
	// The handler also handles its own errors.
	for range maxNativeCalls {
		m.pushAll(handler, m.take(at+1))
		if m.try(at + 1) {
			m.setTop(at + 2)
			return
		}
	}
	m.stack[at+1] = str("error in error handling")
}

func baseGetMetatable(m *machine, a args) {
	if meta := metatable(a.required(1)); meta == nil {
		m.push(nil)
	} else if disguise := field(meta, "__metatable"); disguise != nil {
		m.push(disguise)
	} else {
		m.push(meta)
	}
}

func baseSetMetatable(m *machine, a args) {
	t := a.table()
	meta, ok := a.at(2).(*table)
	if !ok && (a.count() < 2 || a.at(2) != nil) {
		a.reject(2, "nil or table expected")
	}
	if metamethod(t, "__metatable") != nil {
		m.fail("cannot change a protected metatable")
	}
	m.checkWritable(t)
	t.meta = meta
	m.push(t)
}

func baseRawSet(m *machine, a args) {
	m.rawSet(a.table(), a.required(2), a.required(3))
	m.push(a.at(1))
}

func baseNext(m *machine, a args) {
	t := a.table()
	position, ok := t.after(a.at(2))
	if !ok {
		m.fault("invalid key to 'next'")
	}
	e, _ := t.from(position)
	if m.push(e.key); e.key != nil {
		m.push(e.value)
	}
}

func ipairsStep(m *machine, a args) {
	i := a.int(2) + 1
	if v := a.table().at(i); v != nil {
		m.pushAll(number(i), v)
	}
}

func baseSelect(m *machine, a args) {
	if s, ok := a.at(1).(str); ok && strings.HasPrefix(string(s), "#") {
		m.push(number(a.count() - 1))
		return
	}
	i := a.int(1)
	if i < 0 {
		i += a.count()
	}
	if i < 1 {
		a.reject(1, "index out of range")
	}
	m.pushAll(a.values[min(i, a.count()):]...)
}

func baseUnpack(m *machine, a args) {
	t := a.table()
	first, last := a.intOr(2, 1), a.intOr(3, t.length())
	if last-first+1+a.count() > maxResults {
		m.fail("too many results to unpack")
	}
	for i := first; i <= last; i++ {
		m.push(t.at(i))
	}
}

func baseToString(m *machine, a args) {
	if handler := metamethod(a.required(1), "__tostring"); handler != nil {
		m.push(m.apply(handler, a.at(1)))
		return
	}
	m.charge(2 * stringSize)
	m.push(display(a.at(1)))
}

func baseToNumber(m *machine, a args) {
	var n number
	var ok bool
	switch base := a.intOr(2, 10); {
	case base == 10:
		n, ok = toNumber(a.required(1))
	case base < 2 || base > 36:
		a.reject(2, "base out of range")
	default:
		n, ok = parseUnsigned(a.string(1), base)
	}
	if !ok {
		m.push(nil)
		return
	}
	m.push(n)
}

// parseUnsigned accepts what C's strtoul does, between spaces.
func parseUnsigned(s string, base int) (number, bool) {
	s, negative := strings.CutPrefix(strings.Trim(s, spaces), "-")
	if !negative {
		s = strings.TrimPrefix(s, "+")
	}
	if base == 16 && len(s) > 2 && strings.EqualFold(s[:2], "0x") {
		s = s[2:]
	}
	n, err := strconv.ParseUint(s, base, 64)
	if negative && err == nil {
		n = -n
	}
	return number(n), err == nil || errors.Is(err, strconv.ErrRange)
}
