package proxy

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"lockstep/backend"
	"lockstep/internal/resp"
	"lockstep/proxy/internal/hotkeys"
)

// Work is what some commands waited for.
type Work uint8

// The kinds of Work.
const (
	Hit         Work = iota // mapped reads that Redis answered
	Miss                    // mapped reads of which some went to the queue
	Write                   // mapped writes
	Transaction             // an EXEC or a script on mapped keys
	PassThrough             // other commands on a shared connection
)

// Stats is a moment's view of a Server. The counts are since its start.
type Stats struct {
	Connections     int64
	Commands        int64
	Hits, Misses    int64            // of reads of mapped keys
	Writes          int64            // commands, transactions and scripts that were sent to the rows
	UncertainWrites int64            // those among them that were answered UNCERTAIN
	Errors          map[string]int64 // replies, by a fixed set of first words and "other"
}

// HotKey is a mapped key, and about how often it was asked for in the last ten seconds.
type HotKey = hotkeys.Key

var errorWords = [...]string{
	string(backend.Rejected), string(backend.Unavailable), string(backend.Unsupported), string(backend.Uncertain),
	"ERR", "EXECABORT", "NOAUTH", "NOPERM", "NOSCRIPT", "OOM", "WRONGPASS", "WRONGTYPE", "other",
}

type counters struct {
	connections, commands, hits, misses, writes, uncertain atomic.Int64
	errors                                                 [len(errorWords)]atomic.Int64
	hot                                                    hotkeys.Tracker
}

// Stats returns the current Stats.
func (s *Server) Stats() Stats {
	c := &s.counters
	stats := Stats{
		Connections: c.connections.Load(), Commands: c.commands.Load(), Hits: c.hits.Load(), Misses: c.misses.Load(),
		Writes: c.writes.Load(), UncertainWrites: c.uncertain.Load(), Errors: map[string]int64{},
	}
	for i, word := range errorWords {
		stats.Errors[word] = c.errors[i].Load()
	}
	return stats
}

// HotKeys returns the mapped keys that are asked for most, the hottest first.
func (s *Server) HotKeys() []HotKey { return s.counters.hot.Ranked() }

func (s *Server) served(work Work, began time.Duration) {
	if report := s.options.OnServed; report != nil {
		report(work, s.clock()-began)
	}
}

// clock reads only the monotonic clock, at half the cost of time.Now.
func (s *Server) clock() time.Duration { return time.Since(s.started) }

// countErrors looks at replies on their way out, where the proxy's own and Redis's meet.
func (s *Server) countErrors(frames []byte) {
	if bytes.IndexByte(frames, '-') < 0 {
		return
	}
	for len(frames) > 0 {
		var frame []byte
		if frame, frames = resp.Cut(frames); !resp.IsError(frame) {
			continue
		}
		word, reason, _ := bytes.Cut(resp.Text(frame), []byte(" "))
		i := slices.Index(errorWords[:], string(word))
		if i < 0 {
			i = len(errorWords) - 1
		}
		s.counters.errors[i].Add(1)
		if errorWords[i] == string(backend.Unavailable) {
			s.options.Logger.Warn("a command was refused", "reason", string(reason))
		}
	}
}

// uncertain reports a write whose two stores may have parted.
func (s *Server) uncertain(keys []backend.Key, why string) error {
	s.options.Logger.Warn(backend.UncertainWrite, "key", keys[0].Name(), "keys", len(keys), "error", why)
	return s.count(backend.Uncertain.Because(why))
}

// count passes on the result of a mapped write.
func (s *Server) count(err error) error {
	if err == nil {
		return nil
	}
	if failure := (*backend.Error)(nil); errors.As(err, &failure) && failure.Word == backend.Uncertain {
		s.counters.uncertain.Add(1)
	}
	return err
}
