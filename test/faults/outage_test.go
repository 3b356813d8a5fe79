package faults

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestReadsGoOnAndWritesAreRefusedWithoutRedis(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*testenv.Redis) }{
		"down": {(*testenv.Redis).Kill, (*testenv.Redis).Restart},
		"hung": {(*testenv.Redis).Freeze, (*testenv.Redis).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newRig(t).Relayed().With(rig.Settings{CacheTimeout: hasty.CacheTimeout}).Start()
			warm(n, "stock:1", "100")
			outage.begin(n.Redis)
			expectRefusal(n, "DECR", "stock:1")
			n.Expect("100", "GET", "stock:1")
			n.Expect("[100 nil]", "MGET", "stock:2", "stock:99")
			rig.Eventually(t, "the proxy is not ready", func() bool { return !n.Ready() })
			require.Equal(t, "100", n.Stock(1))

			outage.end(n.Redis)
			n.Retry("99", "DECR", "stock:1")
			warm(n, "stock:1", "99")
			awaitHits(n)
		})
	}
}

func TestFullRedisServesReadsAndWrites(t *testing.T) {
	t.Parallel()
	n := newRig(t).Relayed().Start()
	warm(n, "stock:1", "100")
	fill := n.ToRedis.HoldRequest(rig.FillCall)
	reader := n.Dial(t)
	reader.Send("GET", "stock:2")
	fill.Wait(t)
	mustRedis(&n.Rig, "CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 1)
	fill.Release()

	require.Equal(t, "$3\r\n100\r\n", reader.Read(), "a refused fill is no error")
	require.Regexp(t, "^-OOM", n.Do("SET", "unmapped", 1))
	n.Expect("99", "DECR", "stock:1")
	n.Expect("99", "GET", "stock:1")

	n.Direct("DEL", markerKey)
	rig.Eventually(t, "the marker is written again", func() bool { return markerEpoch(&n.Rig) != rig.Nil })
	mustRedis(&n.Rig, "CONFIG", "SET", "maxmemory", 0)
	warm(n, "stock:1", "99")
}

func TestHitsAndUnmappedKeysGoOnWithoutTheDatabase(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*testenv.Postgres) }{
		"down": {(*testenv.Postgres).Crash, (*testenv.Postgres).Restart},
		"hung": {(*testenv.Postgres).Freeze, (*testenv.Postgres).Thaw},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, server := newPrivateRig(t)
			n := w.Relayed().With(rig.Settings{ReadWait: hasty.ReadWait, ReadTimeout: time.Second, WriteTimeout: hasty.WriteTimeout}).Start()
			warm(n, "stock:1", "100")
			outage.begin(server)
			expectRefusal(n, "GET", "stock:2")
			expectRefusal(n, "DECR", "stock:3")
			rig.Eventually(t, "the proxy is not ready", func() bool { return !n.Ready() })
			n.Expect("100", "GET", "stock:1")
			n.Expect("1", "INCR", "unmapped")

			outage.end(server)
			n.WaitReady()
			warm(n, "stock:3", "100")
			n.Retry("OK", "SET", "stock:3", 5)
		})
	}
}

func TestFrozenProxysLocksAreFreed(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	frozen, other := w.Relayed().With(rig.Settings{WriteTimeout: 3 * time.Second}).Start(), w.Relayed().Start()
	written := frozen.ToDatabase.HoldReply(rig.UpdateSQL)
	writer := frozen.Dial(t)
	writer.Send("SET", "stock:1", "5")
	written.Wait(t)
	frozen.Freeze()
	written.Release()

	other.Expect("99", "DECR", "stock:1")
	warm(other, "stock:1", "99")
	frozen.Thaw()
	require.Regexp(t, "^-UNAVAILABLE ", writer.Read())
	frozen.Retry("99", "GET", "stock:1")
}
