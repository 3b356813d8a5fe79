package command

import (
	"bytes"
	"strconv"
)

// parseInt accepts only an integer's one canonical spelling, as Redis does: no plus, no padding, no "-0".
func parseInt[T string | []byte](s T) (int64, bool) {
	var canonical [len("-9223372036854775808")]byte
	if len(s) > len(canonical) {
		return 0, false
	}
	n, err := strconv.ParseInt(string(s), 10, 64)
	return n, err == nil && string(strconv.AppendInt(canonical[:0], n, 10)) == string(s)
}

// option returns an argument in lower case, or "" if it is too long to be a keyword.
func option(arg []byte) string {
	var folded [len("novalues")]byte
	if arg = beforeNUL(arg); len(arg) > len(folded) {
		return ""
	}
	for i, b := range arg {
		folded[i] = lower(b)
	}
	return string(folded[:len(arg)])
}

// beforeNUL is for the arguments that Redis reads as C strings.
func beforeNUL(arg []byte) []byte {
	before, _, _ := bytes.Cut(arg, []byte{0})
	return before
}

// lower folds only ASCII. Unicode's rules would take the Kelvin sign for a K.
func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}
