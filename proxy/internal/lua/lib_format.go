package lua

import (
	"fmt"
	"strconv"
	"strings"
)

// directive is one conversion of string.format.
type directive struct {
	flags     string
	width     int
	precision int // -1 if absent
	verb      byte
}

func stringFormat(m *machine, a args) {
	format, b, i := a.string(1), builder{m: m}, 1
	for {
		literal, rest, found := strings.Cut(format, "%")
		if b.add(literal); !found {
			m.push(b.done())
			return
		}
		if strings.HasPrefix(rest, "%") {
			b.add("%")
			format = rest[1:]
			continue
		}
		if i++; i > a.count() {
			a.reject(i, "no value")
		}
		var d directive
		d, format = cutDirective(m, rest)
		d.write(&b, a, i)
	}
}

func cutDirective(m *machine, s string) (d directive, rest string) {
	rest = strings.TrimLeft(s, "-+ #0")
	d.flags, d.precision = s[:len(s)-len(rest)], -1
	if len(d.flags) > 5 {
		m.fail("invalid format (repeated flags)")
	}
	cutNumber := func() int {
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
		if len(digits) > 2 {
			m.fail("invalid format (width or precision too long)")
		}
		rest = rest[len(digits):]
		n, _ := strconv.Atoi(digits)
		return n
	}
	d.width = cutNumber()
	if strings.HasPrefix(rest, ".") {
		rest = rest[1:]
		d.precision = cutNumber()
	}
	if rest == "" {
		m.fail("invalid option '%%' to 'format'")
	}
	d.verb = rest[0]
	return d, rest[1:]
}

func (d directive) write(b *builder, a args, i int) {
	switch d.verb {
	case 'd', 'i':
		b.add(fmt.Sprintf(d.inGo('d'), a.number(i).truncate()))
	case 'u', 'o', 'x', 'X':
		n := a.number(i)
		unsigned := uint64(n.truncate())
		if n >= 1<<63 && n < 1<<64 {
			unsigned = uint64(n)
		}
		d.flags = strings.NewReplacer("+", "", " ", "").Replace(d.flags)
		if d.verb == 'u' {
			d.verb = 'd'
		}
		b.add(fmt.Sprintf(d.inGo(d.verb), unsigned))
	case 'e', 'E', 'f', 'g', 'G':
		if d.precision < 0 {
			d.precision = 6
		}
		if n := a.number(i); n.finite() {
			b.add(fmt.Sprintf(d.inGo(d.verb), float64(n)))
		} else if d.verb < 'a' {
			d.pad(b, strings.ToUpper(n.format(1)))
		} else {
			d.pad(b, n.format(1))
		}
	case 'c':
		d.pad(b, strings.TrimSuffix(string([]byte{byte(a.int(i))}), "\x00"))
	case 's':
		s := a.string(i)
		// Lua passes all but long strings through C, where a zero byte ends them.
		if d.precision >= 0 || len(s) < 100 {
			s, _, _ = strings.Cut(s, "\x00")
		}
		if d.precision >= 0 {
			s = s[:min(len(s), d.precision)]
		}
		d.pad(b, s)
	case 'q':
		b.addQuoted(a.string(i), &luaEscapes)
	default:
		b.m.fail("invalid option '%%%c' to 'format'", d.verb)
	}
}

// inGo spells the directive for package fmt.
func (d directive) inGo(verb byte) string {
	format := "%" + d.flags
	if d.width > 0 {
		format += strconv.Itoa(d.width)
	}
	if d.precision >= 0 {
		format += "." + strconv.Itoa(d.precision)
	}
	return format + string(rune(verb))
}

// pad counts bytes, where fmt would count runes.
func (d directive) pad(b *builder, s string) {
	padding := strings.Repeat(" ", max(0, d.width-len(s)))
	if strings.Contains(d.flags, "-") {
		s, padding = padding, s
	}
	b.add(padding)
	b.add(s)
}

// escapes has a replacement for each byte that needs one.
type escapes [256]string

var luaEscapes = escapes{'"': `\"`, '\\': `\\`, '\n': "\\\n", '\r': `\r`, 0: `\000`}

func (b *builder) addQuoted(s string, e *escapes) {
	b.add(`"`)
	start := 0
	for i := range len(s) {
		if escape := e[s[i]]; escape != "" {
			b.add(s[start:i])
			b.add(escape)
			start = i + 1
		}
	}
	b.add(s[start:])
	b.add(`"`)
}
