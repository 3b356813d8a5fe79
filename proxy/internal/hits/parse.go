package hits

import (
	"bytes"

	"lockstep/internal/mapping/keypattern"
	"lockstep/internal/resp"
)

const (
	getHeader  = "*2\r\n$3\r\n"
	argumentAt = len(getHeader + "GET\r\n")
)

// cutGet splits off a whole GET of a key of 1 to 9,999 bytes, and returns the key with and without its framing.
// For any other input, all three results are nil.
func cutGet(input []byte) (argument, key, rest []byte) {
	const name = len(getHeader)
	if len(input) < argumentAt || string(input[:name]) != getHeader ||
		input[name]|0x20 != 'g' || input[name+1]|0x20 != 'e' || input[name+2]|0x20 != 't' || string(input[name+3:argumentAt]) != "\r\n" {
		return nil, nil, nil
	}
	input = input[argumentAt:]
	end, _ := resp.ShortStrings(input, 1)
	if end == 0 || input[1] == '0' { // Redis refuses a padded length.
		return nil, nil, nil
	}
	return input[:end], input[bytes.IndexByte(input, '\n')+1 : end-2], input[end:]
}

// beginsAlike reports whether input begins with the given GET, but for other digits in place of those that end its key.
func beginsAlike(input, get []byte, digits int) bool {
	end := len(get) - len("\r\n")
	return len(input) >= len(get) && string(input[:end-digits]) == string(get[:end-digits]) &&
		keypattern.IsPlainInteger(input[end-digits:end]) && string(input[end:end+2]) == "\r\n"
}
