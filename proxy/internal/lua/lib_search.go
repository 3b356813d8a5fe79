package lua

import "strings"

// newMatcher takes the subject and the pattern from the first two arguments.
func newMatcher(a args) (x *matcher, anchored bool) {
	x = &matcher{m: a.m, subject: a.string(1)}
	x.pattern, anchored = strings.CutPrefix(a.string(2), "^")
	return x, anchored
}

// search returns the first match at or after s.
func (x *matcher) search(s int, anchored bool) (span, bool) {
	for ; s <= len(x.subject); s++ {
		if end := x.matchAt(s); end != noMatch || anchored {
			return span{s, end}, end != noMatch
		}
	}
	return span{}, false
}

// capture returns a capture. In a pattern that has none, the first is the whole match.
func (x *matcher) capture(i int, whole span) value {
	c := whole
	if i < len(x.captures) {
		c = x.captures[i]
	} else if i > 0 {
		x.m.fail("invalid capture index")
	}
	switch c.end {
	case unfinished:
		x.m.fail("unfinished capture")
	case positionOnly:
		return number(c.start + 1)
	}
	return x.m.newString(x.subject[c.start:c.end])
}

func (x *matcher) pushCaptures(whole span) {
	for i := range max(1, len(x.captures)) {
		x.m.push(x.capture(i, whole))
	}
}

func (x *matcher) offset(position int) int {
	return min(max(0, absolute(position, len(x.subject))-1), len(x.subject))
}

// searchPlain does not use strings.Index, which can take quadratic time and cannot be stopped.
func (x *matcher) searchPlain(s int, text string) (span, bool) {
	for ; s+len(text) <= len(x.subject); s++ {
		x.m.poll()
		skip := strings.Index(x.subject[s:], text[:min(len(text), 16)])
		if skip < 0 {
			break
		}
		if s += skip; strings.HasPrefix(x.subject[s:], text) {
			return span{s, s + len(text)}, true
		}
	}
	return span{}, false
}

func stringFind(m *machine, a args) {
	x, anchored := newMatcher(a)
	start := x.offset(a.intOr(3, 1))
	var whole span
	var found bool
	if text := a.string(2); truthy(a.at(4)) || !strings.ContainsAny(text, "^$*+?.([%-") {
		whole, found = x.searchPlain(start, text)
	} else {
		whole, found = x.search(start, anchored)
	}
	if !found {
		m.push(nil)
		return
	}
	m.pushAll(number(whole.start+1), number(whole.end))
	if len(x.captures) > 0 {
		x.pushCaptures(whole)
	}
}

func stringMatch(m *machine, a args) {
	x, anchored := newMatcher(a)
	if whole, found := x.search(x.offset(a.intOr(3, 1)), anchored); found {
		x.pushCaptures(whole)
	} else {
		m.push(nil)
	}
}

// stringGmatch keeps its state in upvalues, where the meter sees it.
func stringGmatch(m *machine, a args) {
	m.charge(functionSize + 3*cellSize)
	state := []*cell{{value: str(a.string(1))}, {value: str(a.string(2))}, {value: number(0)}}
	m.push(&function{native: gmatchStep, upvalues: state})
}

func gmatchStep(m *machine, _ args) {
	subject, pattern, next := m.running.upvalues[0], m.running.upvalues[1], m.running.upvalues[2]
	x := &matcher{m: m, subject: string(subject.value.(str)), pattern: string(pattern.value.(str))}
	if whole, found := x.search(int(next.value.(number)), false); found {
		next.value = number(max(whole.end, whole.start+1))
		x.pushCaptures(whole)
	}
}

func stringGsub(m *machine, a args) {
	x, anchored := newMatcher(a)
	with, limit := a.at(3), a.intOr(4, len(x.subject)+1)
	if kind := typeName(with); !isText(with) && kind != "table" && kind != "function" {
		a.reject(3, "string/function/table expected")
	}
	if anchored {
		limit = min(limit, 1)
	}
	b, copied, count := builder{m: m}, 0, 0
	for next := 0; count < limit; count++ {
		whole, found := x.search(next, anchored)
		if !found {
			break
		}
		b.add(x.subject[copied:whole.start])
		x.replace(&b, whole, with)
		copied, next = whole.end, max(whole.end, whole.start+1)
	}
	b.add(x.subject[copied:])
	m.pushAll(b.done(), number(count))
}

func (x *matcher) replace(b *builder, whole span, with value) {
	var result value
	switch m := x.m; with.(type) {
	case *table:
		result = m.index(with, x.capture(0, whole), "")
	case *function:
		at := len(m.stack)
		m.push(with)
		x.pushCaptures(whole)
		m.call(at, "")
		result = m.take(at)
	default:
		template, _ := toString(with)
		x.expand(b, whole, string(template))
		return
	}
	if text, ok := toString(result); ok {
		b.add(string(text))
	} else if truthy(result) {
		x.m.fail("invalid replacement value (a %s)", typeName(result))
	} else {
		b.add(x.subject[whole.start:whole.end])
	}
}

func (x *matcher) expand(b *builder, whole span, template string) {
	for {
		literal, rest, found := strings.Cut(template, "%")
		b.add(literal)
		switch {
		case !found:
			return
		case rest == "":
			b.add("\x00") // Lua reads the string's terminator.
			return
		case rest[0] == '0':
			b.add(x.subject[whole.start:whole.end])
		case isDigit(rest[0]):
			b.add(string(display(x.capture(int(rest[0]-'1'), whole))))
		default:
			b.add(rest[:1])
		}
		template = rest[1:]
	}
}
