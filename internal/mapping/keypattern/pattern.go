// Package keypattern matches Redis keys against patterns such as "stock:{id}",
// and gives each id in a key one canonical spelling.
package keypattern

import (
	"bytes"
	"slices"
	"strings"
)

// Pattern is the shape of a family of keys. It is immutable.
type Pattern struct {
	source   string
	names    []string
	literals []string // one more than names
	// suffixLens[i] counts the literal bytes between placeholder i and the next
	// colon or the end, which fixes where the id ends with no backtracking. It is -1
	// where another placeholder comes first, and the types must tell.
	suffixLens []int
	open       bool // the last placeholder takes the rest of the key
}

// String returns the pattern as it was written.
func (p *Pattern) String() string { return p.source }

// Names returns the placeholders' names, in order.
func (p *Pattern) Names() []string { return slices.Clone(p.names) }

// Literals returns the len(Names())+1 texts around the placeholders, with
// doubled braces made single.
func (p *Pattern) Literals() []string { return slices.Clone(p.literals) }

// Open reports whether the last placeholder takes the rest of the key, colons included.
func (p *Pattern) Open() bool { return p.open }

// HasRest reports whether that placeholder is {...}.
func (p *Pattern) HasRest() bool { return p.open && p.names[len(p.names)-1] == Rest }

// Simple reports whether colons alone part the placeholders, as format 1 requires.
func (p *Pattern) Simple() bool {
	return len(p.names) > 0 && !p.open && !slices.Contains(p.suffixLens, -1)
}

// Match is MatchAs for unknown types: an id ends at the first place where it can.
func (p *Pattern) Match(dst [][]byte, key []byte) ([][]byte, bool) { return p.MatchAs(dst, key, nil) }

// MatchAs appends the key's ids to dst if the key has the pattern's shape, and otherwise returns dst at
// its old length. The types must have passed Check. The ids point into key. Only {...} may be empty, and only
// an open placeholder holds a colon; whether an id suits its column is for [Type.Canonical] to say.
func (p *Pattern) MatchAs(dst [][]byte, key []byte, types []Type) ([][]byte, bool) {
	rest, ok := cutPrefix(key, p.literals[0])
	if !ok {
		return dst, false
	}
	ids := dst
	for i, suffixLen := range p.suffixLens {
		if p.open && i == len(p.names)-1 {
			if len(rest) == 0 && !p.HasRest() {
				return dst, false
			}
			return append(ids, rest), true
		}
		end := bytes.IndexByte(rest, ':')
		if end < 0 {
			end = len(rest)
		}
		if suffixLen >= 0 {
			end -= suffixLen
		} else {
			end = p.idEnd(rest[:end], i, types)
		}
		if end <= 0 {
			return dst, false
		}
		id := rest[:end:end]
		if rest, ok = cutPrefix(rest[end:], p.literals[i+1]); !ok {
			return dst, false
		}
		ids = append(ids, id)
	}
	if len(rest) > 0 {
		return dst, false
	}
	return ids, true
}

// PlainDigits is a quick test for the commonest key: a literal, and then a plain integer that is too short to be out of range.
// It returns that integer's length, or else 0. It never accepts a key that MatchAs and Canonical would not.
func (p *Pattern) PlainDigits(key []byte, types []Type) int {
	if len(types) != 1 || types[0] > Int64 || p.literals[1] != "" || p.HasRest() {
		return 0
	}
	id, ok := cutPrefix(key, p.literals[0])
	if !ok || len(id) > safeDigits[types[0]] || !IsPlainInteger(id) {
		return 0
	}
	return len(id)
}

// IsPlainInteger reports whether the text is a positive integer in its canonical spelling.
func IsPlainInteger(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return len(text) > 0 && text[0] != '0'
}

var safeDigits = [...]int{Int16: 4, Int32: 9, Int64: 18}

// Format returns the key for ids, of which there must be one a placeholder. An
// id that is empty or holds a colon gives a key that does not match p.
func (p *Pattern) Format(ids []string) string {
	var key strings.Builder
	key.WriteString(p.literals[0])
	for i, literal := range p.literals[1:] {
		key.WriteString(ids[i])
		key.WriteString(literal)
	}
	return key.String()
}

func cutPrefix(b []byte, prefix string) ([]byte, bool) {
	if len(b) < len(prefix) || string(b[:len(prefix)]) != prefix {
		return nil, false
	}
	return b[len(prefix):], true
}
