package transactions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEXECIsOneDatabaseTransaction(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.start(t, settings{})
	for _, tc := range []struct{ name, commands, reply, read, after string }{
		{"it sees its own writes across mappings and tables",
			"DECR stock:1;HGET product:1 stock;SET note:1 a;APPEND note:1 b;GET note:1;DEL note:1;EXISTS note:1;SET note:1 c",
			"[99 99 OK 2 ab 1 0 OK]", "stock:1 note:1", "[99 c]"},
		{"replies keep their order", "INCR a;DECR stock:2;INCR a;MGET a stock:2;MSET stock:2 5 b 6;PING",
			"[1 99 2 [2 99] OK PONG]", "stock:2 a b", "[5 2 6]"},
		{"wrong arity aborts", "DECR stock:3;INCR c;GET stock:3 x", "-EXECABORT*", "stock:3 c", "[100 nil]"},
		{"a command that is not served aborts", "DECR stock:3;INCR c;LPUSH stock:3 x", "-EXECABORT*", "stock:3 c", "[100 nil]"},
		{"Redis's own errors stay in their place", "HGET stock:4 f;SET note:4 x;INCR note:4;DECR stock:4;INCR d",
			"[-WRONGTYPE* OK -ERR value is not an integer* 99 1]", "stock:4 d", "[99 1]"},
		{"a mixed command that fails writes neither part", "MSET product:5 x e 1;DECR stock:5", "[-WRONGTYPE* 99]", "stock:5 e", "[99 nil]"},
		{"a rejection writes nothing", "INCR f;SET note:6 x;GET note:6;DECRBY stock:6 101", "-REJECTED*", "stock:6 note:6 f", "[100 nil nil]"},
		{"a later write does not hide a rejection", "DECRBY stock:6 101;INCRBY stock:6 5", "-REJECTED*", "stock:6", "[100]"},
		{"a missing row is a rejection", "DECR stock:6;SET stock:99999 1", "-REJECTED*", "stock:6", "[100]"},
		{"a key is mapped by the database reached", "SELECT 1;SET stock:7 1;SELECT 0;DECR stock:7;SELECT 99;DECR stock:7",
			"[OK OK OK 99 -ERR* 98]", "stock:7", "[98]"},
		{"read-through keys and queries show the row", "SET price:1 9;GET price:1;GET double:1;DECR stock:8", "[OK 7 14 99]", "price:1", "[7]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := dial(t, p.Addr, "MGET "+tc.read)
			like(t, tc.reply, c.exec(strings.Split(tc.commands, ";")...))
			c.expect("MGET "+tc.read, tc.after)
			c.expect("EXEC", "-ERR EXEC without MULTI")
		})
	}
	t.Run("DISCARD writes nothing", func(t *testing.T) {
		dial(t, p.Addr, "MULTI", "DECR stock:9", "DISCARD").expect("GET stock:9", "100")
	})
	t.Run("a read-through write invalidates", func(t *testing.T) {
		c := dial(t, p.Addr)
		for i, write := range []string{"SET price:2 1", "DEL price:2", c.load("return redis.call('set', KEYS[1], 1, 'NX')") + "1 price:2"} {
			eventually(t, "a fill", func() bool { return c.run("GET price:2") == s.redis.Client().Get(t.Context(), "price:2").Val() })
			s.sql(t, fmt.Sprintf("UPDATE prices SET price = %d WHERE id = 2", 20+i))
			like(t, "[*]", c.exec(write))
			c.expect("GET price:2", fmt.Sprint(20+i))
		}
	})
}

func TestEXECTakesTwoThousandCommands(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.startRelayed(t, settings{})
	c := dial(t, p.Addr)
	each := func(n int, format string) (commands []string) {
		for id := 1; id <= n; id++ {
			commands = append(commands, fmt.Sprintf(format, id))
		}
		return commands
	}
	times := func(reply string) string { return fmt.Sprint(slices.Repeat([]string{reply}, 2000)) }

	p.toDatabase.Watch(commitText)
	require.Equal(t, times("99"), c.exec(each(2000, "DECR stock:%d")...))
	require.Equal(t, 1, p.toDatabase.Count(commitText))
	require.Equal(t, 2000, s.number(t, "SELECT count(*) FROM products WHERE stock = 99"))
	require.Equal(t, times("99"), c.exec(each(2000, "GET stock:%d")...))
	like(t, "-REJECTED*", c.exec(append(each(1999, "DECR stock:%d"), "SET stock:2000 -1")...))
	require.Equal(t, 2000, s.number(t, "SELECT count(*) FROM products WHERE stock = 99"))
	require.Equal(t, times("OK"), c.exec(each(2000, "SET note:%d x")...))

	t.Run("a delete does not read every other row again", func(t *testing.T) {
		s.sql(t, "INSERT INTO notes VALUES (987654321, 'last')")
		p.toDatabase.Watch("987654321")
		like(t, "[1 * 1]", c.exec(append(each(300, "DEL note:%d"), "DEL note:987654321")...))
		require.Less(t, p.toDatabase.Count("987654321"), 100)
		require.Equal(t, 1700, s.number(t, "SELECT count(*) FROM notes"))
	})
}

func TestWATCHComparesValuesAcrossProxies(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	here, there := s.start(t, settings{}), s.start(t, settings{})
	const aborted, done = "nil", "[*]"
	// A step is run by the watcher, unless it starts with who else runs it. K is the watched key, and N its id.
	for i, tc := range []struct{ name, steps, want string }{
		{"nothing happens", "GET K", done},
		{"a fill", "redis DEL K;other GET K;other GET K", done},
		{"an eviction", "other GET K;other DEL K;redis DEL K", done},
		{"a change", "other DECR K", aborted},
		{"a change to an uncached row", "redis DEL K;other DECR K", aborted},
		{"a change through another mapping", "other HINCRBY product:N stock 1", aborted},
		{"a change to another column", "other HSET product:N name new", done},
		{"a change in SQL", "sql UPDATE products SET stock = 5 WHERE id = N", aborted},
		{"a change undone unseen", "other DECR K;other INCR K", done},
		{"a change read and undone", "other DECR K;other GET K;GET K;other INCR K", aborted},
		{"a change read by MGET and undone", "other DECR K;MGET plain K;other INCR K", aborted},
		{"a change read by a script and undone", "other DECR K;EVAL return(redis.call('get',KEYS[1])) 1 K;other INCR K", aborted},
		{"the watcher's own write", "SET K 100", aborted},
		{"a second WATCH after a change", "other DECR K;WATCH K", aborted},
		{"UNWATCH", "other DECR K;UNWATCH", done},
		{"DISCARD", "other DECR K;MULTI;DISCARD", done},
		{"RESET", "other DECR K;RESET", done},
	} {
		for j, write := range []string{"SET note:N x", "SET plain:N x"} {
			t.Run(tc.name+", then "+write, func(t *testing.T) {
				id := fmt.Sprint(2*i + j + 1)
				fill := strings.NewReplacer(" K", " stock:"+id, ":N", ":"+id, "= N", "= "+id).Replace
				c := dial(t, here.Addr, fill("WATCH K"))
				for step := range strings.SplitSeq(fill(tc.steps), ";") {
					switch who, rest, _ := strings.Cut(step, " "); who {
					case "other":
						dial(t, there.Addr, rest)
					case "redis":
						dial(t, s.redis.Addr, rest)
					case "sql":
						s.sql(t, rest)
					default:
						c.must(step)
					}
				}
				like(t, tc.want, c.exec(fill(write)))
				c.expect("GET "+strings.Fields(fill(write))[1], map[string]string{aborted: "nil", done: "x"}[tc.want])
				like(t, done, c.exec(fill("DECR K")))
			})
		}
	}
	t.Run("a row that appears aborts", func(t *testing.T) {
		c := dial(t, here.Addr, "WATCH note:500")
		dial(t, there.Addr, "SET note:500 first")
		like(t, aborted, c.exec("SET note:500 second"))
	})
	t.Run("a row write under a WATCH of unmapped keys is refused", func(t *testing.T) {
		c := dial(t, here.Addr, "WATCH plain stock:500")
		like(t, "-UNSUPPORTED EXEC*stock:{id}*", c.exec("DECR stock:500", "SET plain 1"))
		c.expect("MGET stock:500 plain", "[100 nil]")
	})
	t.Run("reads and invalidations under a WATCH of unmapped keys are served", func(t *testing.T) {
		c := dial(t, here.Addr, "WATCH plain")
		like(t, "[100 OK 1 OK]", c.exec("GET stock:500", "SET price:1 1", "DEL stock:500", "SET plain 1"))
		c.must("WATCH plain")
		dial(t, there.Addr, "SET plain 2")
		like(t, aborted, c.exec("GET stock:500", "DEL price:1", "SET plain 3"))
	})
	t.Run("too many keys are refused, and EXEC then aborts", func(t *testing.T) {
		c := dial(t, here.Addr)
		c.expect("WATCH"+strings.Repeat(" stock:1", 1<<16+1), "-UNSUPPORTED*65536*")
		like(t, aborted, c.exec("DECR stock:500"))
	})
}

func TestACLsApplyInsideTransactionsAndScripts(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.start(t, settings{scripts: allowMixed})
	root, users := dial(t, p.Addr), 0
	login := func(rules string) *client {
		users++
		root.must(fmt.Sprintf("ACL SETUSER user%d on >secret %s", users, rules))
		return dial(t, p.Addr, fmt.Sprintf("AUTH user%d secret", users))
	}
	c := login("~stock:1 %R~stock:2 ~mine +@all -incr")
	like(t, "-EXECABORT*", c.exec("DECR stock:1", "DECR stock:2"))
	like(t, "-EXECABORT*", c.exec("DECR stock:1", "SET theirs 1"))
	c.expect("WATCH stock:3", "-NOPERM*")
	c.must("UNWATCH")
	like(t, "-NOPERM*", c.eval("return 1", "1 stock:3"))
	for _, call := range []string{"'get', 'stock:3'", "'decr', 'stock:2'", "'incr', 'stock:1'", "'get', 'theirs'", "'set', 'theirs', 1"} {
		like(t, "-NOPERM*", c.eval("redis.call('decr', KEYS[1]) return redis.call("+call+")", "1 stock:1"))
	}
	like(t, "100", c.eval("redis.pcall('get', 'stock:3') return redis.call('get', 'stock:2')", "0"))
	like(t, "-NOPERM*", login("~* +@all -eval").eval("return redis.call('decr', KEYS[1])", "1 stock:1"))
	like(t, "-NOPERM*", login("~* +@all -watch").run("WATCH stock:1"))
	like(t, "-*", login("~* +@all -exec").exec("DECR stock:1"))

	for _, command := range []string{"DISCARD", "WATCH mine"} {
		c = login("~* +@all -discard -watch")
		c.must("MULTI", "DECR stock:1")
		c.expect(command, "-NOPERM*")
		c.expect("EXEC", "-EXECABORT*")
	}

	revoked := login("~* +@all")
	revoked.must("MULTI", "DECR stock:1")
	root.must(fmt.Sprintf("ACL SETUSER user%d -decr", users))
	revoked.expect("EXEC", "-NOPERM*")
	root.expect("MGET stock:1 stock:2 theirs", "[100 100 nil]")
}
