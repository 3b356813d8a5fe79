// Package resp writes, reads and takes apart Redis replies, in RESP2 and RESP3.
// A frame is the bytes of one whole reply.
package resp

import "github.com/tidwall/redcon"

// Writer builds replies in the protocol of one client.
type Writer struct {
	Buf   []byte
	RESP3 bool
}

// Status writes a simple string. Line breaks become spaces.
func (w *Writer) Status(s string) { w.Buf = redcon.AppendString(w.Buf, s) }

// Error writes an error whose text starts with its word. Line breaks become spaces.
func (w *Writer) Error(s string) { w.Buf = redcon.AppendError(w.Buf, s) }

// Int writes an integer.
func (w *Writer) Int(n int64) { w.Buf = redcon.AppendInt(w.Buf, n) }

// Bulk writes a binary-safe string.
func (w *Writer) Bulk(s string) { w.Buf = redcon.AppendBulkString(w.Buf, s) }

// Array announces n elements.
func (w *Writer) Array(n int) { w.Buf = redcon.AppendArray(w.Buf, n) }

// Raw writes frames that are already encoded.
func (w *Writer) Raw(frames []byte) { w.Buf = append(w.Buf, frames...) }

// Map announces n pairs, which RESP2 spells as a flat array.
func (w *Writer) Map(n int) {
	if !w.RESP3 {
		w.Array(2 * n)
		return
	}
	at := len(w.Buf)
	w.Array(n)
	w.Buf[at] = '%'
}

// Null writes the reply for no value.
func (w *Writer) Null() { w.null("$-1\r\n") }

// NullArray writes the reply of an aborted EXEC.
func (w *Writer) NullArray() { w.null("*-1\r\n") }

func (w *Writer) null(resp2 string) {
	if w.RESP3 {
		w.Buf = append(w.Buf, "_\r\n"...)
		return
	}
	w.Buf = append(w.Buf, resp2...)
}

// Command encodes a request.
func Command[T string | []byte](args ...T) []byte {
	const framing = len("$536870912\r\n\r\n")
	size := framing
	for _, arg := range args {
		size += len(arg) + framing
	}
	buf := redcon.AppendArray(make([]byte, 0, size), len(args))
	for _, arg := range args {
		buf = redcon.AppendBulk(buf, []byte(arg))
	}
	return buf
}
