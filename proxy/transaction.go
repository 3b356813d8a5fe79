package proxy

import (
	"lockstep/backend"
	"lockstep/internal/resp"
)

// transaction follows a MULTI, which Redis itself queues on the client's private connection.
type transaction struct {
	db     int                         // as of the SELECTs queued so far
	queued []func(frame []byte) []byte // each queued command's after, or nil
}

// queue defers a command's after until EXEC gives its real reply.
func (t *transaction) queue(e *entry) {
	after := e.after
	e.after = func(frame []byte) []byte {
		if string(frame) == "+QUEUED\r\n" {
			t.queued = append(t.queued, after)
		}
		return frame
	}
}

func (s *session) beginTransaction(r request) {
	if s.forwardAndWait(entry{cmd: r.Command, immediate: true}) {
		s.multi = &transaction{db: s.profile.DB}
	}
}

// abortTransaction makes Redis fail the EXEC, by sending it a malformed command in a refused one's place.
func (s *session) abortTransaction(err error) {
	s.forwardPrivately(entry{cmd: newCommand([]string{"GET"}), immediate: true, after: func([]byte) []byte { return errorFrame(err) }})
}

func (s *session) endTransaction(r request) {
	t := s.multi
	if t == nil {
		s.forward(entry{cmd: r.Command, readOnly: true})
		return
	}
	ended := true // Even a refused EXEC ends it.
	s.forwardPrivately(entry{cmd: r.Command, immediate: true, after: func(frame []byte) []byte {
		if ended = r.name == "exec" || !resp.IsError(frame); frame[0] != '*' || resp.IsNull(frame) {
			return frame
		}
		return t.results(frame)
	}})
	if s.settle(); ended {
		s.multi = nil
	}
}

func (t *transaction) results(frame []byte) []byte {
	elements := resp.Elements(frame)
	var w resp.Writer
	w.Array(len(elements))
	for i, element := range elements {
		if i < len(t.queued) && t.queued[i] != nil {
			element = t.queued[i](element)
		}
		w.Raw(element)
	}
	return w.Buf
}

func notInTransactions(what string, m *backend.Mapping) error {
	return unsupported("%s names a key of mapping %s, and transactions cannot include mapped keys; "+
		"use one atomic command such as DECRBY or MSET, or a pipeline without MULTI", what, m.Pattern)
}
