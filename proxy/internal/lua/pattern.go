package lua

import "strings"

const (
	maxCaptures = 32 // as in Lua
	// maxBacktracking bounds the matcher's recursion: one level for each quantifier or capture.
	maxBacktracking = 1000

	noMatch = -1
	// These are ends of a span.
	unfinished   = -1
	positionOnly = -2
)

type span struct{ start, end int }

// matcher matches Lua patterns by backtracking, and polls the clock at each step.
type matcher struct {
	m                *machine
	subject, pattern string
	captures         []span
}

// matchAt returns the end of a match that starts at s, or noMatch.
func (x *matcher) matchAt(s int) int {
	x.captures = x.captures[:0]
	return x.match(s, 0, 0)
}

// match matches the subject from s against the pattern from p.
func (x *matcher) match(s, p, depth int) int {
	if depth++; depth > maxBacktracking {
		x.m.fail("pattern too complex")
	}
	for s != noMatch && p < len(x.pattern) {
		x.m.poll()
		switch rest := x.pattern[p:]; {
		case strings.HasPrefix(rest, "()"):
			return x.open(span{s, positionOnly}, p+2, depth)
		case rest[0] == '(':
			return x.open(span{s, unfinished}, p+1, depth)
		case rest[0] == ')':
			return x.close(s, p+1, depth)
		case rest == "$":
			if s < len(x.subject) {
				return noMatch
			}
			return s
		case strings.HasPrefix(rest, "%b"):
			s, p = x.balanced(s, rest[2:]), p+4
		case strings.HasPrefix(rest, "%f"):
			s, p = x.frontier(s, p+2)
		case len(rest) > 1 && rest[0] == '%' && isDigit(rest[1]):
			s, p = x.backReference(s, int(rest[1])-'1'), p+2
		default:
			item := x.item(p)
			p += len(item)
			if p < len(x.pattern) && strings.IndexByte("?*+-", x.pattern[p]) >= 0 {
				return x.repeated(s, item, p, depth)
			}
			if !x.accepts(item, s) {
				return noMatch
			}
			s++
		}
	}
	return s
}

// repeated matches an item under the quantifier at p, and then the rest of the pattern.
func (x *matcher) repeated(s int, item string, p, depth int) int {
	quantifier, shortest := x.pattern[p], s
	switch quantifier {
	case '-':
		for ; ; s++ {
			if end := x.match(s, p+1, depth); end != noMatch || !x.accepts(item, s) {
				return end
			}
		}
	case '+':
		shortest++
	}
	for x.accepts(item, s) && (quantifier != '?' || s == shortest) {
		s++
	}
	for ; s >= shortest; s-- {
		if end := x.match(s, p+1, depth); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (x *matcher) open(capture span, p, depth int) int {
	if len(x.captures) == maxCaptures {
		x.m.fail("too many captures")
	}
	x.captures = append(x.captures, capture)
	end := x.match(capture.start, p, depth)
	if end == noMatch {
		x.captures = x.captures[:len(x.captures)-1]
	}
	return end
}

func (x *matcher) close(s, p, depth int) int {
	i := len(x.captures) - 1
	for i >= 0 && x.captures[i].end != unfinished {
		i--
	}
	if i < 0 {
		x.m.fail("invalid pattern capture")
	}
	x.captures[i].end = s
	end := x.match(s, p, depth)
	if end == noMatch {
		x.captures[i].end = unfinished
	}
	return end
}

func (x *matcher) balanced(s int, pair string) int {
	if len(pair) < 2 {
		x.m.fail("unbalanced pattern")
	}
	if s == len(x.subject) || x.subject[s] != pair[0] {
		return noMatch
	}
	for open := 1; s+1 < len(x.subject); s++ {
		switch x.subject[s+1] {
		case pair[1]:
			if open--; open == 0 {
				return s + 2
			}
		case pair[0]:
			open++
		}
	}
	return noMatch
}

func (x *matcher) frontier(s, p int) (end, next int) {
	if !strings.HasPrefix(x.pattern[p:], "[") {
		x.m.fail("missing '[' after '%%f' in pattern")
	}
	set := x.item(p)
	var before, after byte
	if s > 0 {
		before = x.subject[s-1]
	}
	if s < len(x.subject) {
		after = x.subject[s]
	}
	if inSet(set, before) || !inSet(set, after) {
		s = noMatch
	}
	return s, p + len(set)
}

func (x *matcher) backReference(s, i int) int {
	if i < 0 || i >= len(x.captures) || x.captures[i].end == unfinished {
		x.m.fail("invalid capture index")
	}
	c := x.captures[i]
	if c.end == positionOnly || !strings.HasPrefix(x.subject[s:], x.subject[c.start:c.end]) {
		return noMatch
	}
	return s + c.end - c.start
}

// item returns the part of the pattern at p that stands for one byte.
func (x *matcher) item(p int) string {
	rest := x.pattern[p:]
	switch rest[0] {
	case '%':
		if len(rest) == 1 {
			x.m.fail("malformed pattern (ends with '%%')")
		}
		return rest[:2]
	case '[':
		first := 1
		if strings.HasPrefix(rest, "[^") {
			first++
		}
		for i := first; i < len(rest); i++ {
			if rest[i] == '%' {
				i++
			} else if rest[i] == ']' && i > first {
				return rest[:i+1]
			}
		}
		x.m.fail("malformed pattern (missing ']')")
	}
	return rest[:1]
}

func (x *matcher) accepts(item string, s int) bool {
	x.m.poll()
	if s == len(x.subject) {
		return false
	}
	switch c := x.subject[s]; item[0] {
	case '.':
		return true
	case '%':
		return inClass(item[1], c)
	case '[':
		return inSet(item, c)
	default:
		return item[0] == c
	}
}

func inSet(set string, c byte) bool {
	set, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for found := false; set != ""; {
		switch {
		case set[0] == '%' && len(set) > 1:
			found, set = inClass(set[1], c), set[2:]
		case len(set) > 2 && set[1] == '-':
			found, set = set[0] <= c && c <= set[2], set[3:]
		default:
			found, set = set[0] == c, set[1:]
		}
		if found {
			return !negated
		}
	}
	return negated
}

func isDigit(c byte) bool  { return c >= '0' && c <= '9' }
func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func inClass(class, c byte) bool {
	var in bool
	switch class | 0x20 {
	case 'a':
		in = isLetter(c)
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = isDigit(c)
	case 'l':
		in = c >= 'a' && c <= 'z'
	case 'p':
		in = c > ' ' && c < 0x7f && !isLetter(c) && !isDigit(c)
	case 's':
		in = strings.IndexByte(spaces, c) >= 0
	case 'u':
		in = c >= 'A' && c <= 'Z'
	case 'w':
		in = isLetter(c) || isDigit(c)
	case 'x':
		in = isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f'
	case 'z':
		in = c == 0
	default:
		return class == c
	}
	return in == (class >= 'a') // A capital is the complement.
}
