// Package session reads a client's commands, and sends each the way that the command table gives.
package session

import (
	"time"

	"github.com/tidwall/redcon"

	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/connection"
	"lockstep/proxy/internal/hits"
	"lockstep/proxy/internal/scripting"
	"lockstep/proxy/internal/txn"
	"lockstep/proxy/internal/wire"
	"lockstep/proxy/internal/writes"
)

// Shared is what the sessions of one proxy have in common.
type Shared struct {
	Env          *client.Env
	Transactions txn.Options
	Scripts      *scripting.Handler
	Greetings    connection.Greetings
	SyncTimeout  time.Duration
}

// Session is the loop of one client.
type Session struct {
	shared *Shared
	conn   *wire.Conn
	c      *client.Client
	txn    *txn.State
	keys   []int // scratch

	fetched bool // the commands in hand were all GETs of mapped keys when the shortcut asked Redis for them
}

// New returns the Session of a client that has just connected.
func New(shared *Shared, conn *wire.Conn) *Session {
	c := client.New(shared.Env, conn)
	c.Stats.Connections.Add(1)
	conn.SetAnonymous(c.Login.User == nil)
	state := txn.New(c, &shared.Transactions)
	state.Memory = conn.OpenAccount()
	conn.SetShortcuts(hits.New(c, state.Watching), func(cmd redcon.Command) bool { return writes.Serve(c, cmd) })
	return &Session{shared: shared, conn: conn, c: c, txn: state}
}

// End follows the client's leaving.
func (s *Session) End() {
	s.c.Stats.Connections.Add(-1)
	s.c.Close()
	s.txn.Forget()
	s.conn.Release()
}

// Serve takes all the commands that have come, so that a pipeline is batched.
func (s *Session) Serve(first redcon.Command) {
	defer s.c.CloseOnPanic()
	pipeline := s.conn.Pipeline()
	s.fetched = s.c.Pipeline.HasFetched()
	s.c.Stats.Commands.Add(int64(1 + len(pipeline)))
	s.take(s.conn.Command(first))
	for _, cmd := range pipeline {
		s.take(cmd)
	}
	s.conn.SetAnonymous(s.c.Login.User == nil)
	if !s.conn.More() {
		s.c.Pipeline.Settle()
		s.c.Pipeline.DropFetched()
		s.c.Copies.Waited = s.c.Copies.Waited && s.conn.More() // Commands sent during a wait must not wait again.
		s.c.Out.Flush()
	}
}

func (s *Session) take(cmd redcon.Command) {
	if s.conn.Closed() {
		return
	}
	if s.c.Multi != nil { // It is needed until EXEC, and the connection reuses its memory.
		cmd = command.New(cmd.Args)
	}
	s.c.Login.AdmitAnonymous()
	if spec := command.Lookup(cmd.Args[0]); spec != nil && s.c.Login.User != nil {
		s.keyed(spec, cmd)
	} else if r := command.NewRequest(cmd); r.Spec.Anonymous || s.admit(&r) {
		s.route(r)
	}
	s.c.EndCommand()
}

// admit adds what Redis's own table says of a command, and answers one that must go no further.
func (s *Session) admit(r *command.Request) bool {
	c := s.c
	if c.Login.User == nil {
		c.Refuse(command.ErrNoAuth)
		return false
	}
	info, err := c.Commands.Lookup(r.Args)
	if info != nil && !info.Accepts(len(r.Args)) && r.Name != "exec" { // Even a malformed EXEC ends a transaction.
		c.Forward(client.Entry{Cmd: r.Command, ReadOnly: true}) // Redis refuses it in its own words.
		return false
	}
	if err == nil || r.Spec.Offline {
		r.Describe(info)
		err = c.RefuseMapped(*r, c.DB())
	}
	if err != nil {
		c.Refuse(err)
	}
	return err == nil
}
