package client

import (
	"slices"

	"github.com/tidwall/redcon"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/internal/schema"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/copies"
	"lockstep/proxy/internal/stats"
	"lockstep/proxy/internal/upstream"
)

const (
	firstWindow = 32
	lastWindow  = 512
)

// Kind says what answers an Entry.
type Kind uint8

// The kinds.
const (
	Forwarded Kind = iota
	Lookup         // a mapped read that Redis's reply answers, if that is a hit
	Mapped         // a mapped command that goes straight to the queue
)

// Entry is one command on its way.
type Entry struct {
	Cmd  redcon.Command
	Kind Kind

	ReadOnly    bool
	Blocks      bool
	Immediate   bool // MULTI does not queue it
	HasFallback bool // Offline may answer as soon as Redis falls silent
	Expect      upstream.Expect
	// After sees Redis's reply, and returns what the client gets.
	After func(frame []byte) []byte
	// Offline answers in Redis's place if that cannot be reached.
	Offline func(*resp.Writer)

	Spec   *command.Spec
	Trust  *backend.Trust
	Node   string // of a Cluster, where Trust covers the keys
	Merges bool   // a GET that may join other clients' in an MGET
	Aside  bool   // its keys are cache-aside
	Strict bool   // a read that must follow a pass over the change table
	// Stamped is the mapping of a Lookup's keys, if their values stand only while their stamps do.
	Stamped *schema.Binding
	Call    *command.Parsed

	blind   error // why the pass failed
	missed  bool  // Redis's reply is not the answer
	found   bool  // but the keys' copies were there after all
	replied []byte
}

// DropReply is an After for a command that the client did not send.
func DropReply([]byte) []byte { return nil }

type route uint8

const (
	viaLink    route = iota // forwarded commands and mapped reads
	viaPrivate              // forwarded commands
	viaQueue                // mapped writes
)

// Pipeline keeps a client's replies in order. It gathers a segment: consecutive commands that can be
// under way together. A command that could overtake one of them, or be overtaken, waits until the
// segment has been settled.
type Pipeline struct {
	// Observe lets a WATCH see what the commands read and write.
	Observe func(backend.Rows) backend.Rows

	env    *Env
	out    *Output
	redis  *Upstream
	copies *copies.Client

	route   route
	entries []Entry
	bytes   int
	reads   bool // the segment has a mapped read, which a later write must not overtake should it miss
	window  int  // the most commands in a segment; it grows while replies stay small
	batch   *upstream.Batch
	fetched fetched
}

// AddMapped takes a Lookup, or a Mapped command.
func (p *Pipeline) AddMapped(e Entry) {
	route := viaLink
	if e.Kind == Mapped && e.Call.Plan.Writes {
		if route = viaQueue; e.Aside {
			p.writeCopies(e.Call)
			return
		}
	}
	p.makeRoom(route, &e)
	p.add(route, &e)
}

// makeRoom settles the segment unless the entry can join it.
func (p *Pipeline) makeRoom(route route, e *Entry) {
	overtakes := e.Kind == Forwarded && !e.ReadOnly && p.reads
	if len(p.entries) > 0 && (route != p.route || overtakes || len(p.entries) >= p.window || p.bytes > upstream.Heavy) {
		p.Settle()
	}
}

func (p *Pipeline) add(route route, e *Entry) {
	p.route, p.entries, p.bytes = route, append(p.entries, *e), p.bytes+len(e.Cmd.Raw)
	p.reads = p.reads || e.Kind != Forwarded
}

// Settle runs the segment and writes its replies.
func (p *Pipeline) Settle() {
	entries := p.entries
	if len(entries) == 0 {
		return
	}
	p.entries, p.bytes, p.reads = nil, 0, false
	switch {
	case p.out.Closed():
	case p.route == viaLink:
		p.settleShared(entries)
	case p.route == viaPrivate:
		p.settlePrivate(entries)
	default:
		p.settleWrites(entries)
	}
	if len(entries) >= p.window && !p.redis.Profile.Bulk {
		p.window = min(2*p.window, lastWindow)
	}
	if clear(entries); cap(entries) <= firstWindow || p.out.conn.More() {
		p.entries = entries[:0]
	}
}

func (p *Pipeline) settlePrivate(entries []Entry) {
	answered := 0
	x := &upstream.Exchange{RESP3: p.redis.Profile.RESP3, Flush: p.out.Flush, Reply: func(i int, frame []byte) {
		answered++
		if after := entries[i].After; after != nil && frame != nil {
			frame = after(frame)
		}
		p.out.Raw(frame)
		p.out.flushIfLarge()
	}}
	for i := range entries {
		e := &entries[i]
		x.Requests, x.Expect = append(x.Requests, e.Cmd.Raw...), append(x.Expect, e.Expect)
		if e.Blocks && x.Gone == nil {
			var stop func()
			x.Gone, stop = p.out.conn.Watch()
			defer stop()
		}
	}
	p.out.Flush()
	if err := p.redis.Private.Do(x); err != nil {
		// A client that only sees its connection close may resend a write whose rows are committed.
		if answered < len(entries) && entries[answered].Offline != nil {
			entries[answered].Offline(&p.out.Writer)
		}
		p.out.close()
	}
}

func (p *Pipeline) settleWrites(entries []Entry) {
	writes := make([]*backend.Write, len(entries))
	for i := range entries {
		e := &entries[i]
		writes[i] = &backend.Write{Keys: e.Call.Keys, Step: e.Call.Plan.Step, Blind: e.Call.Plan.Blind, Rereads: e.Call.Plan.Rereads, Apply: func(rows backend.Rows) error {
			w := resp.Writer{RESP3: p.redis.Profile.RESP3}
			err := e.Call.Plan.Run(p.Observe(rows), &w)
			e.replied = w.Buf
			return err
		}}
	}
	p.env.Stats.Writes.Add(int64(len(writes)))
	began := p.env.Stats.Clock()
	p.Write(writes)
	p.env.Stats.Served(stats.Write, began)
	for i, write := range writes {
		if write.Err != nil {
			p.out.Error(command.ErrorText(p.env.Stats.Count(write.Err)))
		} else {
			p.out.Raw(entries[i].replied)
		}
	}
}

// Write runs writes, and then waits until the triggers have invalidated their rows' cache-aside keys and aliases.
func (p *Pipeline) Write(writes []*backend.Write) {
	p.env.Queue.Write(writes)
	if !slices.ContainsFunc(writes, hasDependents) {
		return
	}
	err := p.copies.Pass()
	for _, write := range writes {
		if err != nil && hasDependents(write) {
			write.Err = backend.Uncertain.Because("the row was written, but other keys that depend on it may still be cached: " + err.Error())
		}
	}
}

func hasDependents(write *backend.Write) bool {
	return write.Err == nil && slices.ContainsFunc(write.Keys, func(key backend.Key) bool { return key.Binding().FeedsAside || len(key.Binding().Aliases) > 0 })
}

func (p *Pipeline) unanswered(e *Entry, sent bool, err error) {
	switch {
	case e.Offline != nil:
		e.Offline(&p.out.Writer)
	case sent && !e.ReadOnly:
		p.env.Log.Warn(backend.UncertainWrite, "key", p.env.Commands.FirstKey(e.Cmd.Args), "error", err)
		p.out.Error(backend.Uncertain.Because("Redis may or may not have run the command: " + err.Error()).Error())
	default:
		p.out.Error(command.ErrorText(err))
	}
}
