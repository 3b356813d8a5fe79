package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"lockstep/backend"
	"lockstep/proxy/internal/command"
)

// ownCommand handles LOCKSTEP, which Redis does not know.
func (s *session) ownCommand(r request) {
	switch {
	case s.user == nil:
		s.refuse(errNoAuth)
	case s.multi != nil:
		s.refuse(notInMulti(r.name))
	case r.sub() != "sync" || len(r.Args) != 2:
		s.refuse(command.Error("ERR unknown subcommand or wrong number of arguments. Try LOCKSTEP SYNC."))
	default:
		s.sync()
	}
}

func (s *session) sync() {
	s.settle()
	s.flush()
	ctx, cancel := context.WithTimeout(context.Background(), s.server.options.CommandTimeout)
	defer cancel()
	if err := s.server.backend.Sync(ctx); err != nil {
		s.refuse(err)
		return
	}
	s.out.Status("OK")
}

// info answers INFO lockstep itself, and passes on any other section.
func (s *session) info(r request) {
	if s.multi != nil || !slices.ContainsFunc(r.Args[1:], func(section []byte) bool { return word(section) == "lockstep" }) {
		s.forward(entry{cmd: r.Command, readOnly: true})
		return
	}
	if !s.permitted(r) {
		return
	}
	stats, ready := s.server.backend.Stats(), 0
	if s.server.backend.Ready() == nil {
		ready = 1
	}
	s.reply().Bulk(fmt.Sprintf("# Lockstep\r\nready:%d\r\nuncertain_writes:%d\r\nchange_lag_ms:%d\r\naudit_checked:%d\r\naudit_differences:%d\r\n",
		ready, s.server.uncertainWrites.Load(), stats.ChangeLag.Milliseconds(), stats.AuditChecked, stats.AuditDifferences))
}

// uncertain reports a write whose two stores may have parted.
func (s *Server) uncertain(keys []backend.Key, why string) error {
	s.options.Logger.Warn("uncertain write", "key", keys[0].Name(), "keys", len(keys), "error", why)
	return s.count(backend.Uncertain.Because(why))
}

// count passes on the result of a mapped write.
func (s *Server) count(err error) error {
	if failure := (*backend.Error)(nil); errors.As(err, &failure) && failure.Word == backend.Uncertain {
		s.uncertainWrites.Add(1)
	}
	return err
}
