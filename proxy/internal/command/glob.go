package command

// matchGlob applies Redis's glob rules, byte by byte. On a mismatch it goes back only to the latest star,
// which loses no match and reads the pattern at most once for each byte of the name.
func matchGlob(pattern []byte, name string) bool {
	var afterStar []byte
	starEnd := -1 // where in name the latest star's match ends
	for i := 0; i < len(name); {
		if len(pattern) > 0 && pattern[0] == '*' {
			pattern = pattern[1:]
			afterStar, starEnd = pattern, i
			continue
		}
		if rest, ok := matchByte(pattern, name[i]); ok {
			pattern = rest
			i++
			continue
		}
		if starEnd < 0 {
			return false
		}
		starEnd++
		pattern, i = afterStar, starEnd
	}
	for len(pattern) > 0 && pattern[0] == '*' {
		pattern = pattern[1:]
	}
	return len(pattern) == 0
}

// matchByte consumes one element of a pattern that does not start with a star.
func matchByte(pattern []byte, b byte) (rest []byte, ok bool) {
	switch {
	case len(pattern) == 0:
		return nil, false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchClass(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	}
	return pattern[1:], pattern[0] == b
}

// matchClass starts after the opening bracket. As in Redis, the pattern's end closes a class,
// and a range may run backwards or end in a bracket.
func matchClass(class []byte, b byte) (rest []byte, ok bool) {
	negated := len(class) > 0 && class[0] == '^'
	if negated {
		class = class[1:]
	}
	found := false
	for len(class) > 0 {
		low, high, width := class[0], class[0], 1
		switch {
		case class[0] == ']':
			return class[1:], found != negated
		case class[0] == '\\' && len(class) > 1:
			low, high, width = class[1], class[1], 2
		case len(class) > 2 && class[1] == '-':
			high, width = class[2], 3
		}
		// Redis compares C chars, which are signed on x86-64.
		found = found || min(int8(low), int8(high)) <= int8(b) && int8(b) <= max(int8(low), int8(high))
		class = class[width:]
	}
	return nil, found != negated
}
