package upstream

import (
	"strings"

	"lockstep/internal/resp"
)

// Expect says how a command is answered. The zero value is a command with one reply.
type Expect struct {
	// Name is set, in lower case, for MONITOR, RESET, and the commands that subscribe and unsubscribe.
	Name string
	// Channels is how many the command names. Each is confirmed in a frame of its own.
	Channels int
}

// subscriptions is the state that tells pushes from replies, learnt from Redis's own confirmations.
type subscriptions struct {
	channels, patterns, shards int
	monitoring                 bool
}

func (s *subscriptions) any() bool { return s.channels+s.patterns+s.shards > 0 }

func (s *subscriptions) classify(frame []byte, expect *Expect, resp3 bool) (push, answers bool) {
	if s.monitoring && frame[0] == '+' && frame[1] >= '0' && frame[1] <= '9' {
		return true, false
	}
	confirms := strings.HasSuffix(expect.Name, "subscribe")
	if frame[0] == '>' || frame[0] == '*' && !resp3 && (confirms || s.any()) {
		elements, kind := resp.Elements(frame), ""
		if len(elements) > 0 {
			kind = string(resp.Text(elements[0]))
		}
		if confirms && kind == expect.Name && len(elements) == 3 {
			left := s.count(kind, resp.Int(elements[2]))
			expect.Channels--
			// With no channels named, Redis confirms each that it drops, or sends one frame for none.
			return true, expect.Channels == 0 || expect.Channels < 0 && left == 0
		}
		if frame[0] == '>' || strings.HasSuffix(kind, "message") {
			return true, false
		}
	}
	if !resp.IsError(frame) {
		switch expect.Name {
		case "monitor":
			s.monitoring = true
		case "reset":
			*s = subscriptions{}
		}
	}
	return false, true
}

// count takes a confirmation's total, which lumps channels and patterns together, and returns what is left of its kind.
func (s *subscriptions) count(kind string, total int) int {
	switch kind {
	case "psubscribe", "punsubscribe":
		s.patterns = total - s.channels
		return s.patterns
	case "ssubscribe", "sunsubscribe":
		s.shards = total
		return s.shards
	default:
		s.channels = total - s.patterns
		return s.channels
	}
}

// WhileSubscribed is Redis's error for a command that a subscribed client sends in RESP2.
func WhileSubscribed(name string) string {
	return "ERR Can't execute '" + name + "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
}
