package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"lockstep/backend"
	"lockstep/internal/version"
	"lockstep/proxy/internal/access"
	"lockstep/proxy/internal/command"
)

const errSubcommand = command.Error("ERR unknown subcommand or wrong number of arguments. Try LOCKSTEP HELP.")

var ownHelp = []string{
	"LOCKSTEP <subcommand> [<arg> ...]. Subcommands are:",
	"EXPLAIN <key>",
	"    Show the key's mapping, row, SQL and shard, and whether it is cached.",
	"HOTKEYS [<count>]",
	"    List the mapped keys asked for most through this proxy, with their requests in about ten seconds.",
	"SYNC",
	"    Reply once every SQL write committed before now shows in the cache.",
	"HELP",
	"    Print this help. INFO lockstep gives the proxy's state and counters.",
}

// ownCommand handles LOCKSTEP. Redis has no ACL rule for it, so each subcommand needs the right to a
// command that reveals as much.
func (s *session) ownCommand(r request) {
	switch sub, args := r.sub(), len(r.Args)-2; {
	case s.user == nil:
		s.refuse(errNoAuth)
	case s.multi != nil:
		s.refuse(notInMulti(r.name))
	case sub == "sync" && args == 0:
		s.sync()
	case sub == "explain" && args == 1:
		s.explain(r.Args[2])
	case sub == "hotkeys" && args <= 1:
		s.hotKeys(r.Args[2:])
	case sub == "help" && args == 0:
		s.reply().Array(len(ownHelp))
		for _, line := range ownHelp {
			s.out.Status(line)
		}
	default:
		s.refuse(errSubcommand)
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

// mayRead asks whether the client could read a key's value.
func (s *session) mayRead(name []byte) error {
	read := "GET"
	if m, _, _ := s.server.backend.Match(s.db(), name); m != nil && m.Hash {
		read = "HGETALL"
	}
	return s.check([][]byte{[]byte(read), name}, []int{1})
}

func (s *session) explain(name []byte) {
	s.settle()
	key, mapped, err := s.server.backend.Key(s.db(), name)
	if err == nil {
		err = s.mayRead(name)
	}
	if err != nil {
		s.refuse(err)
		return
	}
	if !mapped {
		s.out.Array(2)
		s.out.Bulk("mapping")
		s.out.Null()
		return
	}
	about, mode := s.server.backend.Explain(context.Background(), key), "write-through"
	if key.Mapping().ReadThrough {
		mode = "read-through"
	}
	fields := []string{
		"mapping", key.Mapping().Pattern, "mode", mode, "key", key.Name(), "row", about.Row, "sql", about.SQL,
		"shard", strconv.Itoa(s.server.options.Queue.Shard(key)), "cached", about.Cached,
	}
	s.out.Array(len(fields))
	for _, field := range fields {
		s.out.Bulk(field)
	}
}

// hotKeys lists only the keys of the client's database that it may read.
func (s *session) hotKeys(args [][]byte) {
	count, err := 10, s.check([][]byte{[]byte("INFO")}, nil)
	if len(args) == 1 && err == nil {
		if count, _ = strconv.Atoi(string(args[0])); count < 1 || count > 1000 {
			err = command.Error("ERR the count must be from 1 to 1000")
		}
	}
	var keys []HotKey
	for _, key := range s.server.HotKeys() {
		if err != nil || len(keys) == count {
			break
		}
		if key.DB != s.db() {
			continue
		}
		if denial := s.mayRead([]byte(key.Name)); denial == nil {
			keys = append(keys, key)
		} else if !errors.As(denial, new(access.Denial)) {
			err = denial
		}
	}
	if err != nil {
		s.refuse(err)
		return
	}
	s.reply().Array(len(keys))
	for _, key := range keys {
		s.out.Array(2)
		s.out.Bulk(key.Name)
		s.out.Int(key.Requests)
	}
}

// info answers INFO lockstep itself, and passes on any other section.
func (s *session) info(r request) {
	if s.multi != nil || !slices.ContainsFunc(r.Args[1:], func(section []byte) bool { return word(section) == "lockstep" }) {
		s.forward(entry{cmd: r.Command, readOnly: true})
		return
	}
	if s.settle(); s.permitted(r) {
		s.out.Bulk(s.server.infoSection())
	}
}

func (s *Server) infoSection() string {
	own, stores, jobs := s.Stats(), s.backend.Stats(), s.options.Queue.Stats()
	var text strings.Builder
	text.WriteString("# Lockstep\r\nversion:" + version.String() + "\r\n")
	line := func(name string, value int64) { fmt.Fprintf(&text, "%s:%d\r\n", name, value) }
	flag := map[bool]int64{true: 1}
	line("ready", flag[s.backend.Ready() == nil])
	line("cache_up", flag[!stores.CacheDown])
	line("database_up", flag[!stores.DatabaseDown])
	line("cache_trusted", flag[stores.Trust == backend.Trusted])
	line("mappings", int64(len(s.backend.Mappings())))
	line("connections", own.Connections)
	line("commands", own.Commands)
	line("hits", own.Hits)
	line("misses", own.Misses)
	line("merged_reads", jobs.Merged)
	line("read_wait_fallbacks", jobs.Fallbacks)
	line("writes", own.Writes)
	line("uncertain_writes", own.UncertainWrites)
	for shard, depth := range jobs.Depths {
		line("queue_depth_"+strconv.Itoa(shard), int64(depth))
	}
	line("change_lag_ms", stores.ChangeLag.Milliseconds())
	line("audit_checked", stores.AuditChecked)
	line("audit_differences", stores.AuditDifferences)
	for _, word := range slices.Sorted(maps.Keys(own.Errors)) {
		if own.Errors[word] > 0 {
			line("errors_"+strings.ToLower(word), own.Errors[word])
		}
	}
	return text.String()
}
