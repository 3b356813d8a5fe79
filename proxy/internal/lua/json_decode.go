package lua

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonToken has the name that cjson's errors give it, or else says what is wrong with the text.
type jsonToken struct {
	name  string
	start int
	value value // of a scalar
}

var jsonPunctuation = map[byte]string{
	'{': "T_OBJ_BEGIN", '}': "T_OBJ_END", '[': "T_ARR_BEGIN", ']': "T_ARR_END", ':': "T_COLON", ',': "T_COMMA", 0: "T_END",
}

type jsonDecoder struct {
	m    *machine
	text string
	at   int
}

func jsonDecode(m *machine, a args) {
	if a.count() != 1 {
		a.reject(1, "expected 1 argument")
	}
	d := jsonDecoder{m: m, text: a.string(1)}
	if len(d.text) >= 2 && (d.text[0] == 0 || d.text[1] == 0) {
		m.fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d.push(d.next(), 1)
	d.expect(d.next(), "T_END", "the end")
}

func (d *jsonDecoder) expect(t jsonToken, name, description string) {
	if t.name != name {
		d.m.fail("Expected %s but found %s at character %d", description, t.name, t.start+1)
	}
}

// push decodes the value that starts with t onto the stack, where the meter sees it grow.
func (d *jsonDecoder) push(t jsonToken, depth int) {
	if t.value != nil {
		d.m.push(t.value)
		return
	}
	isObject, end, description := t.name == "T_OBJ_BEGIN", "T_OBJ_END", "comma or object end"
	if !isObject {
		d.expect(t, "T_ARR_BEGIN", "value")
		end, description = "T_ARR_END", "comma or array end"
	}
	if depth > maxJSONDepth {
		d.m.fail("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	result := d.m.newTable()
	d.m.push(result)
	if t = d.next(); t.name == end {
		return
	}
	for top := len(d.m.stack); ; t = d.next() {
		if isObject {
			d.expect(t, "T_STRING", "object key string")
			d.m.push(t.value)
			d.expect(d.next(), "T_COLON", "colon")
			t = d.next()
		} else {
			d.m.push(number(len(result.array) + 1))
		}
		d.push(t, depth+1)
		d.m.rawSet(result, d.m.stack[top], d.m.stack[top+1])
		d.m.setTop(top)
		if t = d.next(); t.name == end {
			return
		}
		d.expect(t, "T_COMMA", description)
	}
}

func (d *jsonDecoder) next() jsonToken {
	d.m.poll()
	rest := strings.TrimLeft(d.text[d.at:], " \t\n\r")
	d.at = len(d.text) - len(rest)
	token := func(name string, length int, v value) jsonToken {
		d.at += length
		return jsonToken{name, d.at - length, v}
	}
	switch {
	case rest == "":
		return token("T_END", 0, nil)
	case rest[0] == '"':
		return d.string()
	case jsonPunctuation[rest[0]] != "":
		return token(jsonPunctuation[rest[0]], 1, nil)
	case strings.HasPrefix(rest, "true"):
		return token("T_BOOLEAN", 4, boolean(true))
	case strings.HasPrefix(rest, "false"):
		return token("T_BOOLEAN", 5, boolean(false))
	case strings.HasPrefix(rest, "null"):
		return token("T_NULL", 4, jsonNull{})
	}
	// Like cjson, this takes all that strtod does: hexadecimal, a plus sign, inf and nan.
	length := len(rest) - len(strings.TrimLeft(rest, "0123456789+-.abcdefinptxyABCDEFINPTXY"))
	if n, ok := parseNumber(rest[:length]); ok && rest[0] != '.' {
		return token("T_NUMBER", length, n)
	}
	if isDigit(rest[0]) || rest[0] == '-' || rest[0] == '+' {
		return token("invalid number", 0, nil)
	}
	return token("invalid token", 0, nil)
}

func (d *jsonDecoder) string() jsonToken {
	start := d.at
	var text []byte // No longer than its source.
	for d.at++; d.at < len(d.text) && d.text[d.at] != 0; {
		d.m.poll()
		switch rest := d.text[d.at:]; {
		case rest[0] == '"':
			d.at++
			return jsonToken{"T_STRING", start, d.m.bytesString(text)}
		case rest[0] != '\\':
			text, d.at = append(text, rest[0]), d.at+1
		case strings.HasPrefix(rest, `\u`):
			r, length := unicodeEscape(rest)
			if length == 0 {
				return jsonToken{name: "invalid unicode escape code", start: d.at}
			}
			text, d.at = utf8.AppendRune(text, r), d.at+length
		default:
			i := strings.IndexAny(`"\/bfnrt`, rest[1:min(2, len(rest))])
			if i < 0 {
				return jsonToken{name: "invalid escape code", start: d.at}
			}
			text, d.at = append(text, "\"\\/\b\f\n\r\t"[i]), d.at+2
		}
	}
	return jsonToken{name: "unexpected end of string", start: d.at}
}

// unicodeEscape reads \uXXXX, or a surrogate pair of them. The length is 0 if there is neither.
func unicodeEscape(s string) (r rune, length int) {
	unit := func(s string) (rune, bool) {
		if len(s) < 6 || s[:2] != `\u` {
			return 0, false
		}
		n, err := strconv.ParseUint(s[2:6], 16, 16)
		return rune(n), err == nil
	}
	r, ok := unit(s)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	low, _ := unit(s[6:])
	if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}
