package faults

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var stockAndPrice = settings{mappings: []string{stockMapping, priceMapping}}

func (n *node) requireRefusalToStart(key string) {
	n.t.Helper()
	require.NotZero(n.t, n.Wait())
	for _, text := range []string{key, "audit --repair", "audit --import"} {
		require.Contains(n.t, n.Log(), text)
	}
}

func TestProxyRefusesToStartOverDifferingValues(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string][]any{
		"another value":    {"SET", "stock:1", "99"},
		"no such row":      {"SET", "stock:99", "1"},
		"another type":     {"RPUSH", "stock:1", "100"},
		"another spelling": {"SET", "stock:01", "99"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.command("SET", "stock:2", "100")
			w.direct(plant...)
			w.wire().launch(settings{}).requireRefusalToStart(plant[1].(string))
			require.Equal(t, "2", w.direct("EXISTS", plant[1], "stock:2"))
			require.Equal(t, "2", w.direct("DBSIZE"), "a refusal leaves no marker, or the next start would drop the values")
		})
	}
}

func TestNewPatternOverDifferingValuesLeavesTheRunningProxyAlone(t *testing.T) {
	t.Parallel()
	old := newWorld(t).start(settings{})
	old.expect("OK", "SET", "price:1", "8")
	old.wire().launch(stockAndPrice).requireRefusalToStart("price:1")
	old.expect("99", "DECR", "stock:1")
	old.expect("8", "GET", "price:1")
}

func TestEqualValuesUnmappedKeysAndKnownPatternsDoNotStopAStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.command("MSET", "stock:1", "100", "stock:abc", "x", "stock:1:lock", "x")
	n := w.start(settings{})
	n.expect("[x x]", "MGET", "stock:abc", "stock:1:lock")
	n.warm("stock:1", "100")

	n.Kill()
	w.exec(`UPDATE products SET stock = 5`)
	n.Restart()
	require.Equal(t, "100", w.direct("GET", "stock:1"), "a restart keeps the cache warm")
}

func TestSupersededProxyRefusesWritesAndLeavesTheMarkerAlone(t *testing.T) {
	t.Parallel()
	const noteMapping = `{key: "note:{id}", table: notes, value: body, mode: write-through}`
	w := newWorld(t)
	w.exec(`CREATE TABLE notes (id int PRIMARY KEY, body text); INSERT INTO notes VALUES (1, 'a')`)
	old := w.start(settings{mappings: []string{stockMapping, noteMapping}})
	newer := w.start(settings{mappings: []string{stockMapping, noteMapping, priceMapping}})
	epoch := w.epoch()

	old.expectRefusal("SET", "stock:1", 5)
	eventually(t, "the old proxy steps back", func() bool { return !old.Ready() })
	old.expectRefusal("SET", "price:1", 5)
	old.expect("OK", "SET", "note:1", "b")
	newer.expect("99", "DECR", "stock:1")
	old.expect("99", "GET", "stock:1")
	require.Equal(t, epoch, w.epoch())

	newer.Freeze()
	w.command("FLUSHALL")
	old.awaitLooks()
	require.Equal(t, "(nil)", w.epoch())
	old.expectRefusal("SET", "stock:1", 5)
	newer.Thaw()
	newer.warm("stock:1", "99")
}

// awaitLooks waits until the proxy has looked at the marker and acted on what it saw.
func (n *node) awaitLooks() {
	const look = "hgetall\r\n$15\r\n" + markerKey
	n.toRedis.Watch(look)
	eventually(n.t, "the proxy looks at the marker", func() bool { return n.toRedis.Count(look) >= 3 })
}

func TestChangedMappingNeverServesTheOldColumn(t *testing.T) {
	t.Parallel()
	old := newWorld(t).start(settings{})
	old.warm("stock:1", "100")
	newer := old.start(settings{mappings: []string{strings.Replace(stockMapping, "value: stock", "value: price", 1)}})
	newer.warm("stock:1", "7")
}

func TestProxiesStartingTogetherDoNotSweepEachOtherForEver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.wire()
	claim := first.toRedis.HoldReply(claimText)
	first.launch(settings{})
	claim.Wait(t)
	second := w.start(stockAndPrice)
	epoch := w.epoch()

	claim.Release()
	first.awaitLooks()
	require.Equal(t, epoch, w.epoch())
	require.False(t, first.Ready())
	second.expect("99", "DECR", "stock:1")
}

func TestSlowSweeperSparesKeysThatAreNoLongerMapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.start(stockAndPrice)
	old.warm("price:1", "7")
	old.Kill()

	slow := w.wire()
	sweep := slow.toRedis.HoldRequest("}:price:1\r\n")
	slow.launch(settings{})
	sweep.Wait(t)
	quick := w.start(settings{})
	quick.expect("(nil)", "GET", "price:1")
	quick.expect("OK", "SET", "price:1", "the app's own")

	sweep.Release()
	slow.WaitReady()
	quick.expect("the app's own", "GET", "price:1")
}

func TestProxyStartsWithRedisDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.redis.Kill()
	n := w.wire().launch(settings{})
	n.await("100", "GET", "stock:1")
	n.expectRefusal("SET", "stock:1", 5)
	require.False(t, n.Ready())

	w.redis.Restart()
	n.WaitReady()
	n.await("OK", "SET", "stock:1", 5)
	n.warm("stock:1", "5")
}

func TestProxyStartsWithTheDatabaseDown(t *testing.T) {
	t.Parallel()
	n := newWorld(t).wire()
	n.toDatabase.Refuse(true)
	n.launch(settings{})
	n.expect("OK", "SET", "unmapped", 1)
	n.expectRefusal("GET", "stock:1")
	n.expectRefusal("SET", "stock:1", 5)
	require.False(t, n.Ready())

	n.toDatabase.Refuse(false)
	n.WaitReady()
	n.warm("stock:1", "100")
}
