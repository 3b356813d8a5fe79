package resp

import (
	"bufio"
	"errors"
	"io"
	"slices"
)

// ErrTooLarge means that a frame was read to its end but not kept. The stream is still in step.
var ErrTooLarge = errors.New("reply too large")

var errMalformed = errors.New("malformed reply")

const maxLine = 64 << 20

// Reader copies frames from a stream without decoding them.
type Reader struct {
	in   *bufio.Reader
	long []byte
}

// NewReader returns a Reader with a buffer of the given size.
func NewReader(r io.Reader, size int) *Reader { return &Reader{in: bufio.NewReaderSize(r, size)} }

// Buffered returns the number of bytes that can be read without waiting.
func (r *Reader) Buffered() int { return r.in.Buffered() }

// Unread returns those bytes, which are valid until the next read.
func (r *Reader) Unread() []byte {
	buffered, _ := r.in.Peek(r.in.Buffered())
	return buffered
}

// Peek waits for the next frame and returns its type byte.
func (r *Reader) Peek() (byte, error) {
	b, err := r.in.Peek(1)
	if err != nil {
		return 0, err
	}
	return b[0], nil
}

// Enter consumes the first line of an aggregate and returns the number of frames inside.
func (r *Reader) Enter() (int, error) {
	line, err := r.line()
	if err != nil {
		return 0, err
	}
	_, children, ok := measure(line)
	if !ok {
		return 0, errMalformed
	}
	return children, nil
}

// AppendShort adds to dst as many short strings as have already come, up to most, and says how many.
func (r *Reader) AppendShort(dst []byte, most int) (_ []byte, count int) {
	buffered := r.Unread()
	size, count := ShortStrings(buffered, most)
	dst = append(dst, buffered[:size]...)
	_, _ = r.in.Discard(size) // They are buffered.
	return dst, count
}

// Append adds the next frame to dst, unless that would make dst longer than limit.
// With any error, dst comes back as it was.
func (r *Reader) Append(dst []byte, limit int) ([]byte, error) {
	buffered := r.Unread()
	if size := shortString(buffered); size > 0 && len(dst)+size <= limit {
		dst = append(dst, buffered[:size]...)
		_, err := r.in.Discard(size)
		return dst, err
	}
	start, keep := len(dst), true
	for open := 1; open > 0; open-- {
		line, err := r.line()
		if err != nil {
			return dst[:start], err
		}
		payload, children, ok := measure(line)
		if !ok {
			return dst[:start], errMalformed
		}
		open += children
		if keep = keep && len(dst)+len(line)+payload <= limit; keep {
			dst = slices.Grow(append(dst, line...), payload)
			_, err = io.ReadFull(r.in, dst[len(dst):len(dst)+payload])
			dst = dst[:len(dst)+payload]
			if err == nil && string(dst[len(dst)-2:]) != "\r\n" {
				err = errMalformed
			}
		} else {
			_, err = r.in.Discard(payload)
		}
		if err != nil {
			return dst[:start], err
		}
	}
	if !keep {
		return dst[:start], ErrTooLarge
	}
	return dst, nil
}

// line is valid until the next read. Scripts and MONITOR can send lines longer than the buffer.
func (r *Reader) line() ([]byte, error) {
	r.long = nil
	for len(r.long) < maxLine {
		part, err := r.in.ReadSlice('\n')
		if !errors.Is(err, bufio.ErrBufferFull) {
			if r.long != nil {
				part = append(r.long, part...)
			}
			return part, err
		}
		r.long = append(r.long, part...)
	}
	return nil, errMalformed
}
