package lua

import (
	"cmp"
	"fmt"
)

// raised is the panic of a Lua error.
type raised struct {
	value value
	line  int
}

// origin says where a value came from, such as "local 'x'", for error messages. It may be empty.
type origin string

// abort ends the run. No pcall catches it.
func (m *machine) abort(err error) {
	m.fatal = err
	panic(err)
}

// lineAt returns the line of the running function at level 0, of its caller at 1, and so on.
func (m *machine) lineAt(level int) int {
	switch {
	case level == 0:
		return m.line
	case level < 0 || level > len(m.callers):
		return 0
	}
	return m.callers[len(m.callers)-level]
}

func (m *machine) raise(v value) { panic(raised{v, cmp.Or(m.line, m.lineAt(1))}) }

func (m *machine) raiseAt(level int, text string) {
	if line := m.lineAt(level); line > 0 {
		text = fmt.Sprintf("%s:%d: %s", chunkName, line, text)
	}
	m.raise(m.newString(text))
}

// fault raises an error of the language itself.
func (m *machine) fault(text string) { m.raiseAt(0, text) }

// fail raises an error of a library function, at its caller's line.
func (m *machine) fail(format string, a ...any) { m.raiseAt(1, fmt.Sprintf(format, a...)) }

func (m *machine) typeFault(action string, v value, name origin) {
	if name == "" {
		m.fault(fmt.Sprintf("attempt to %s a %s value", action, typeName(v)))
	}
	m.fault(fmt.Sprintf("attempt to %s %s (a %s value)", action, name, typeName(v)))
}

// try is call, except that a Lua error leaves its value in place of the results.
func (m *machine) try(at int) (ok bool) {
	caller, held, depth := m.frame, m.held, len(m.callers)
	defer func() {
		if ok || m.fatal != nil {
			return
		}
		cause := recover()
		e, isLua := cause.(raised)
		if !isLua {
			panic(cause)
		}
		m.frame, m.held, m.callers = caller, held, m.callers[:depth]
		m.setTop(at)
		m.push(e.value)
	}()
	m.call(at, "")
	return true
}
