package proxy

import (
	"strings"

	"lockstep/backend"
	"lockstep/proxy/internal/command"
)

// guardSideDoor refuses the commands that could reach a mapped key without naming it in their own database.
func (s *session) guardSideDoor(r request) {
	var err error
	e := entry{cmd: r.Command, readOnly: r.name == "sort_ro"}
	switch r.name {
	case "swapdb":
		err = s.checkSwap(r)
	case "move":
		err = s.checkTarget(r, 1, 2)
	case "copy":
		for at := 3; at < len(r.Args) && err == nil; at++ {
			if word(r.Args[at]) == "db" {
				err = s.checkTarget(r, 2, at+1)
			}
		}
	case "sort", "sort_ro":
		err = s.checkSort(r)
	case "debug":
		if sub := r.sub(); sub != "reload" && sub != "loadaof" && sub != "populate" {
			s.forwardPrivately(e)
			return
		}
		err = unsupported("DEBUG %s could put stale values under mapped keys; stop the proxies and send it to Redis itself", strings.ToUpper(r.sub()))
	default:
		err = unsupported("%s is for replication, which does not go through the proxy; send it to Redis itself", strings.ToUpper(r.name))
	}
	if err != nil {
		s.refuse(err)
		return
	}
	s.forward(e)
}

func (s *session) checkSwap(r request) error {
	for _, arg := range r.Args[1:] {
		db, ok := parseInt(arg)
		if m := s.server.mappingIn(db); ok && m != nil {
			return unsupported("SWAPDB names database %d, which holds mapping %s; use FLUSHDB to empty it", db, m.Pattern)
		}
		if ok && db == 0 && len(s.server.backend.Mappings()) > 0 {
			return unsupported("SWAPDB names database 0, which holds the keys under %q; use other databases", backend.Reserved)
		}
	}
	return nil
}

// checkTarget refuses a key that is mapped in the database that it is sent to.
func (s *session) checkTarget(r request, keyAt, dbAt int) error {
	if dbAt >= len(r.Args) {
		return nil
	}
	db, _ := parseInt(r.Args[dbAt])
	m, _, err := s.server.backend.Match(db, r.Args[keyAt])
	if m != nil {
		return command.Refusal(r.name, m)
	}
	return err
}

// checkSort refuses BY and GET patterns, which would take an uncached row for a missing one.
func (s *session) checkSort(r request) error {
	for at := 2; at+1 < len(r.Args); at++ {
		if word(r.Args[at]) == "by" || word(r.Args[at]) == "get" {
			if m := s.server.scripts().Globbed(s.db(), r.Args[at+1]); m != nil {
				return command.Refusal(r.name, m)
			}
		}
	}
	return nil
}
