package client

import (
	"errors"
	"slices"

	"lockstep/internal/resp"
	"lockstep/proxy/internal/upstream"
)

// settleShared sends the segment over the link, and the reads that miss to the queue.
func (p *Pipeline) settleShared(entries []Entry) {
	began := p.fetched.Began
	if began == 0 {
		began = p.env.Stats.Clock()
	}
	p.pass(entries)
	batch, err := p.send(entries)
	p.DropFetched()
	replies := batch.Replies
	for i := range entries {
		if e := &entries[i]; e.Kind != Mapped {
			e.replied, replies = e.cutReply(replies)
		}
	}
	if errors.Is(err, resp.ErrTooLarge) {
		p.env.Log.Warn("dropping a client whose replies exceed limits.value_size plus limits.unread_replies", "client", p.out.conn.RemoteAddr())
		p.out.close()
		return
	}
	if lostLogin(err) {
		p.out.close()
		return
	}
	work, settled := p.readMisses(entries)
	p.env.Stats.Served(work, began)
	for i := range entries[:settled] {
		switch e := &entries[i]; {
		case e.replied == nil:
			p.unanswered(e, batch.Sent, err)
		case e.After != nil:
			p.out.Raw(e.After(e.replied))
		default:
			p.out.Raw(e.replied)
		}
	}
	if len(batch.Replies) > upstream.Heavy {
		bulk := p.redis.Profile
		bulk.Bulk, p.window = true, firstWindow
		p.redis.become(bulk)
	}
	batch.Requests, batch.Replies = recycle(batch.Requests), recycle(batch.Replies)
	if rest := entries[settled:]; len(rest) > 0 { // In halves, so that keys under constant writes cannot keep it going.
		for half := range slices.Chunk(rest, (len(rest)+1)/2) {
			for i := range half {
				half[i].replied, half[i].missed, half[i].found = nil, false, false
			}
			p.settleShared(half)
		}
	}
}

// pass lets all the strict reads of a segment share one pass over the change table.
func (p *Pipeline) pass(entries []Entry) {
	passed, err := p.fetched.Strict, p.fetched.passErr
	for i := range entries {
		if e := &entries[i]; e.Strict {
			if !passed {
				passed, err = true, p.copies.Pass()
			}
			e.blind = err
		}
	}
}

func (p *Pipeline) emptyBatch() *upstream.Batch {
	if p.batch == nil {
		p.batch = &upstream.Batch{}
	}
	b := p.batch
	b.Count, b.Gets, b.HasFallback = 0, true, true
	b.Requests, b.Nodes, b.Replies = b.Requests[:0], b.Nodes[:0], b.Replies[:0]
	return b
}

// send puts the entries that go to Redis into a batch, and waits for it.
func (p *Pipeline) send(entries []Entry) (*upstream.Batch, error) {
	batch := p.emptyBatch()
	repeatable, writes := true, false
	for i := range entries {
		if e := &entries[i]; e.Kind != Mapped {
			batch.Count++
			batch.Gets = batch.Gets && e.Merges
			batch.HasFallback = batch.HasFallback && (e.Kind == Lookup || e.HasFallback)
			repeatable = repeatable && (e.ReadOnly || e.Kind == Lookup)
			writes = writes || e.Kind == Forwarded && p.env.MayWrite(e.Cmd.Args)
		}
	}
	if batch.Count == 0 {
		return batch, nil
	}
	for i := range entries {
		e := &entries[i]
		if e.Stamped != nil {
			e.askValidityKeys(batch)
		}
		switch {
		case e.Kind == Mapped:
		case batch.Gets:
			batch.Requests = append(batch.Requests, e.Cmd.Raw[len("*2\r\n$3\r\nGET\r\n"):]...)
		default:
			batch.Requests, batch.Nodes = append(batch.Requests, e.Cmd.Raw...), append(batch.Nodes, e.Node)
		}
	}
	var err error
	if p.fetched.answers(batch, entries) {
		batch.Replies, err = p.fetched.replies, p.fetched.err
	} else {
		err = p.redis.link(writes).Do(batch)
	}
	if lostLogin(err) { // The client's other link may have outlived its password.
		writes = !writes
		err = p.redis.link(writes).Do(batch)
	}
	if errors.Is(err, upstream.ErrClosed) && (repeatable || !batch.Sent) { // as by CLIENT KILL
		err = p.redis.link(writes).Do(batch)
	}
	if errors.Is(err, upstream.ErrAbandoned) {
		p.batch = nil
		return &upstream.Batch{}, err
	}
	return batch, err
}
