package proxy

import (
	"slices"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/command"
)

// readMisses gives a reply to each mapped read of a segment that Redis has not answered.
func (s *session) readMisses(entries []entry) Work {
	trust := s.server.backend.Trust()
	first, hits, misses := 0, 0, 0
	for i := range entries {
		switch e := &entries[i]; {
		case e.kind == forwarded:
		case e.kind == lookup && e.replied != nil && e.trust == trust && e.spec.Hit(e.cmd.Args, e.replied):
			hits++
		default:
			if e.missed, misses = true, misses+1; misses == 1 {
				first = i
			}
		}
	}
	s.server.counters.hits.Add(int64(hits))
	switch {
	case misses > 0:
		s.server.counters.misses.Add(int64(misses))
		s.readRows(entries[first:])
		return Miss
	case hits > 0:
		return Hit
	}
	return PassThrough
}

func (s *session) readRows(entries []entry) {
	var reads []*backend.Read
	readOf, byKey := make([]*backend.Read, len(entries)), map[backend.Key]*backend.Read{}
	for i := range entries {
		e := &entries[i]
		if e.kind == forwarded {
			continue
		}
		if e.kind == lookup {
			var err error
			if e.call, err = s.parse(e.spec, e.cmd.Args, s.profile.DB); err != nil || e.call.invalid != nil {
				if err == nil {
					err = e.call.invalid
				}
				e.replied = errorFrame(err)
				continue
			}
			if e.call.theirs != nil {
				e.replied = errorFrame(backend.Unavailable.Because("the key's mapping was removed during the read"))
				continue
			}
		}
		// A later hit shares an earlier miss's value, which is read after it and so may be newer.
		if len(e.call.keys) == 1 {
			readOf[i] = byKey[e.call.keys[0]]
		}
		if e.missed && readOf[i] == nil {
			readOf[i] = &backend.Read{Keys: e.call.keys}
			if reads = append(reads, readOf[i]); len(e.call.keys) == 1 {
				byKey[e.call.keys[0]] = readOf[i]
			}
		}
	}
	s.server.options.Queue.Read(reads)
	for i, read := range readOf {
		if read != nil {
			entries[i].replied = s.answer(entries[i].call.plan, read)
		}
	}
}

func (s *session) answer(plan command.Plan, read *backend.Read) []byte {
	w := resp.Writer{RESP3: s.profile.RESP3}
	err := read.Err
	if err == nil {
		err = plan.Run(s.watches.observe(&snapshot{read: read}), &w)
	}
	if err != nil {
		return errorFrame(err)
	}
	return w.Buf
}

func errorFrame(err error) []byte {
	var w resp.Writer
	w.Error(errorText(err))
	return w.Buf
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

func (s *session) settleWrites(entries []entry) {
	writes := make([]*backend.Write, len(entries))
	for i := range entries {
		e := &entries[i]
		writes[i] = &backend.Write{Keys: e.call.keys, Step: e.call.plan.Step, Rereads: e.call.plan.Rereads, Apply: func(rows backend.Rows) error {
			w := resp.Writer{RESP3: s.profile.RESP3}
			err := e.call.plan.Run(s.watches.observe(rows), &w)
			e.replied = w.Buf
			return err
		}}
	}
	s.server.counters.writes.Add(int64(len(writes)))
	began := s.server.clock()
	s.server.options.Queue.Write(writes)
	s.server.served(Write, began)
	for i, write := range writes {
		if write.Err != nil {
			s.out.Error(errorText(s.server.count(write.Err)))
		} else {
			s.out.Raw(entries[i].replied)
		}
	}
}
