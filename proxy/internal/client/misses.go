package client

import (
	"bytes"
	"slices"
	"time"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
	"lockstep/proxy/internal/stats"
)

// ErrRemapped refuses a read that began under another mapping.
var ErrRemapped = backend.Unavailable.Because("the key's mapping was changed during the read")

// readMisses gives a reply to each mapped read of a segment that Redis has not answered. A miss is read
// after the commands behind it, so it also returns how many of the replies are in order.
func (p *Pipeline) readMisses(entries []Entry) (work stats.Work, settled int) {
	trust := p.env.Backend.Trust()
	first := len(entries)
	for i := range entries {
		e := &entries[i]
		if e.missed = e.Kind == Mapped || e.Kind == Lookup && (e.Trust != trust || !e.hit()); e.missed {
			first = min(first, i)
		}
	}
	if settled = len(entries); first < settled {
		p.readRows(entries[first:])
		p.readCopies(entries[first:])
		settled = first + p.unchanged(entries[first:])
	}
	hits, misses := 0, 0
	for i := range entries[:settled] {
		if e := &entries[i]; e.missed && !e.found {
			misses++
		} else if e.Kind != Forwarded {
			hits++
		}
	}
	p.env.Stats.Hits.Add(int64(hits))
	switch {
	case misses > 0:
		p.env.Stats.Misses.Add(int64(misses))
		return stats.Miss, settled
	case hits > 0:
		return stats.Hit, settled
	}
	return stats.PassThrough, settled
}

func (e *Entry) hit() bool {
	if e.replied == nil || e.blind != nil {
		return false
	}
	if e.Aside {
		return e.Spec.HitOnCopies(e.Cmd.Args, e.replied)
	}
	return e.Spec.Hit(e.Cmd.Args, e.replied)
}

// unchanged asks Redis again, and returns the place of the first entry to which it now gives another reply.
func (p *Pipeline) unchanged(entries []Entry) int {
	var again []Entry
	for i := range entries {
		if e := &entries[i]; !e.missed && e.replied != nil {
			again = append(again, *e)
		}
	}
	if len(again) == 0 {
		return len(entries)
	}
	first := p.batch // It holds the replies so far.
	p.batch = nil
	second, _ := p.send(again) // A reply that does not come counts as changed.
	p.batch = first
	replies := second.Replies
	for i := range entries {
		if e := &entries[i]; !e.missed && e.replied != nil {
			var reply []byte
			if reply, replies = e.cutReply(replies); !bytes.Equal(reply, e.replied) {
				return i
			}
		}
	}
	return len(entries)
}

// readRows answers the misses from one moment, so that none is older than one before it.
func (p *Pipeline) readRows(entries []Entry) {
	var misses []*Entry
	for i := range entries {
		if e := &entries[i]; e.missed && !e.Aside && p.prepareMiss(e) {
			misses = append(misses, e)
		}
	}
	began := p.env.Stats.Clock()
	if p.readTogether(misses) == nil || len(misses) == 1 || p.env.Stats.Clock()-began > time.Second {
		return
	}
	// The failure was quick, and may be that of one row or table.
	reads := make([]*backend.Read, len(misses))
	for i, e := range misses {
		reads[i] = &backend.Read{Keys: e.Call.Keys}
	}
	p.env.Queue.Read(reads)
	var sound []*Entry
	for i, read := range reads {
		if read.Err != nil {
			misses[i].replied = command.ErrorFrame(read.Err)
		} else {
			sound = append(sound, misses[i])
		}
	}
	_ = p.readTogether(sound) // Each has the error as its reply.
}

// prepareMiss reports whether the entry needs its rows.
func (p *Pipeline) prepareMiss(e *Entry) bool {
	var err error
	if e.Kind == Lookup {
		e.Call, err = command.Parse(p.env.Backend, e.Spec, e.Cmd.Args, p.redis.Profile.DB)
	}
	switch {
	case err != nil:
	case e.Call.Invalid != nil:
		err = e.Call.Invalid
	case e.Call.Theirs != nil || e.Aside != (e.Call.Plan.Aside != nil):
		err = ErrRemapped
	case e.blind != nil && !e.Aside:
		err = e.blind
	default:
		return true
	}
	e.replied = command.ErrorFrame(err)
	return false
}

func (p *Pipeline) readTogether(misses []*Entry) error {
	if len(misses) == 0 {
		return nil
	}
	read := &backend.Read{Keys: slices.Clip(misses[0].Call.Keys)}
	for _, e := range misses[1:] {
		read.Keys = append(read.Keys, e.Call.Keys...)
	}
	if !slices.ContainsFunc(read.Keys, func(key backend.Key) bool { return key != read.Keys[0] }) {
		read.Keys = read.Keys[:1] // Only a read of one key can share another client's.
	}
	p.env.Queue.Read([]*backend.Read{read})
	rows := p.Observe(&snapshot{read: read})
	for _, e := range misses {
		w, err := resp.Writer{RESP3: p.redis.Profile.RESP3}, read.Err
		if err == nil {
			err = e.Call.Plan.Run(rows, &w)
		}
		if e.replied = w.Buf; err != nil {
			e.replied = command.ErrorFrame(err)
		}
	}
	return read.Err
}

// snapshot is the Rows of a plan that only reads.
type snapshot struct {
	backend.Rows
	read  *backend.Read
	index map[backend.Key]int
}

func (r *snapshot) Get(key backend.Key) backend.Value {
	if len(r.read.Keys) <= 8 {
		return r.read.Values[slices.Index(r.read.Keys, key)]
	}
	if r.index == nil {
		r.index = make(map[backend.Key]int, len(r.read.Keys))
		for i, key := range r.read.Keys {
			r.index[key] = i
		}
	}
	return r.read.Values[r.index[key]]
}
