package proxy

import (
	"slices"

	"lockstep/internal/resp"
)

// randomTries is how often RANDOMKEY is asked before SCAN looks for a key that clients may see.
const randomTries = 16

// listKeys keeps Lockstep's own keys out of KEYS, SCAN and RANDOMKEY.
func (s *session) listKeys(r request) {
	e := entry{cmd: r.Command, readOnly: true}
	switch {
	case r.name == "keys":
		e.after = withoutReserved
	case r.name == "scan":
		e.after = func(frame []byte) []byte {
			if frame[0] != '*' {
				return frame
			}
			page := resp.Elements(frame)
			return slices.Concat([]byte("*2\r\n"), page[0], withoutReserved(page[1]))
		}
	case s.multi != nil:
		e.after = func(frame []byte) []byte {
			if isReserved(resp.Text(frame)) {
				return s.null()
			}
			return frame
		}
	default:
		s.randomKey(e)
		return
	}
	s.forward(e)
}

func withoutReserved(frame []byte) []byte {
	if frame[0] != '*' {
		return frame
	}
	keys := slices.DeleteFunc(resp.Elements(frame), func(key []byte) bool { return isReserved(resp.Text(key)) })
	var w resp.Writer
	w.Array(len(keys))
	for _, key := range keys {
		w.Raw(key)
	}
	return w.Buf
}

func (s *session) null() []byte {
	w := resp.Writer{RESP3: s.profile.RESP3}
	w.Null()
	return w.Buf
}

func (s *session) randomKey(e entry) {
	for range randomTries {
		if frame := s.call(e); frame == nil || !isReserved(resp.Text(frame)) {
			s.out.Raw(frame)
			return
		}
	}
	for cursor := "0"; ; {
		frame := s.call(entry{cmd: newCommand([]string{"SCAN", cursor, "COUNT", "1000"}), readOnly: true})
		if frame == nil || frame[0] != '*' {
			s.out.Raw(frame)
			return
		}
		page := resp.Elements(frame)
		if keys := resp.Elements(withoutReserved(page[1])); len(keys) > 0 {
			s.out.Raw(keys[0])
			return
		}
		if cursor = string(resp.Text(page[0])); cursor == "0" {
			s.out.Null()
			return
		}
	}
}

// call forwards a command and returns its reply, which is nil if the client has been closed.
func (s *session) call(e entry) (reply []byte) {
	e.after = func(frame []byte) []byte {
		reply = slices.Clone(frame)
		return nil
	}
	e.offline = func(*resp.Writer) { reply = errorFrame(errNoAnswer) }
	s.forward(e)
	s.settle()
	return reply
}
