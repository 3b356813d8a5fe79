package proxy

import (
	"cmp"
	"context"
	"fmt"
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
		s.refuse(errArity(spec.Name))
		return
	}
	s.keys = spec.Keys(s.keys[:0], cmd.Args)
	trust := s.server.backend.Trust()
	var first *backend.Mapping
	ours, relays, reserved := 0, spec.Relays(), false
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
		if ours++; first == nil {
			first = m
		}
		relays = relays && canonical && trust.Covers(m)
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
	switch err := s.admit(spec, cmd.Args, first); {
	case err != nil:
		s.refuse(err)
	case ours < len(s.keys):
		s.split(spec, cmd, first)
	case relays && len(cmd.Raw) <= upstream.Heavy:
		s.add(viaLink, entry{cmd: cmd, kind: lookup, spec: spec, trust: trust, merges: spec.Name == "get" && s.user.Unrestricted()})
	default:
		s.enqueue(spec, cmd)
	}
}

func errArity(name string) error {
	return command.Error("ERR wrong number of arguments for '" + name + "' command")
}

// admit decides whether this client, in its present state, may run a command on a mapped key.
func (s *session) admit(spec *command.Spec, args [][]byte, m *backend.Mapping) error {
	if err := s.user.Check(context.Background(), s.db(), args, s.keys); err != nil {
		return err
	}
	if s.private == nil {
		return s.checkLogin()
	}
	switch {
	case s.multi != nil:
		return notInTransactions(strings.ToUpper(spec.Name)+" inside MULTI", m)
	case s.client.tracks() && s.server.table.readOnly(args):
		return unsupported("%s of a key of mapping %s under client tracking, which would invalidate before the row is committed; "+
			"read it without client-side caching", strings.ToUpper(spec.Name), m.Pattern)
	case !s.profile.RESP3 && s.private.Subscribed():
		return command.Error(fmt.Sprintf("ERR Can't execute '%s': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context", spec.Name))
	}
	return nil
}

// prepare resolves an entry's keys, which are all mapped, and parses its command.
func (s *session) prepare(e *entry) error {
	var positions [4]int
	for _, at := range e.spec.Keys(positions[:0], e.cmd.Args) {
		key, ours, err := s.server.backend.Key(s.profile.DB, e.cmd.Args[at])
		if !ours {
			return cmp.Or(err, errArity(e.spec.Name)) // Only an odd MSET gets here with other keys.
		}
		e.keys = append(e.keys, key)
	}
	var err error
	e.plan, err = e.spec.Prepare(e.cmd.Args, e.keys)
	return err
}

func (s *session) enqueue(spec *command.Spec, cmd redcon.Command) {
	e := entry{cmd: cmd, kind: mapped, spec: spec}
	switch err := s.prepare(&e); {
	case err != nil:
		s.refuse(err)
	case e.plan.Writes:
		s.add(viaQueue, e)
	default:
		s.add(viaLink, e)
	}
}

// split runs the database's part first, and Redis's part only if that succeeded.
func (s *session) split(spec *command.Spec, cmd redcon.Command, m *backend.Mapping) {
	if !spec.Splits() {
		s.refuse(unsupported("%s mixes keys of mapping %s with other keys, which cannot be atomic; send them apart", strings.ToUpper(spec.Name), m.Pattern))
		return
	}
	isMapped := make([]bool, len(s.keys))
	for i, at := range s.keys {
		m, _, _ := s.server.backend.Match(s.profile.DB, cmd.Args[at])
		isMapped[i] = m != nil
	}
	ours, theirs := spec.Split(cmd.Args, isMapped)
	readOnly := s.server.table.readOnly(cmd.Args)
	ourReply := s.capture(func() {
		if theirs == nil {
			s.enqueue(spec, cmd)
		} else {
			s.dispatchKeyed(spec, newCommand(ours))
		}
	})
	if len(ourReply) == 0 || resp.IsError(ourReply) || theirs == nil {
		s.out.Raw(ourReply)
		return
	}
	merge := func(theirReply []byte) []byte {
		w := resp.Writer{RESP3: s.profile.RESP3}
		switch {
		case !resp.IsError(theirReply):
			spec.Merge(&w, isMapped, ourReply, theirReply)
		case readOnly:
			return theirReply
		default:
			w.Error(backend.Uncertain.Because("the mapped keys were written, but Redis failed on the others: " + string(resp.Text(theirReply))).Error())
		}
		return w.Buf
	}
	s.forward(entry{cmd: newCommand(theirs), readOnly: readOnly, after: merge, offline: func(w *resp.Writer) {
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
