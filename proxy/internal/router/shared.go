package router

import (
	"errors"

	"lockstep/internal/resp"
	"lockstep/proxy/internal/upstream"
)

// Shared is one client's use of the shared links to the nodes. It stands in for an upstream.Link.
type Shared struct {
	sender
	profile     upstream.Profile
	links       map[string]*upstream.Link
	commands    []request
	hasFallback bool
}

// Acquire returns a Shared for the profile, to be released.
func (r *Router) Acquire(profile upstream.Profile) *Shared {
	s := &Shared{profile: profile, links: map[string]*upstream.Link{}}
	s.sender = sender{Router: r, carry: s.overLinks, lead: func() string { return r.Cluster.Layout().Lead() }}
	return s
}

// Release gives up the links.
func (s *Shared) Release() {
	for _, link := range s.links {
		link.Release()
	}
}

// Do runs a Batch. A node that fails gives error replies to the commands on its keys, and to no others.
func (s *Shared) Do(b *upstream.Batch) error {
	b.Replies, b.Sent, s.hasFallback = b.Replies[:0], false, b.HasFallback
	all := s.parse(s.commands[:0], b.Requests, b.Nodes)
	defer func() {
		if clear(all); cap(all) <= 32 {
			s.commands = all
		}
	}()
	for left := all; len(left) > 0; {
		done := s.next(left)
		for i := range done {
			b.Sent = b.Sent || done[i].sent || done[i].err == nil
		}
		for i := range done {
			c := &done[i]
			if c.err != nil && (c.slot == noSlot || fatal(c.err)) {
				return c.err
			}
			if b.Replies = append(b.Replies, c.answer()...); len(b.Replies) > s.Limit {
				return resp.ErrTooLarge
			}
		}
		left = left[len(done):]
	}
	return nil
}

// fatal reports an error that concerns the client rather than one node.
func fatal(err error) bool {
	var refusal upstream.Refusal
	return errors.Is(err, resp.ErrTooLarge) || errors.As(err, &refusal) && refusal.DeniesAccess()
}

func (s *Shared) overLinks(batches []*nodeBatch) {
	for _, t := range batches {
		if s.links[t.node] == nil {
			profile := s.profile
			profile.Node = t.node
			s.links[t.node] = s.Pool.Acquire(profile)
		}
		t.HasFallback = t.HasFallback || s.hasFallback
		t.err = s.links[t.node].Start(&t.Batch)
	}
	for _, t := range batches {
		if t.err == nil {
			t.err = t.Wait()
		}
		if errors.Is(t.err, upstream.ErrClosed) && (!t.writes || !t.Sent) { // as by CLIENT KILL
			t.err = s.links[t.node].Do(&t.Batch)
		}
	}
}

// DoThen waits for Do, and passes its result to then. Only the shortcut for hits would call it, and a Cluster has none.
func (s *Shared) DoThen(b *upstream.Batch, then func(error)) { then(s.Do(b)) }
