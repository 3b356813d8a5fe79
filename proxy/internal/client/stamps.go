package client

import (
	"bytes"

	"lockstep/internal/resp"
	"lockstep/proxy/internal/upstream"
)

// askValidityKeys adds a GET of each key's stamps and guard. They go before the value, which is then no older than they.
func (e *Entry) askValidityKeys(batch *upstream.Batch) {
	each := "*2\r\n$3\r\nGET\r\n"
	if batch.Gets {
		each = ""
	}
	var room [4]int
	for _, at := range e.Spec.Keys(room[:0], e.Cmd.Args) {
		batch.Requests, batch.Count = e.Stamped.AppendValidityKeys(batch.Requests, e.Cmd.Args[at], each), batch.Count+e.Stamped.ValidityKeys()
		for i := 0; i < e.Stamped.ValidityKeys() && !batch.Gets; i++ {
			batch.Nodes = append(batch.Nodes, "")
		}
	}
}

// cutReply takes the entry's part of a batch's replies. The reply is nil if there is none, or its stamps no longer stand.
func (e *Entry) cutReply(replies []byte) (reply, rest []byte) {
	stands := true
	if e.Stamped != nil {
		var room [4]int
		for range e.Spec.Keys(room[:0], e.Cmd.Args) {
			var ok bool
			ok, replies = CutValidityKeys(replies, e.Stamped.ValidityKeys())
			stands = stands && ok
		}
	}
	if len(replies) == 0 {
		return nil, nil
	}
	if reply, rest = resp.Cut(replies); !stands {
		reply = nil
	}
	return reply, rest
}

// CutValidityKeys reports whether the last of n replies, a guard, begins with the others, each with a bar after it.
func CutValidityKeys(replies []byte, n int) (stands bool, rest []byte) {
	var room [4][]byte
	texts := room[:0]
	for i := 0; i < n && len(replies) > 0; i++ {
		var frame []byte
		if frame, replies = resp.Cut(replies); resp.IsValue(frame) {
			texts = append(texts, resp.Text(frame))
		}
	}
	if len(texts) < n {
		return false, replies
	}
	guard := texts[n-1]
	for _, stamp := range texts[:n-1] {
		if len(guard) <= len(stamp) || guard[len(stamp)] != '|' || !bytes.HasPrefix(guard, stamp) {
			return false, replies
		}
		guard = guard[len(stamp)+1:]
	}
	return bytes.IndexByte(guard, '|') < 0, replies
}
