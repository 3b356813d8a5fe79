package session

import (
	"slices"

	"github.com/tidwall/redcon"

	"lockstep/internal/resp"
	"lockstep/internal/schema"
	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/copies"
	"lockstep/proxy/internal/txn"
	"lockstep/proxy/internal/upstream"
)

// keyed handles a command of the command table, whose keys may or may not be mapped.
func (s *Session) keyed(spec *command.Spec, cmd redcon.Command) {
	if !spec.Accepts(len(cmd.Args)) {
		s.c.Refuse(command.WrongArity(spec.Name))
		return
	}
	s.keys = spec.Keys(s.keys[:0], cmd.Args)
	trust := s.c.Backend.Trust()
	var first *schema.Binding
	ours, relays, strict, reserved, node := 0, spec.Relays(), false, false, ""
	for _, at := range s.keys {
		m, canonical, err := s.c.Backend.Binding(s.c.DB(), cmd.Args[at])
		if err != nil {
			s.c.Refuse(err)
			return
		}
		if m == nil {
			reserved = reserved || command.IsReserved(cmd.Args[at])
			continue
		}
		s.c.Stats.Hot.Note(m.DB, cmd.Args[at])
		home, covered := trust.Covers(&m.Mapping, cmd.Args[at])
		if ours++; first == nil {
			first, node = m, home
		}
		strict = strict || m.Strict
		relays = relays && canonical && covered && home == node && (m == first || m.Aside == first.Aside && !m.Stamped() && !first.Stamped())
	}
	if ours == 0 && s.fetched {
		s.c.Refuse(client.ErrRemapped)
		return
	}
	if ours < len(s.keys) {
		readOnly := s.c.Commands.ReadOnly(cmd.Args)
		if reserved && !readOnly {
			s.c.Refuse(command.ErrReserved(spec.Name))
			return
		}
		if ours == 0 {
			s.c.Forward(client.Entry{Cmd: cmd, ReadOnly: readOnly})
			return
		}
	}
	// Merged GETs and stamps put other keys beside these. A user with key rules may not read stamps.
	anyKeys := s.c.Dialer.MixesKeys() && s.c.Login.User.Unrestricted()
	switch err := s.c.Admit(spec.Name, cmd.Args, s.keys, &first.Mapping); {
	case err != nil:
		s.c.Refuse(err)
	case relays && ours == len(s.keys) && (anyKeys || !first.Stamped()) && len(cmd.Raw) <= upstream.Heavy && s.c.Multi == nil && !s.txn.Watching():
		e := client.Entry{Cmd: cmd, Kind: client.Lookup, Spec: spec, Trust: trust, Node: node, Merges: anyKeys && spec.Name == "get", Aside: first.Aside, Strict: strict}
		if first.Stamped() {
			e.Stamped = first
		}
		s.c.Pipeline.AddMapped(e)
	default:
		s.enqueue(spec, cmd)
	}
}

func (s *Session) enqueue(spec *command.Spec, cmd redcon.Command) {
	call, err := command.Parse(s.c.Backend, spec, cmd.Args, s.c.DB())
	switch {
	case err != nil:
		s.c.Refuse(err)
	case s.c.Multi != nil && call.RowsAndCopies:
		s.c.Refuse(call.ErrRowsAndCopies())
	case s.c.Multi != nil:
		s.txn.Queue(cmd, slices.Clone(s.keys), call)
	case call.Invalid != nil:
		s.c.Refuse(call.Invalid)
	case call.Theirs != nil:
		s.split(call)
	default:
		s.c.Pipeline.AddMapped(client.Entry{Cmd: cmd, Kind: client.Mapped, Call: call, Aside: call.Plan.Aside != nil, Strict: copies.Strict(call.Keys)})
	}
}

// split runs the database's part first, and Redis's part only if that succeeded.
func (s *Session) split(call *command.Parsed) {
	ours := s.c.Capture(func() { s.keyed(call.Spec, command.New(call.Ours)) })
	if len(ours) == 0 || resp.IsError(ours) {
		s.c.Out.Raw(ours)
		return
	}
	merge := func(theirs []byte) []byte { return txn.Merge(s.c, call, ours, theirs, s.c.Redis.Profile.RESP3) }
	if call.RowsAndCopies {
		if theirs := s.c.Capture(func() { s.keyed(call.Spec, command.New(call.Theirs)) }); len(theirs) > 0 {
			s.c.Out.Raw(merge(theirs))
		}
		return
	}
	s.c.Forward(client.Entry{Cmd: command.New(call.Theirs), ReadOnly: !call.Plan.Writes, After: merge, Offline: func(w *resp.Writer) {
		w.Raw(merge(command.ErrorFrame(command.ErrNoAnswer)))
	}})
}
