package lua

import (
	"bytes"
	"strconv"

	"lockstep/internal/resp"
)

// stringList makes KEYS or ARGV. It stays on the stack.
func (m *machine) stringList(items [][]byte) *table {
	t := m.newTable()
	m.push(t)
	for _, item := range items {
		m.extend(t, m.bytesString(item))
	}
	return t
}

// pushFrame converts the first of frames onto the stack, and returns the others.
func (m *machine) pushFrame(frames []byte, depth int) []byte {
	m.poll()
	if kind := frames[0]; bytes.IndexByte([]byte("*%~|"), kind) < 0 || resp.IsNull(frames) {
		frame, rest := resp.Cut(frames)
		m.push(m.scalar(frame))
		return rest
	}
	if depth > maxReplyDepth {
		m.fault("reached lua stack limit")
	}
	header, rest, _ := bytes.Cut(frames, []byte("\r\n"))
	count, _ := strconv.Atoi(string(header[1:]))
	t := m.newTable()
	m.push(t)
	top := len(m.stack)
	for range count {
		switch rest = m.pushFrame(rest, depth+1); header[0] {
		case '*':
			m.extend(t, m.stack[top])
		case '~':
			m.rawSet(t, m.stack[top], boolean(true))
		default:
			rest = m.pushFrame(rest, depth+1)
			m.rawSet(t, m.stack[top], m.stack[top+1])
		}
		m.setTop(top)
	}
	switch header[0] {
	case '%':
		m.stack[top-1] = m.record("map", t)
	case '~':
		m.stack[top-1] = m.record("set", t)
	case '|': // Scripts do not see attributes.
		m.setTop(top - 1)
		return m.pushFrame(rest, depth+1)
	}
	return rest
}

func (m *machine) scalar(frame []byte) value {
	if frame[0] == '_' {
		return nil
	}
	if resp.IsNull(frame) {
		return boolean(false)
	}
	text := resp.Text(frame)
	switch frame[0] {
	case ':':
		n, _ := parseNumber(string(text))
		return n
	case '#':
		return boolean(text[0] == 't')
	case ',':
		n, _ := parseNumber(string(text))
		return m.record("double", n)
	case '+':
		return m.record("ok", m.bytesString(text))
	case '-', '!':
		t := m.record("err", m.bytesString(text))
		m.rawSet(t, str("ignore_error_stats_update"), boolean(true))
		return t
	case '(':
		return m.record("big_number", m.bytesString(text))
	case '=':
		format, content, _ := bytes.Cut(text, []byte(":"))
		t := m.record("string", m.bytesString(content))
		m.rawSet(t, str("format"), m.bytesString(format))
		return m.record("verbatim_string", t)
	}
	return m.bytesString(text)
}
