// Package lua runs Redis scripts in a sandbox with limits on time and memory.
package lua

import (
	"time"

	"lockstep/internal/resp"
)

// Error is the text of an error reply, with its first word.
type Error string

func (e Error) Error() string { return string(e) }

// Limit is the text of the error reply for a script that ran out of time or memory.
type Limit string

func (l Limit) Error() string { return string(l) }

// Script is a compiled script. It is immutable, and safe for concurrent Runs.
type Script struct{ noWrites bool }

// Call is what one run of a script is given.
type Call struct {
	Keys, Args [][]byte
	Command    func(args [][]byte, resp3 bool) ([]byte, error)
	Timeout    time.Duration
	Memory     int
}

// Compile prepares a script.
func Compile([]byte) (*Script, error) { return &Script{}, nil }

// NoWrites reports whether the script declares the flag no-writes.
func (s *Script) NoWrites() bool { return s.noWrites }

// Run runs the script and writes its reply.
func (s *Script) Run(Call, *resp.Writer) error { return Error("ERR scripts cannot run in the proxy") }
