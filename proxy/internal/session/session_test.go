package session

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"lockstep/proxy/internal/client/clienttest"
	"lockstep/proxy/internal/scripting"
	"lockstep/proxy/internal/stats"
	"lockstep/proxy/internal/txn"
	"lockstep/proxy/internal/wire"
	"lockstep/test/testenv"
)

// serve gives each connection to the returned address a Session.
func serve(t *testing.T, p *clienttest.Proxy) string {
	shared := &Shared{Env: p.Env, Transactions: txn.Options{RequestSize: 1 << 20}, Scripts: &scripting.Handler{}}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	guarded := wire.Listen(ln, nil, wire.Limits{})
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = redcon.Serve(guarded,
			func(conn redcon.Conn, cmd redcon.Command) { conn.Context().(*Session).Serve(cmd) },
			func(conn redcon.Conn) bool {
				conn.SetContext(New(shared, conn.NetConn().(*wire.Conn)))
				return true
			},
			func(conn redcon.Conn, _ error) { conn.Context().(*Session).End() })
	})
	t.Cleanup(func() {
		guarded.Drain(t.Context())
		serving.Wait()
	})
	return ln.Addr().String()
}

// pipeline sends commands, which semicolons part, in one write.
func pipeline(conn *testenv.Conn, commands string) string {
	var requests, replies string
	for line := range strings.SplitSeq(commands, ";") {
		requests += testenv.Encode(clienttest.Words(line)...)
	}
	conn.Write(requests)
	for range strings.Count(commands, ";") + 1 {
		replies += conn.Read()
	}
	return clienttest.Show(replies)
}

func TestEachCommandGoesItsWay(t *testing.T) {
	p := clienttest.Start(t)
	addr := serve(t, p)
	p.Direct("MSET stock:1 cached plain v")
	for _, c := range []struct{ commands, want string }{
		{"GET stock:1; GET plain; GET stock:2", "^cached, v, 20$"},
		{"GET name:1; SELECT 2; GET name:1; GET stock:1", "^nil, OK, pen, nil$"},
		{"MGET plain stock:2 absent", `^\[v, 20, nil\]$`},
		{"GET; INCRBY stock:1 x; PING", "^-ERR wrong number .*, -ERR value is not an integer .*, PONG$"},
		{"NOSUCH; LPUSH stock:1; PING", "^-ERR unknown command .*, -ERR wrong number .*, PONG$"},
		{"LPUSH stock:1 x", "^-UNSUPPORTED LPUSH "},
		{"MSETNX stock:1 1 other 1", "^-UNSUPPORTED MSETNX mixes"},
		{"DEL lockstep:marker; EXISTS lockstep:marker", "^-UNSUPPORTED DEL .*, 1$"},
		{"MULTI; GET stock:2; SELECT 2; GET name:1; EXEC", `^OK, QUEUED, QUEUED, QUEUED, \[20, OK, pen\]$`},
		{"MULTI; LPUSH stock:1 x; EXEC", "^OK, -UNSUPPORTED .*, -EXECABORT "},
		{"MULTI; DECR stock:1; RESET; MULTI; EXEC", `^OK, QUEUED, RESET, OK, \[\]$`},
		{"SWAPDB 0 1; KEYS lockstep:*; LOCKSTEP EXPLAIN plain", `^-UNSUPPORTED .*, \[\], \[mapping, nil\]$`},
	} {
		assert.Regexp(t, c.want, pipeline(testenv.Dial(t, addr), c.commands), c.commands)
	}
}

func TestOnlyTheCanonicalSpellingIsReadFromTheCache(t *testing.T) {
	p := clienttest.Start(t)
	conn := testenv.Dial(t, serve(t, p))
	p.Direct("SET stock:01 cached")
	assert.Equal(t, "10", pipeline(conn, "GET stock:01"), "no write invalidates this spelling")
}

func TestAWATCHSeesWhatIsReadFromTheCache(t *testing.T) {
	p := clienttest.Start(t)
	addr := serve(t, p)
	watcher, other := testenv.Dial(t, addr), testenv.Dial(t, addr)
	pipeline(watcher, "WATCH stock:1")
	pipeline(other, "SET stock:1 5; GET stock:1")
	assert.Equal(t, "5", pipeline(watcher, "GET stock:1"))
	pipeline(other, "SET stock:1 10")
	assert.Equal(t, "OK, QUEUED, nil", pipeline(watcher, "MULTI; SET stock:1 4; EXEC"))
}

func TestAWATCHSeesItsClientsLoneWrites(t *testing.T) {
	conn := testenv.Dial(t, serve(t, clienttest.Start(t)))
	pipeline(conn, "WATCH stock:1")
	for _, value := range []string{"10", "5", "10"} {
		require.Equal(t, "OK", pipeline(conn, "SET stock:1 "+value))
	}
	assert.Equal(t, "OK, QUEUED, nil", pipeline(conn, "MULTI; SET stock:1 4; EXEC"))
}

func TestASplitWriteReachesRedisOnlyAfterItsRows(t *testing.T) {
	p := clienttest.Start(t)
	conn := testenv.Dial(t, serve(t, p))
	assert.Regexp(t, "^-REJECTED .*, nil$", pipeline(conn, "MSET plain v stock:1 -1; GET plain"))
	assert.Equal(t, "OK, v", pipeline(conn, "MSET plain v stock:1 5; GET plain"))
	p.Relay.HoldRequest("MSET").Drop()
	assert.Regexp(t, "^-UNCERTAIN the mapped keys were written", pipeline(conn, "MSET plain w stock:1 6"))
	assert.Equal(t, 6, p.Stock(1))
}

func TestNothingIsServedBeforeTheLogin(t *testing.T) {
	p := clienttest.Start(t)
	p.Direct("ACL SETUSER default resetpass >secret")
	p.Learn(t.Context())
	conn := testenv.Dial(t, serve(t, p))
	for _, line := range []string{"GET stock:1", "DECR stock:1", "PING", "MULTI", "LOCKSTEP HELP"} {
		assert.Regexp(t, "^-NOAUTH ", pipeline(conn, line), line)
	}
	assert.Regexp(t, "^-WRONGPASS .*, OK, 10$", pipeline(conn, "AUTH wrong; AUTH secret; GET stock:1"))
}

func TestNothingRunsBehindQUIT(t *testing.T) {
	p := clienttest.Start(t)
	conn := testenv.Dial(t, serve(t, p))
	conn.Write(testenv.Encode("DECR", "stock:1") + testenv.Encode("QUIT") + testenv.Encode("DECR", "stock:1"))
	assert.Equal(t, "9, OK", clienttest.Show(conn.Read()+conn.Read()))
	assert.True(t, conn.Closed())
	assert.Equal(t, 9, p.Stock(1))
}

func TestAMissOfTheShortcutAsksRedisOnce(t *testing.T) {
	p := clienttest.Start(t)
	conn := testenv.Dial(t, serve(t, p))
	require.Equal(t, "10", pipeline(conn, "GET stock:1"))
	p.Direct("CONFIG RESETSTAT")
	assert.Equal(t, "10, 20", pipeline(conn, "GET stock:1; GET stock:2"))
	assert.Contains(t, p.Direct("INFO commandstats"), "cmdstat_mget:calls=1,")
	assert.EqualValues(t, 3, p.Totals().Commands)
}

func TestWhatTheShortcutFetchedAnswersNoLaterCommand(t *testing.T) {
	p := clienttest.Start(t)
	conn := testenv.Dial(t, serve(t, p))
	require.Equal(t, "10", pipeline(conn, "GET stock:1"))
	for _, value := range []string{"a", strings.Repeat("too large for the shortcut", 1000)} {
		p.Direct("SET stock:1 `" + value + "`")
		require.Equal(t, value, pipeline(conn, "GET stock:1"))
		p.Direct("SET stock:1 later")
		conn.Write("GET stock:1\r\n") // An inline command takes the general path.
		require.Equal(t, "later", clienttest.Show(conn.Read()))
	}
}

func TestAMissIsTimedFromTheShortcutsTripToRedis(t *testing.T) {
	p := clienttest.Start(t)
	took := make(chan time.Duration, 2)
	p.Stats = stats.New(p.Log, func(_ stats.Work, d time.Duration) { took <- d })
	conn := testenv.Dial(t, serve(t, p))
	require.Equal(t, "10", pipeline(conn, "GET stock:1"))
	<-took
	began := time.Now()
	p.Direct("CLIENT PAUSE 1000")
	require.Equal(t, "20", pipeline(conn, "GET stock:2"))
	assert.Greater(t, <-took, time.Since(began)/10)
}

func TestAPanicInTheShortcutEndsOnlyItsClient(t *testing.T) {
	p := clienttest.Start(t)
	var armed atomic.Bool
	p.Stats = stats.New(p.Log, func(stats.Work, time.Duration) {
		if armed.Swap(false) {
			panic("a fault")
		}
	})
	addr := serve(t, p)
	p.Direct("SET stock:1 cached")
	victim, other := testenv.Dial(t, addr), testenv.Dial(t, addr)
	require.Equal(t, "cached", pipeline(victim, "GET stock:1"))
	armed.Store(true)
	victim.Write(testenv.Encode("GET", "stock:1"))
	require.True(t, victim.Closed())
	require.Equal(t, "cached", pipeline(other, "GET stock:1"))
}
