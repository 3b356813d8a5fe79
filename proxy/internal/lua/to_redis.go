package lua

import (
	"fmt"
	"strings"

	"lockstep/internal/resp"
)

const (
	// maxReplyDepth is where Redis runs out of Lua stack, and writes an error in place of an element.
	maxReplyDepth = 7994
	// frameSize is charged for each frame of the reply, besides its text.
	frameSize = 16
)

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// replyLine makes text fit for a status or an error. As in Redis, a zero byte ends it.
func replyLine(text str) string {
	line, _, _ := strings.Cut(string(text), "\x00")
	return lineBreaks.Replace(line)
}

func (m *machine) writeReply(w *resp.Writer, v value, depth int) {
	m.poll()
	m.hold(frameSize)
	if depth > maxReplyDepth {
		w.Error("ERR reached lua stack limit")
		return
	}
	switch v := v.(type) {
	case str:
		m.hold(len(v))
		w.Bulk(string(v))
	case number:
		w.Int(v.truncate())
	case boolean:
		m.writeBoolean(w, v)
	case *table:
		if !m.writeTagged(w, v, depth) {
			n := 0
			for n < len(v.array) && v.array[n] != nil {
				n++
			}
			w.Array(n)
			for _, element := range v.array[:n] {
				m.writeReply(w, element, depth+1)
			}
		}
	default:
		w.Null()
	}
}

// writeBoolean depends on the script's protocol as well as the client's.
func (m *machine) writeBoolean(w *resp.Writer, b boolean) {
	switch {
	case m.resp3 && w.RESP3:
		w.Buf = fmt.Appendf(w.Buf, "#%.1s\r\n", display(b))
	case bool(b):
		w.Int(1)
	case m.resp3:
		w.Int(0)
	default:
		w.Null()
	}
}

// writeTagged writes t if it has a field, such as "ok" or "map", that makes it other than an array.
func (m *machine) writeTagged(w *resp.Writer, t *table, depth int) bool {
	verbatim := field(t, "verbatim_string")
	format, hasFormat := field(verbatim, "format").(str)
	if text, ok := field(t, "err").(str); ok {
		m.hold(len(text))
		w.Error(replyLine(text))
	} else if text, ok := field(t, "ok").(str); ok {
		m.hold(len(text))
		w.Status(replyLine(text))
	} else if n, ok := field(t, "double").(number); ok {
		m.writeNumeral(w, ',', n.format(17))
	} else if digits, ok := field(t, "big_number").(str); ok {
		m.writeNumeral(w, '(', lineBreaks.Replace(string(digits)))
	} else if text, ok := field(verbatim, "string").(str); ok && hasFormat {
		m.writeVerbatim(w, format, text)
	} else if pairs, ok := field(t, "map").(*table); ok {
		w.Map(countPairs(pairs))
		for key, v := range pairs.all {
			m.writeReply(w, key, depth+3)
			m.writeReply(w, v, depth+3)
		}
	} else if members, ok := field(t, "set").(*table); ok {
		at := len(w.Buf)
		if w.Array(countPairs(members)); w.RESP3 {
			w.Buf[at] = '~'
		}
		for member := range members.all {
			m.writeReply(w, member, depth+3)
		}
	} else {
		return false
	}
	return true
}

func countPairs(t *table) (n int) {
	for range t.all {
		n++
	}
	return n
}

func (m *machine) writeNumeral(w *resp.Writer, kind byte, text string) {
	m.hold(len(text))
	if w.RESP3 {
		w.Buf = fmt.Appendf(w.Buf, "%c%s\r\n", kind, text)
	} else {
		w.Bulk(text)
	}
}

func (m *machine) writeVerbatim(w *resp.Writer, format, text str) {
	m.hold(len(text))
	if !w.RESP3 {
		w.Bulk(string(text))
		return
	}
	at := len(w.Buf)
	w.Bulk(string((format[:min(3, len(format))] + "   ")[:3] + ":" + text))
	w.Buf[at] = '='
}
