package proxy

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/redcon"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/upstream"
)

// dispatchKeyed handles a command of the command table, whose keys may or may not be mapped.
func (s *session) dispatchKeyed(spec *command.Spec, cmd redcon.Command) {
	if !spec.Accepts(len(cmd.Args)) {
		s.refuse(command.WrongArity(spec.Name))
		return
	}
	s.keys = spec.Keys(s.keys[:0], cmd.Args)
	trust := s.server.backend.Trust()
	var first *backend.Mapping
	ours, relays, reserved, node := 0, spec.Relays(), false, ""
	for _, at := range s.keys {
		m, canonical, err := s.server.backend.Match(s.db(), cmd.Args[at])
		if err != nil {
			s.refuse(err)
			return
		}
		if m == nil {
			reserved = reserved || isReserved(cmd.Args[at])
			continue
		}
		s.server.counters.hot.Note(m.DB, cmd.Args[at])
		home, covered := trust.Covers(m, cmd.Args[at])
		if ours++; first == nil {
			first, node = m, home
		}
		relays = relays && canonical && covered && home == node
	}
	if ours < len(s.keys) {
		readOnly := s.server.table.readOnly(cmd.Args)
		if reserved && !readOnly {
			s.refuse(errReserved(spec.Name))
			return
		}
		if ours == 0 {
			s.forward(entry{cmd: cmd, readOnly: readOnly})
			return
		}
	}
	switch err := s.admit(spec.Name, cmd.Args, s.keys, first); {
	case err != nil:
		s.refuse(err)
	case relays && ours == len(s.keys) && len(cmd.Raw) <= upstream.Heavy && s.multi == nil && s.watches.rows == nil:
		merges := spec.Name == "get" && node == "" && s.user.Unrestricted() // A Cluster node takes no MGET across slots.
		s.add(viaLink, entry{cmd: cmd, kind: lookup, spec: spec, trust: trust, node: node, merges: merges})
	default:
		s.enqueue(spec, cmd)
	}
}

func (s *session) check(args [][]byte, keys []int) error {
	return s.user.Check(context.Background(), s.db(), args, keys)
}

// admit decides whether this client, in its present state, may run a command on a mapped key.
func (s *session) admit(name string, args [][]byte, keys []int, m *backend.Mapping) error {
	if err := s.check(args, keys); err != nil {
		return err
	}
	switch {
	case s.private == nil:
		return s.checkLogin()
	case s.client.tracks() && s.server.table.readOnly(args):
		return unsupported("%s of a key of mapping %s under client tracking, which would invalidate before the row is committed; "+
			"read it without client-side caching", strings.ToUpper(name), m.Pattern)
	case !s.profile.RESP3 && s.private.Subscribed():
		return command.Error(upstream.WhileSubscribed(name))
	}
	return nil
}

func (s *session) enqueue(spec *command.Spec, cmd redcon.Command) {
	c, err := s.parse(spec, cmd.Args, s.db())
	switch {
	case err != nil:
		s.refuse(err)
	case s.multi != nil:
		s.queueMapped(cmd, slices.Clone(s.keys), &slot{call: c})
	case c.invalid != nil:
		s.refuse(c.invalid)
	case c.theirs != nil:
		s.split(c)
	case c.plan.Writes:
		s.add(viaQueue, entry{cmd: cmd, kind: mapped, call: c})
	default:
		s.add(viaLink, entry{cmd: cmd, kind: mapped, call: c})
	}
}

// split runs the database's part first, and Redis's part only if that succeeded.
func (s *session) split(c *call) {
	ours := s.capture(func() { s.dispatchKeyed(c.spec, newCommand(c.ours)) })
	if len(ours) == 0 || resp.IsError(ours) {
		s.out.Raw(ours)
		return
	}
	merge := func(theirs []byte) []byte { return s.merge(c, ours, theirs, s.profile.RESP3) }
	s.forward(entry{cmd: newCommand(c.theirs), readOnly: !c.plan.Writes, after: merge, offline: func(w *resp.Writer) {
		w.Raw(merge(errorFrame(errNoAnswer)))
	}})
}

func newCommand[T string | []byte](args []T) redcon.Command {
	cmd := redcon.Command{Raw: resp.Command(args...)}
	for _, arg := range args {
		cmd.Args = append(cmd.Args, append([]byte{}, arg...))
	}
	return cmd
}
