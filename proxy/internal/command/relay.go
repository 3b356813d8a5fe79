package command

import (
	"bytes"

	"lockstep/internal/resp"
)

// Relays reports whether the command is a pure read that may first be sent to Redis as it is.
func (s *Spec) Relays() bool { return s.hit != nil }

// Hit reports whether Redis's reply to a relayed command, a whole frame in either protocol, is the right answer.
// It is if it proves that every key was cached: Redis answers for an uncached row as for a missing one.
func (s *Spec) Hit(args [][]byte, reply []byte) bool { return s.hit != nil && s.hit(args, reply) }

func isValue(_ [][]byte, reply []byte) bool { return resp.IsValue(reply) }

func isFilledValue(args [][]byte, reply []byte) bool { return isValue(args, reply) && reply[1] != '0' }

func isPositive(_ [][]byte, reply []byte) bool { return resp.Int(reply) > 0 }

func countsEveryKey(args [][]byte, reply []byte) bool {
	return isPositive(args, reply) && resp.Int(reply) == len(args)-1
}

func namesAType(_ [][]byte, reply []byte) bool {
	return string(reply) == "+string\r\n" || string(reply) == "+hash\r\n"
}

func hasElements(_ [][]byte, reply []byte) bool {
	return (reply[0] == '*' || reply[0] == '%') && reply[1] != '0' && reply[1] != '-'
}

func allValues(args [][]byte, reply []byte) bool {
	n := countValues(reply)
	return n > 0 && n == len(args)-1
}

// someValue suffices for one hash: a cached hash holds every field that is not NULL.
func someValue(_ [][]byte, reply []byte) bool { return countValues(reply) > 0 }

func countValues(reply []byte) (n int) {
	if reply[0] != '*' {
		return 0
	}
	for rest := inside(reply); len(rest) > 0; {
		if isValue(nil, rest) {
			n++
		}
		_, rest = resp.Cut(rest)
	}
	return n
}

// inside returns the run of frames in an array.
func inside(array []byte) []byte { return array[bytes.IndexByte(array, '\n')+1:] }
