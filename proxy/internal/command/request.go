package command

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command/catalog"
)

// Request is a command that is not served on mapped keys, with what both tables say of it.
type Request struct {
	redcon.Command
	Name string // in lower case, without a subcommand
	Spec *Spec
	Info *catalog.Command // nil if Redis does not know it
	Keys []int            // the positions of the arguments that are or may be keys
}

// NewRequest looks only in this package's table.
func NewRequest(cmd redcon.Command) Request {
	name := Word(cmd.Args[0])
	return Request{Command: cmd, Name: name, Spec: Find(name)}
}

// Describe adds what Redis says of the command. Its table may be a moment behind a new module, so
// any argument of an unknown command may be a key.
func (r *Request) Describe(info *catalog.Command) {
	if r.Info = info; info != nil {
		r.Keys = info.Keys(nil, r.Args)
		return
	}
	for at := 1; at < len(r.Args) && !r.Spec.Offline; at++ {
		r.Keys = append(r.Keys, at)
	}
}

// Route settles ByKeys. An unknown command may be a renamed MONITOR, or an HTTP request, on which Redis hangs up.
func (r Request) Route() Route {
	switch route := r.Spec.Route; {
	case route > Shared:
		return route
	case r.Info == nil, r.Info.Blocking, r.Info.Module, route == ByKeys && len(r.Keys) == 0:
		return Private
	}
	return Shared
}

// MayWrite reports whether CLIENT PAUSE WRITE holds a command back. It is true when in doubt.
func MayWrite(info *catalog.Command) bool {
	return info == nil || info.Write || info.Module || !strings.Contains(info.Name, "|") && Find(info.Name).replicated
}

// Sub returns the subcommand in lower case.
func (r Request) Sub() string {
	if len(r.Args) < 2 {
		return ""
	}
	return Word(r.Args[1])
}

// Word reads a name or an option as Redis compares it: in any case, and only up to a NUL.
func Word(arg []byte) string {
	arg, _, _ = bytes.Cut(arg[:min(len(arg), 128)], []byte{0})
	return strings.ToLower(string(arg))
}

// Int accepts only the canonical spelling, as Redis does.
func Int(arg []byte) (int, bool) {
	n, err := strconv.Atoi(string(arg))
	return n, err == nil && strconv.Itoa(n) == string(arg)
}

// IsReserved reports whether a key is one of Lockstep's own.
func IsReserved(key []byte) bool { return bytes.HasPrefix(key, []byte(backend.Reserved)) }

// New returns a command with its own copy of the arguments. They lie in Raw, whose size limits.memory counts.
func New[T string | []byte](args []T) redcon.Command {
	cmd := redcon.Command{Raw: resp.Command(args...), Args: make([][]byte, len(args))}
	_, rest, _ := bytes.Cut(cmd.Raw, []byte("\n"))
	for i, arg := range args {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
		cmd.Args[i], rest = rest[:len(arg):len(arg)], rest[len(arg)+len("\r\n"):]
	}
	return cmd
}
