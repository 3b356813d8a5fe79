package hits

const getHeader = "*2\r\n$3\r\n"

// cutGet splits off a whole GET of a key of 1 to 999 bytes, and returns the key with and without its framing.
// For any other input, all three results are nil.
func cutGet(input []byte) (argument, key, rest []byte) {
	const name, keyAt = len(getHeader), len(getHeader + "GET\r\n")
	if len(input) < keyAt+len("$1\r\nk\r\n") || string(input[:name]) != getHeader ||
		input[name]|0x20 != 'g' || input[name+1]|0x20 != 'e' || input[name+2]|0x20 != 't' || string(input[name+3:keyAt+1]) != "\r\n$" {
		return nil, nil, nil
	}
	input = input[keyAt:]
	size, at := 0, 1
	for ; at <= 3 && input[at]-'0' <= 9; at++ {
		size = 10*size + int(input[at]-'0')
	}
	end := at + size + 4
	if size == 0 || input[1] == '0' || end > len(input) || string(input[at:at+2]) != "\r\n" || string(input[end-2:end]) != "\r\n" {
		return nil, nil, nil
	}
	return input[:end], input[at+2 : end-2], input[end:]
}
