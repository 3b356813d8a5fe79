//go:build mysql

package mysql

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// held stops a SET of stock:1 to 5 at a step, and returns another proxy too.
func held(t *testing.T, hold func(*rig.Proxy) *testenv.Gate) (victim, other *rig.Proxy, c *rig.Conn, gate *testenv.Gate) {
	r := shared(t, products, stock)
	victim, other = r.Relayed().With(rig.Settings{WriteTimeout: 3 * time.Second}).Start(), r.Start()
	other.Warm("stock:1", "100")
	gate, c = hold(victim), victim.Dial(t)
	c.Pipe("DECRBY stock:1 5")
	gate.Wait(t)
	return victim, other, c, gate
}

func beforeCommit(p *rig.Proxy) *testenv.Gate { return p.ToDatabase.HoldRequest(p.Wire().Commit) }

func TestAReadBeforeTheCommitIsNotCached(t *testing.T) {
	_, other, c, gate := held(t, beforeCommit)
	other.Expect("100", "GET", "stock:1")
	gate.Release()
	c.Reads(rig.Integer(95))
	other.Expect("95", "GET", "stock:1")
}

func TestAKilledProxysLocksAreFreed(t *testing.T) {
	victim, other, _, gate := held(t, beforeCommit)
	victim.Kill()
	gate.Drop()
	other.Retry("99", "DECR", "stock:1")
	other.Warm("stock:1", "99")
}

func TestAFrozenProxysLocksAreFreed(t *testing.T) {
	victim, other, c, gate := held(t, beforeCommit)
	victim.Freeze()
	other.Warm("stock:1", "100") // It is cached only once the lock is free.
	gate.Release()
	victim.Thaw()
	rig.Like(t, "-UNCERTAIN *", c.ReadText())
	other.Expect("99", "DECR", "stock:1")
	require.Equal(t, "99", other.Stock(1))
}

func TestALostCommitReplyIsUncertainAndNotRepeated(t *testing.T) {
	victim, other, c, gate := held(t, func(p *rig.Proxy) *testenv.Gate { return p.ToDatabase.HoldReply(p.Wire().Commit) })
	gate.Drop()
	rig.Like(t, "-UNCERTAIN *", c.ReadText())
	victim.Expect("95", "GET", "stock:1")
	other.Expect("94", "DECR", "stock:1")
}

func TestNoLockOutlivesItsWrite(t *testing.T) {
	p := shared(t, products, stock).Relayed().With(rig.Settings{Pool: 4}).Start()
	other := p.With(rig.Settings{DatabaseURL: p.Server.URL()}).Start()
	big := []any{"MSET"} // It locks the whole table.
	for id := range 600 {
		big = append(big, rig.StockKey(100+id), 1)
	}
	for _, command := range [][]any{{"DECRBY", "stock:1", 1000}, {"SET", "stock:1", 100}, big} {
		p.Do(command...)
		other.Direct("DEL", "stock:1")
		other.Expect("100", "GET", "stock:1")
		rig.Eventually(t, "a miss is cached", func() bool { return other.Direct("GET", "stock:1") == "100" })
	}
	require.Equal(t, 603, p.Number("SELECT count(*) FROM products"))
}

func TestCountersMergeAndNeverOversell(t *testing.T) {
	for name, schema := range map[string]string{
		"unsigned": products,
		"check":    "CREATE TABLE products (id int PRIMARY KEY, stock int CHECK (stock >= 0)); INSERT INTO products VALUES (1, 100)",
		"trigger":  products + "CREATE TABLE sales (n int); CREATE TRIGGER sold AFTER UPDATE ON products FOR EACH ROW INSERT INTO sales VALUES (NEW.stock)",
	} {
		t.Run(name, func(t *testing.T) {
			r := shared(t, schema, stock)
			proxies := []*rig.Proxy{r.Relayed().Start(), r.Start()}
			proxies[0].ToDatabase.Watch(r.Wire().Set)
			replies := make(chan string, 160)
			var clients sync.WaitGroup
			for i := range cap(replies) {
				clients.Go(func() { replies <- proxies[i%2].Do("DECR", "stock:1") })
			}
			clients.Wait()
			close(replies)
			sold := map[string]bool{}
			for reply := range replies {
				if !strings.HasPrefix(reply, "-REJECTED") {
					require.False(t, sold[reply], reply)
					sold[reply] = true
				}
			}
			require.Len(t, sold, 100)
			require.Equal(t, "0", r.Stock(1))
			if name == "trigger" {
				require.Equal(t, 100, r.Number("SELECT count(DISTINCT n) FROM sales"), "the trigger must see every step")
			}
		})
	}
}

func TestTransactionsAndScriptsAreAtomic(t *testing.T) {
	p := serve(shared(t, products, stock))
	c := p.Dial(t, "MULTI", "INCR stock:1", "DECRBY stock:20 8")
	c.Fails("EXEC", "REJECTED")
	c.Must("WATCH stock:2", "MULTI", "INCR stock:1")
	p.Exec("UPDATE products SET stock = 50 WHERE id = 2")
	c.Like("EXEC", rig.Nil)
	const move = `redis.call('INCRBY', KEYS[1], ARGV[1]) return redis.call('DECRBY', KEYS[2], ARGV[1])`
	p.Expect("2", "EVAL", move, 2, "stock:1", "stock:20", 5)
	rig.Like(t, "-REJECTED*", p.Do("EVAL", move, 2, "stock:1", "stock:20", 5))
	require.Equal(t, []string{"105", "2"}, []string{p.Stock(1), p.Stock(20)})
}

func TestARowThatTheAppHoldsDelaysNoOther(t *testing.T) {
	p := shared(t, products, stock).Start()
	app := p.DB.MustBegin()
	app.MustExec("UPDATE products SET stock = 50 WHERE id = 1; DELETE FROM products WHERE id = 20")
	one, twenty := p.Dial(t), p.Dial(t)
	one.Pipe("DECR stock:1")
	twenty.Pipe("INCR stock:20")
	for left := 99; left > 79; left-- {
		p.Expect(strconv.Itoa(left), "DECR", "stock:2")
	}
	require.NoError(t, app.Commit())
	one.Reads(rig.Integer(49))
	twenty.Reads(rig.Integer(1))
}

func TestANewTriggerSeesEachWriteAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ commands, replies, seen string }{
		"alone":  {"DECRBY stock:1 5", "50", "95"},
		"merged": {"DECR stock:1,DECR stock:1,DECR stock:1", "50,49,48", "99,49,48"},
	} {
		t.Run(name, func(t *testing.T) {
			r := shared(t, products+"CREATE TABLE seen (id serial, stock int)", stock)
			conn := r.Start().Dial(t)
			conn.Must("INCR stock:2") // The proxy now takes the table to have no trigger.
			r.Exec("CREATE TRIGGER cap BEFORE UPDATE ON products FOR EACH ROW BEGIN INSERT INTO seen (stock) VALUES (NEW.stock); SET NEW.stock = LEAST(NEW.stock, 50); END")
			conn.Pipe(strings.Split(c.commands, ",")...)
			for want := range strings.SplitSeq(c.replies, ",") {
				require.Equal(t, want, conn.ReadText())
			}
			require.Equal(t, c.seen, r.Scalar("SELECT GROUP_CONCAT(stock ORDER BY id) FROM seen"))
		})
	}
}

func TestACrowdOfSetsSparesItsOtherRows(t *testing.T) {
	for name, odd := range map[string]struct{ set, reply string }{
		"none":        {"SET stock:18 18", "OK"},
		"same value":  {"SET stock:18 0", "OK"},
		"missing row": {"SET stock:19 5", "-REJECTED *no row*"},
		"bad value":   {"SET stock:18 -5", "-REJECTED *"},
		"locked row":  {"SET stock:2 5", "OK"},
	} {
		t.Run(name, func(t *testing.T) {
			r := shared(t, products+"INSERT INTO products VALUES (11, 0), (12, 0), (13, 0), (14, 0), (15, 0), (16, 0), (17, 0), (18, 0)", rig.StockMapping)
			p := r.Relayed().With(rig.Settings{Shards: 1}).Start()
			app := r.DB.MustBegin()
			app.MustExec("UPDATE products SET stock = 1 WHERE id = 2")
			gate := beforeCommit(p)
			p.Dial(t).Pipe("DECR stock:1")
			gate.Wait(t)
			var crowd []*rig.Conn
			for id := 11; id <= 17; id++ {
				crowd = append(crowd, p.Dial(t))
				crowd[id-11].Pipe(fmt.Sprintf("SET stock:%[1]d %[1]d", id))
			}
			last := p.Dial(t)
			last.Pipe(odd.set)
			rig.Eventually(t, "the crowd waits", func() bool { return p.Statistic("queue_depth_0") == 8 })
			gate.Release()
			for i, c := range crowd {
				c.Reads(rig.OK)
				require.Equal(t, strconv.Itoa(11+i), r.Stock(11+i))
			}
			require.NoError(t, app.Commit())
			rig.Like(t, odd.reply, last.ReadText())
		})
	}
}

// A crowd of SETs takes its locks in a statement of its own kind.
func TestACrowdHoldsItsLocksUntilItsCommitOrItsProxyFreezes(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		t.Run(fmt.Sprint("frozen ", frozen), func(t *testing.T) {
			r := shared(t, products+"INSERT INTO products VALUES (3, 0), (4, 0), (5, 0), (6, 0), (7, 0)", rig.StockMapping)
			victim, other := r.Relayed().With(rig.Settings{WriteTimeout: 3 * time.Second}).Start(), r.Start()
			other.Warm("stock:1", "100")
			gate, c := beforeCommit(victim), victim.Dial(t)
			c.Pipe("MSET stock:1 5 stock:2 5 stock:3 5 stock:4 5 stock:5 5 stock:6 5 stock:7 5")
			gate.Wait(t)
			other.Expect("100", "GET", "stock:1")
			if frozen {
				victim.Freeze()
				defer victim.Thaw()
				other.Warm("stock:1", "100") // It is cached only once the lock is free.
				gate.Drop()
				return
			}
			gate.Release()
			c.Reads(rig.OK)
			other.Expect("5", "GET", "stock:1")
		})
	}
}
