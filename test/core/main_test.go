// Package core_test holds the fence to its promises, on real Redis, PostgreSQL and SQLite.
package core_test

import (
	"fmt"
	"strings"
	"testing"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	products = `CREATE TABLE products (id integer PRIMARY KEY, stock integer CHECK (stock >= 0));
		INSERT INTO products VALUES (1, 100), (2, 100), (3, 100), (4, 100), (5, 100);`
	stock = `{key: "stock:{id}", table: products, value: stock, mode: write-through, missing_ttl: 1h}`
)

// cached returns Redis's own reply to GET.
func cached(s *rig.Rig, key string) string {
	conn := s.DialRedis(s.T)
	defer conn.Close()
	return conn.Do("GET", key)
}

// setDefault changes a setting for the database's new connections.
func setDefault(s *rig.Rig, setting string) {
	s.T.Helper()
	s.Exec(fmt.Sprintf("ALTER DATABASE %q SET %s", s.Server.Name, setting))
}

// connect starts a proxy with the mappings, and connects to it.
func connect(s *rig.Rig, mappings ...string) *rig.Conn {
	s.T.Helper()
	return s.Map(mappings...).Start().Dial(s.T)
}

// exchange is a command, split at spaces, and the start of its reply.
type exchange struct{ command, reply string }

func converse(t *testing.T, conn *rig.Conn, exchanges []exchange) {
	t.Helper()
	for _, e := range exchanges {
		rig.RequirePrefix(t, e.reply, conn.Do(strings.Split(e.command, " ")...), e.command)
	}
}

// crowd opens n connections, spread over the addresses.
func crowd(t *testing.T, n int, addrs ...string) []*rig.Conn {
	conns := make([]*rig.Conn, n)
	for i := range conns {
		conns[i] = rig.Dial(t, addrs[i%len(addrs)])
	}
	return conns
}

func sendAll(conns []*rig.Conn, args ...string) {
	for _, conn := range conns {
		conn.Send(args...)
	}
}

// tally counts the connections' next replies.
func tally(conns []*rig.Conn) map[string]int {
	replies := map[string]int{}
	for _, conn := range conns {
		replies[conn.Read()]++
	}
	return replies
}
