// Package hits answers GETs of cached keys straight from a client's bytes. They are most of an app's commands,
// and on the general path a pipeline of them costs more than its system calls. Anything but a plain hit is left to that path.
package hits

import (
	"lockstep/internal/resp"
	"lockstep/internal/schema"
	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/stats"
)

// Shortcut is one client's wire.Shortcut.
type Shortcut struct {
	c        *client.Client
	watching func() bool
	fetched  func(error) // made once, to spare each GET an allocation
	done     func(answered bool)
	gets     client.Gets

	// For each GET:
	keys     [][]byte
	validity []int // how many replies go before its value
}

// New returns a client's Shortcut. watching reports that the client's reads must be noted for a WATCH.
func New(c *client.Client, watching func() bool) *Shortcut {
	s := &Shortcut{c: c, watching: watching}
	s.fetched = func(err error) { s.done(s.answer(err)) }
	return s
}

// Accepts takes input that is only whole GETs of keys that may be read from Redis.
func (s *Shortcut) Accepts(input []byte) bool {
	c := s.c
	defer c.CloseOnPanic()
	if s.watching() || !c.MayTakeShortcut() || !s.parse(input) || len(s.keys) > c.Pipeline.Window() {
		return false
	}
	s.gets.Began = c.Stats.Clock()
	c.Pipeline.PrepareFetch(s.gets)
	return true
}

// Answer replies to the GETs if each is a hit. Otherwise it replies to none, and the client's
// Pipeline keeps what Redis has said, so that a miss costs no second trip.
func (s *Shortcut) Answer() bool { return s.answer(s.c.Pipeline.Fetch()) }

// Start is Answer without the wait.
func (s *Shortcut) Start(done func(answered bool)) {
	s.done = done
	s.c.Pipeline.FetchThen(s.fetched)
}

// answer may run on a goroutine that all clients share, so it must not wait.
func (s *Shortcut) answer(err error) bool {
	c := s.c
	defer c.CloseOnPanic()
	if !s.collect(c.Pipeline.Fetched(err)) {
		return false
	}
	c.Pipeline.DropFetched()
	c.Stats.Commands.Add(int64(len(s.keys)))
	c.Stats.Hits.Add(int64(len(s.keys)))
	c.Stats.Hot.Note(c.DB(), s.keys...)
	c.Stats.Served(stats.Hit, s.gets.Began)
	c.Out.Flush()
	return true
}

// parse reports whether the input is only GETs of keys that may be read from Redis.
func (s *Shortcut) parse(input []byte) bool {
	g, db := &s.gets, s.c.DB()
	*g, s.keys, s.validity = client.Gets{Keys: g.Keys[:0], Trust: s.c.Backend.Trust()}, s.keys[:0], s.validity[:0]
	var of *schema.Binding
	for len(input) > 0 {
		argument, key, rest := cutGet(input)
		if argument == nil {
			return false
		}
		if of == nil || !of.Matcher.IsCanonical(key) { // Most keys of a pipeline have the mapping of the one before.
			var canonical bool
			if of, canonical, _ = s.c.Backend.Binding(db, key); !canonical {
				return false
			}
			if _, covered := g.Trust.Covers(&of.Mapping, key); !covered { // Without a Cluster, that holds for all of a mapping's keys.
				return false
			}
			g.Strict = g.Strict || of.Strict
		}
		s.add(of, argument, key)
		input = s.parseAlike(of, input[:len(input)-len(rest)], key, rest)
	}
	return true
}

// parseAlike takes the GETs that are the one before but for other digits in the id, and so need no matching.
// It returns the input after them.
func (s *Shortcut) parseAlike(of *schema.Binding, get, key, input []byte) []byte {
	if len(input) == 0 {
		return nil
	}
	digits, end := of.Matcher.Keys.PlainDigits(key, of.Matcher.IDs), len(get)-len("\r\n")
	for ; beginsAlike(input, get, digits); input = input[len(get):] {
		s.add(of, input[argumentAt:len(get)], input[end-len(key):end])
	}
	return input
}

func (s *Shortcut) add(of *schema.Binding, argument, key []byte) {
	g, validity := &s.gets, 0
	if of.Stamped() {
		g.Keys, validity = of.AppendValidityKeys(g.Keys, key, ""), of.ValidityKeys()
	}
	g.Keys, g.Count = append(g.Keys, argument...), g.Count+validity+1
	s.keys, s.validity = append(s.keys, key), append(s.validity, validity)
}

// collect adds the values to the client's output, if all are there and their stamps stand.
func (s *Shortcut) collect(replies []byte) bool {
	out := s.c.Out.Buf
	if _, count := resp.ShortStrings(replies, len(s.keys)); count == s.gets.Count {
		s.c.Out.Raw(replies)
		return true
	}
	for _, validity := range s.validity {
		stands := true
		if validity > 0 {
			stands, replies = client.CutValidityKeys(replies, validity)
		}
		if !stands || len(replies) == 0 || !resp.IsValue(replies) {
			return false
		}
		var value []byte
		value, replies = resp.Cut(replies)
		out = append(out, value...)
	}
	s.c.Out.Buf = out
	return true
}
