package client

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"lockstep/backend"
	"lockstep/proxy/internal/upstream"
)

// Gets is some GETs of mapped keys that have not been parsed as commands.
type Gets struct {
	Keys   []byte // as RESP strings, each after its validity keys
	Count  int    // of those strings
	Trust  *backend.Trust
	Strict bool
	Began  time.Duration // by the Stats' clock
}

// fetched is what came of a Fetch. If its GETs then take the general path, it stands in for their first trip to Redis.
type fetched struct {
	Gets
	replies      []byte
	passErr, err error
}

// MayTakeShortcut reports whether a command on mapped keys may leave the general path: nothing in the
// client's state bears on it, and its user needs no check.
func (c *Client) MayTakeShortcut() bool {
	return c.Login.User != nil && c.Multi == nil && c.Redis.Private == nil && !c.Out.Off && !c.Out.Skip &&
		c.Dialer.MixesKeys() && c.Login.User.Unrestricted() && c.Login.confirmed == c.Users.Version()
}

// Window is the most commands that may be under way together.
func (p *Pipeline) Window() int { return p.window }

// PrepareFetch takes the keys for Fetch. The segment must be empty, and DropFetched must follow once the GETs are answered.
func (p *Pipeline) PrepareFetch(gets Gets) {
	f, batch := &p.fetched, p.emptyBatch()
	if *f = (fetched{Gets: gets}); gets.Strict {
		f.passErr = p.copies.Pass()
	}
	batch.Requests, batch.Count = append(batch.Requests, gets.Keys...), gets.Count
}

// Fetch reads the keys in a shared MGET. Its error is for Fetched.
func (p *Pipeline) Fetch() error { return p.redis.link(false).Do(p.batch) }

// FetchThen is Fetch without the wait. The Client then belongs to the call of then, on any goroutine, which must not block.
func (p *Pipeline) FetchThen(then func(error)) {
	p.redis.link(false).(*upstream.Link).DoThen(p.batch, then) // MayTakeShortcut has ruled out a Cluster.
}

// Fetched returns Redis's replies if they are small and can be trusted, and otherwise nil.
func (p *Pipeline) Fetched(err error) (replies []byte) {
	f := &p.fetched
	if f.err = err; errors.Is(err, upstream.ErrAbandoned) {
		p.batch = nil
		return nil
	}
	f.replies = p.batch.Replies
	if err != nil || f.passErr != nil || len(f.replies) > keptBuffer || p.env.Backend.Trust() != f.Trust {
		return nil
	}
	return f.replies
}

// HasFetched reports a Fetch that has not been dropped.
func (p *Pipeline) HasFetched() bool { return p.fetched.Count > 0 }

// DropFetched keeps the last Fetch from answering any later command.
func (p *Pipeline) DropFetched() { p.fetched = fetched{} }

// answers reports whether the batch asks just what was fetched.
func (f *fetched) answers(batch *upstream.Batch, entries []Entry) bool {
	return batch.Gets && bytes.Equal(batch.Requests, f.Keys) && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Trust != f.Trust || e.Strict && !f.Strict })
}
