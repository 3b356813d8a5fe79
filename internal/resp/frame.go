package resp

import "bytes"

// The functions here take whole frames, as Reader and Writer produce them.

// IsError reports whether the frame is an error.
func IsError(frame []byte) bool { return frame[0] == '-' || frame[0] == '!' }

// IsNull reports whether the frame is a null of either protocol.
func IsNull(frame []byte) bool {
	return frame[0] == '_' || (frame[0] == '$' || frame[0] == '*') && frame[1] == '-'
}

// IsValue reports whether the frame is a bulk string that is not null.
func IsValue(frame []byte) bool { return frame[0] == '$' && frame[1] != '-' }

// Text returns the content of a string, an error or a number, and nil for a null or an aggregate.
func Text(frame []byte) []byte {
	line := firstLine(frame)
	payload, children, _ := measure(line)
	switch {
	case payload > 0:
		return frame[len(line) : len(line)+payload-2]
	case children > 0 || IsNull(frame) || isAggregate(frame[0]):
		return nil
	}
	return line[1 : len(line)-2]
}

// Int returns the value of an integer frame, and 0 for any other.
func Int(frame []byte) int {
	if frame[0] != ':' {
		return 0
	}
	n, _ := number(firstLine(frame))
	return n
}

// Elements returns the frames inside an aggregate, a map's keys and values in turn.
func Elements(frame []byte) [][]byte {
	line := firstLine(frame)
	_, children, _ := measure(line)
	elements := make([][]byte, children)
	rest := frame[len(line):]
	for i := range elements {
		elements[i], rest = Cut(rest)
	}
	return elements
}

// Cut splits the first frame off a run of frames.
func Cut(frames []byte) (frame, rest []byte) {
	end := shortString(frames)
	if end > 0 {
		return frames[:end:end], frames[end:]
	}
	for open := 1; open > 0; open-- {
		line := firstLine(frames[end:])
		payload, children, _ := measure(line)
		end += len(line) + payload
		open += children
	}
	return frames[:end:end], frames[end:]
}

// shortString measures a whole bulk string of under 10,000 bytes at the start of b, as most hits are. Otherwise it gives zero.
func shortString(b []byte) int {
	if len(b) < 6 || b[0] != '$' {
		return 0
	}
	n, at := 0, 1
	for ; at < 5 && b[at]-'0' <= 9; at++ {
		n = 10*n + int(b[at]-'0')
	}
	if end := at + n + 4; at > 1 && end <= len(b) && string(b[at:at+2]) == "\r\n" && string(b[end-2:end]) == "\r\n" {
		return end
	}
	return 0
}

// ShortStrings measures the run of such strings, up to most of them, at the start of any bytes.
func ShortStrings(b []byte, most int) (size, count int) {
	for ; count < most; count++ {
		n := shortString(b[size:])
		if n == 0 {
			break
		}
		size += n
	}
	return size, count
}

func firstLine(frame []byte) []byte { return frame[:bytes.IndexByte(frame, '\n')+1] }

func isAggregate(kind byte) bool {
	return kind == '*' || kind == '%' || kind == '~' || kind == '>' || kind == '|'
}

// measure says what follows a frame's first line: bytes of payload, or frames.
func measure(line []byte) (payload, children int, ok bool) {
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return 0, 0, false
	}
	switch line[0] {
	case '+', '-', ':', '_', '#', ',', '(':
		return 0, 0, true
	}
	n, ok := number(line)
	switch {
	case !ok || n > 1<<40:
		return 0, 0, false
	case n < 0:
		return 0, 0, n == -1 && (line[0] == '$' || line[0] == '*')
	}
	switch line[0] {
	case '$', '=', '!':
		return n + 2, 0, true
	case '*', '~', '>':
		return 0, n, true
	case '%':
		return 0, 2 * n, true
	case '|': // Attributes are a prefix of the frame that they describe.
		return 0, 2*n + 1, true
	}
	return 0, 0, false
}

func number(line []byte) (int, bool) {
	digits, sign := line[1:len(line)-2], 1
	if len(digits) > 0 && digits[0] == '-' {
		digits, sign = digits[1:], -1
	}
	n := 0
	for _, d := range digits {
		if d < '0' || d > '9' {
			return 0, false
		}
		n = n*10 + int(d-'0')
	}
	// More digits could wrap round to a plausible length, and IsNull would take "-0" for a null.
	return sign * n, len(digits) > 0 && len(digits) <= 19 && (sign > 0 || n != 0)
}

// Aborts reports whether a reply inside MULTI means that EXEC will fail. Redis forgives a nested
// MULTI or WATCH; Valkey 9 refuses them in other words, and does not.
func Aborts(frame []byte) bool {
	return IsError(frame) && !bytes.HasPrefix(frame, []byte("-ERR MULTI calls ")) && !bytes.HasPrefix(frame, []byte("-ERR WATCH in"))
}
