package lua

import (
	"math"
	"slices"
	"strings"
)

func stringLibrary() library {
	return library{
		"byte":    stringByte,
		"char":    stringChar,
		"find":    stringFind,
		"format":  stringFormat,
		"gfind":   stringGmatch,
		"gmatch":  stringGmatch,
		"gsub":    stringGsub,
		"len":     func(m *machine, a args) { m.push(number(len(a.string(1)))) },
		"lower":   rewrite(func(b []byte) { flipCase(b, 'A', 'Z') }),
		"match":   stringMatch,
		"rep":     stringRep,
		"reverse": rewrite(slices.Reverse[[]byte]),
		"sub":     func(m *machine, a args) { m.push(m.newString(substring(a.string(1), a.int(2), a.intOr(3, -1)))) },
		"upper":   rewrite(func(b []byte) { flipCase(b, 'a', 'z') }),
	}
}

// absolute resolves a position that counts from the end.
func absolute(position, length int) int {
	if position < 0 {
		return max(0, length+position+1)
	}
	return position
}

func substring(s string, first, last int) string {
	first, last = max(1, absolute(first, len(s))), min(len(s), absolute(last, len(s)))
	if first > last {
		return ""
	}
	return s[first-1 : last]
}

func rewrite(change func([]byte)) native {
	return func(m *machine, a args) {
		b := []byte(a.string(1))
		change(b)
		m.push(m.bytesString(b))
	}
}

func flipCase(b []byte, low, high byte) {
	for i, c := range b {
		if c >= low && c <= high {
			b[i] ^= 'a' - 'A'
		}
	}
}

func stringByte(m *machine, a args) {
	first := a.intOr(2, 1)
	s := substring(a.string(1), first, a.intOr(3, first))
	if len(s)+a.count() > maxResults {
		m.fail("stack overflow (string slice too long)")
	}
	for i := range len(s) {
		m.push(number(s[i]))
	}
}

func stringChar(m *machine, a args) {
	b := make([]byte, a.count())
	for i := range b {
		c := a.int(i + 1)
		if c < 0 || c > math.MaxUint8 {
			a.reject(i+1, "invalid value")
		}
		b[i] = byte(c)
	}
	m.push(m.bytesString(b))
}

func stringRep(m *machine, a args) {
	s, n := a.string(1), max(0, a.int(2))
	if len(s) > 0 && n > m.limit/len(s) {
		m.abort(errMemory)
	}
	m.charge(stringSize + n*len(s))
	m.push(str(strings.Repeat(s, n)))
}
