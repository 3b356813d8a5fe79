package lua

// args are the arguments of a library function. Methods count them from 1, as error messages do.
type args struct {
	m      *machine
	values []value
}

func (a args) count() int { return len(a.values) }

func (a args) at(i int) value {
	if i > len(a.values) {
		return nil
	}
	return a.values[i-1]
}

func (a args) reject(i int, why string) {
	name := a.m.running.name
	if a.m.lineAt(1) == 0 {
		name = "?"
	}
	a.m.fail("bad argument #%d to '%s' (%s)", i, name, why)
}

func (a args) expect(ok bool, i int, kind string) {
	if ok {
		return
	}
	got := typeName(a.at(i))
	if i > len(a.values) {
		got = "no value"
	}
	a.reject(i, kind+" expected, got "+got)
}

// required returns an argument of any type.
func (a args) required(i int) value {
	if i > len(a.values) {
		a.reject(i, "value expected")
	}
	return a.at(i)
}

// table returns the first argument, which is where every function takes its table.
func (a args) table() *table {
	t, ok := a.at(1).(*table)
	a.expect(ok, 1, "table")
	return t
}

func (a args) function(i int) *function {
	f, ok := a.at(i).(*function)
	a.expect(ok, i, "function")
	return f
}

func (a args) string(i int) string {
	s, ok := toString(a.at(i))
	a.expect(ok, i, "string")
	return string(s)
}

func (a args) number(i int) number {
	a.m.poll() // Each of very many arguments may be a very long numeral.
	n, ok := toNumber(a.at(i))
	a.expect(ok, i, "number")
	return n
}

func (a args) float(i int) float64 { return float64(a.number(i)) }

// int is clamped, so that sums and differences of arguments cannot overflow.
func (a args) int(i int) int { return int(min(max(a.number(i).truncate(), -1<<53), 1<<53)) }

func (a args) intOr(i, absent int) int {
	if a.at(i) == nil {
		return absent
	}
	return a.int(i)
}
