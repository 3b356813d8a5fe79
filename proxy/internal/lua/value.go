package lua

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// value is a Lua value. Lua's nil is Go's, and == is Lua's raw equality.
type value interface{ kind() string }

type (
	boolean bool
	number  float64
	// str never shares memory with a longer string, which the meter would not see.
	str string
	// jsonNull is cjson.null.
	jsonNull struct{}
)

// function is a Lua closure, or a library function if native is set.
type function struct {
	proto    *prototype
	upvalues []*cell
	native   native
	name     string
	mark     int
}

// native is a library function. It pushes its results.
type native func(m *machine, a args)

// cell holds a local that a closure captures. It takes the local's slot, and scripts never see it.
type cell struct {
	value value
	mark  int
}

func (boolean) kind() string   { return "boolean" }
func (number) kind() string    { return "number" }
func (str) kind() string       { return "string" }
func (jsonNull) kind() string  { return "userdata" }
func (*function) kind() string { return "function" }
func (*table) kind() string    { return "table" }
func (*cell) kind() string     { return "cell" }

func typeName(v value) string {
	if v == nil {
		return "nil"
	}
	return v.kind()
}

func truthy(v value) bool {
	b, isBoolean := v.(boolean)
	return v != nil && (!isBoolean || bool(b))
}

// toNumber converts as arithmetic does.
func toNumber(v value) (number, bool) {
	if s, ok := v.(str); ok {
		return parseNumber(string(s))
	}
	n, ok := v.(number)
	return n, ok
}

// toString converts as concatenation does.
func toString(v value) (str, bool) {
	if n, ok := v.(number); ok {
		return str(n.format(14)), true
	}
	s, ok := v.(str)
	return s, ok
}

// display is tostring without the metamethod.
func display(v value) str {
	switch v := v.(type) {
	case nil:
		return "nil"
	case boolean:
		return str(strconv.FormatBool(bool(v)))
	case jsonNull:
		return "userdata: (nil)"
	case *table, *function:
		return str(fmt.Sprintf("%s: %p", v.kind(), v))
	}
	s, _ := toString(v)
	return s
}

const spaces = " \t\n\v\f\r"

// parseNumber accepts what C's strtod does, between spaces.
func parseNumber(s string) (number, bool) {
	s = strings.Trim(s, spaces)
	if strings.Contains(s, "_") {
		return 0, false
	}
	if strings.ContainsAny(s, "xX") && !strings.ContainsAny(s, "pP") {
		s += "p0"
	}
	f, err := strconv.ParseFloat(s, 64)
	return number(f), err == nil || errors.Is(err, strconv.ErrRange)
}

// format is C's %g with that many digits.
func (n number) format(digits int) string {
	f := float64(n)
	if n.finite() {
		return strconv.FormatFloat(f, 'g', digits, 64)
	}
	text := "inf"
	if math.IsNaN(f) {
		text = "nan"
	}
	if math.Signbit(f) {
		return "-" + text
	}
	return text
}

func (n number) finite() bool { return math.Abs(float64(n)) <= math.MaxFloat64 }

// truncate is C's cast on x86-64, which gives the least integer for whatever does not fit.
func (n number) truncate() int64 {
	if n >= -(1<<63) && n < 1<<63 {
		return int64(n)
	}
	return math.MinInt64
}
