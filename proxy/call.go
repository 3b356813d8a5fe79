package proxy

import (
	"errors"
	"slices"
	"strings"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
)

// call is a parsed command of the command table. Plain commands, transactions and scripts all run these.
type call struct {
	spec    *command.Spec
	keys    []backend.Key // the mapped ones
	plan    command.Plan
	invalid error // Redis's own complaint about the arguments, which is the command's reply

	isMapped     []bool   // for each of the command's keys, if it has both kinds
	ours, theirs [][]byte // and then the commands for the mapped keys and for the rest
}

// parse fails where the command is refused. With no mapped key, the call has only theirs.
func (s *session) parse(spec *command.Spec, args [][]byte, db int) (*call, error) {
	c := &call{spec: spec}
	var buffer [4]int
	positions := spec.Keys(buffer[:0], args)
	for i, at := range positions {
		key, ours, err := s.server.backend.Key(db, args[at])
		if err != nil {
			return nil, err
		}
		if !ours && c.isMapped == nil {
			c.isMapped = slices.Repeat([]bool{true}, len(positions))
		}
		if ours {
			c.keys = append(c.keys, key)
		} else {
			c.isMapped[i] = false
		}
	}
	switch {
	case len(c.keys) == 0:
		c.theirs = args
		return c, nil
	case c.isMapped != nil && !spec.Splits():
		return nil, unsupported("%s mixes keys of mapping %s with other keys, which cannot be atomic; send them apart",
			strings.ToUpper(spec.Name), c.keys[0].Mapping().Pattern)
	case c.isMapped != nil:
		if c.ours, c.theirs = spec.Split(args, c.isMapped); c.theirs == nil { // an MSET that lacks a value
			c.invalid = command.WrongArity(spec.Name)
			return c, nil
		}
		args = c.ours
	}
	c.plan, c.invalid = spec.Prepare(args, c.keys)
	if c.invalid != nil && !errors.As(c.invalid, new(command.Error)) {
		return nil, c.invalid
	}
	return c, nil
}

// run returns the reply from the rows, as one command of several. An error that Redis would give is
// such a reply; any other must fail them all.
func (c *call) run(rows *view, resp3 bool) ([]byte, error) {
	if c.invalid != nil {
		return errorFrame(c.invalid), nil
	}
	if err := rows.need(c.keys); err != nil {
		return nil, err
	}
	rows.evicts = rows.evicts || c.plan.Writes
	w, changes := resp.Writer{RESP3: resp3}, rows.changes
	err := c.plan.Run(rows, &w)
	if errors.As(err, new(command.Error)) && rows.changes == changes {
		w.Buf, err = errorFrame(err), nil
	}
	if err == nil {
		err = rows.next()
	}
	return w.Buf, err
}

// merge makes one reply of those to both parts.
func (s *session) merge(c *call, ours, theirs []byte, resp3 bool) []byte {
	switch {
	case resp.IsError(ours):
		return ours
	case resp.IsError(theirs) && c.plan.Writes:
		return errorFrame(s.server.uncertain(c.keys, "the mapped keys were written, but Redis failed on the others: "+string(resp.Text(theirs))))
	case resp.IsError(theirs):
		return theirs
	}
	w := resp.Writer{RESP3: resp3}
	c.spec.Merge(&w, c.isMapped, ours, theirs)
	return w.Buf
}
