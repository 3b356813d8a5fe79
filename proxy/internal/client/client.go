// Package client is one client's state, and the order of its replies. The handlers of commands work through it.
package client

import (
	"errors"
	"runtime/debug"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/access"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/copies"
	"lockstep/proxy/internal/upstream"
)

// Client is one connection's state. It belongs to redcon's goroutine for that connection, which leaves it
// alone while it is lent: to a private connection's goroutine, or to the one that ends a Fetch.
type Client struct {
	*Env
	Out      Output
	Redis    Upstream
	Pipeline Pipeline
	Login    Login
	Settings Settings
	Copies   copies.Client
	Multi    *Multi // nil outside MULTI
}

// New returns a Client that is logged in if Redis needs no password.
func New(env *Env, conn Conn) *Client {
	c := &Client{Env: env, Out: Output{conn: conn, stats: env.Stats}, Redis: Upstream{dialer: env.Dialer}, Login: Login{users: env.Users}}
	c.Copies = copies.Client{Service: env.Backend.Aside(), Listen: func() func() {
		_, stop := conn.Watch()
		return stop
	}}
	c.Pipeline = Pipeline{env: env, out: &c.Out, redis: &c.Redis, copies: &c.Copies, window: firstWindow, Observe: func(rows backend.Rows) backend.Rows { return rows }}
	c.Login.AdmitAnonymous()
	return c
}

// Close gives up the ways to Redis.
func (c *Client) Close() {
	c.Redis.releaseLinks()
	c.Redis.disconnect()
}

// DB is the database that the next command runs in.
func (c *Client) DB() int {
	if c.Multi != nil {
		return c.Multi.DB
	}
	return c.Redis.Profile.DB
}

// Become takes a login, database or protocol that Redis has accepted.
func (c *Client) Become(profile upstream.Profile) {
	c.Redis.become(profile)
	c.Out.RESP3 = profile.RESP3
}

// EndCommand follows each command, and ends what the one before it asked for.
func (c *Client) EndCommand() {
	if c.Out.Skip {
		c.Pipeline.Settle()
		c.Out.Flush()
	}
	c.Out.Skip, c.Out.SkipNext = c.Out.SkipNext, false
	if s := &c.Settings; c.Multi == nil {
		if s.caching && s.OptOut && !s.CachingNext {
			// If the proxy answered this command, Redis would leave the next one untracked in its place.
			c.ForwardPrivately(Entry{Cmd: command.New([]string{"PING"}), After: DropReply})
		}
		s.caching, s.CachingNext = s.CachingNext, false
	}
	c.Out.flushIfLarge()
}

// Reply returns the writer for an answer of the proxy's own, after those to the commands before it.
func (c *Client) Reply() *resp.Writer {
	c.Pipeline.Settle()
	return &c.Out.Writer
}

// Capture takes back the replies that run writes.
func (c *Client) Capture(run func()) []byte {
	c.Pipeline.Settle()
	before := c.Out.Buf
	c.Out.Buf = nil
	run()
	c.Pipeline.Settle()
	frames := c.Out.Buf
	c.Out.Buf = before
	return frames
}

// Refuse answers with an error. Inside MULTI, that aborts the transaction.
func (c *Client) Refuse(err error) {
	if errors.Is(err, access.ErrDeleted) {
		c.Quit()
	} else if c.Multi != nil {
		c.AbortMulti(command.ErrorFrame(err))
	} else {
		c.Reply().Error(command.ErrorText(err))
	}
}

// Quit closes the client after the replies so far.
func (c *Client) Quit() {
	c.Pipeline.Settle()
	c.Out.close()
}

// CloseOnPanic, when deferred, keeps a fault in one client's command from ending the process.
func (c *Client) CloseOnPanic() {
	if cause := recover(); cause != nil {
		c.Log.Error("a command panicked", "cause", cause, "stack", string(debug.Stack()))
		_ = c.Out.conn.Close()
	}
}
