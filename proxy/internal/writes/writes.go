// Package writes serves a mapped write that comes alone, as most do, without redcon. That spares it
// a copy, and the read that would find its client's socket empty. From the Pipeline on, its path is the general one.
package writes

import (
	"github.com/tidwall/redcon"

	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/command"
)

// Serve answers the command if it is a write to the row of one key. Otherwise it does nothing.
func Serve(c *client.Client, cmd redcon.Command) (served bool) {
	defer c.CloseOnPanic()
	if !c.MayTakeShortcut() {
		return false
	}
	call := parse(c, cmd.Args)
	if call == nil {
		return false
	}
	c.Stats.Commands.Add(1)
	c.Stats.Hot.Note(c.DB(), cmd.Args[1])
	c.Pipeline.AddMapped(client.Entry{Cmd: cmd, Kind: client.Mapped, Call: call})
	c.Pipeline.Settle()
	c.Out.Flush()
	return true
}

// parse leaves refusals to the general path. So it does cache-aside keys, whose commands may watch the socket.
func parse(c *client.Client, args [][]byte) *command.Parsed {
	spec := command.Lookup(args[0])
	if spec == nil || spec.Relays() || !spec.Accepts(len(args)) {
		return nil
	}
	if of, _, _ := c.Backend.Binding(c.DB(), args[1]); of == nil || of.Aside { // Those keys need not be parsed twice.
		return nil
	}
	call, err := command.Parse(c.Backend, spec, args, c.DB())
	if err != nil || call.Invalid != nil || call.Theirs != nil || len(call.Keys) != 1 || !call.Plan.Writes || call.Plan.Aside != nil {
		return nil
	}
	return call
}
