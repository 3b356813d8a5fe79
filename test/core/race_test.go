package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// Updating the row and then deleting the key would leave 100 cached.
func TestWriterKilledRightAfterCommitLeavesNothingStale(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	writer, reader := proxy.Dial(t), connect(s, stock)
	require.Equal(t, rig.Bulk("100"), reader.Do("GET", "stock:1"))
	require.Equal(t, rig.Bulk("100"), cached(s, "stock:1"))

	committed := proxy.ToDatabase.HoldReply(rig.CommitSQL)
	writer.Send("SET", "stock:1", "7")
	committed.Wait(t)
	proxy.Kill()

	require.Equal(t, "7", s.Stock(1))
	require.Equal(t, rig.Bulk("7"), reader.Do("GET", "stock:1"))
}

// Deleting the key and then updating the row would let the reader cache 100.
func TestReadBetweenDeleteAndCommitDoesNotFill(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	writer, reader := proxy.Dial(t), connect(s, stock)
	for _, step := range []struct{ before, old, next string }{{rig.UpdateSQL, "100", "7"}, {rig.CommitSQL, "7", "8"}} {
		require.Equal(t, rig.Bulk(step.old), reader.Do("GET", "stock:1"))
		require.Equal(t, rig.Bulk(step.old), cached(s, "stock:1"))

		gate := proxy.ToDatabase.HoldRequest(step.before)
		writer.Send("SET", "stock:1", step.next)
		gate.Wait(t)
		rig.Eventually(t, "the key is deleted", func() bool { return cached(s, "stock:1") == rig.Null })
		require.Equal(t, rig.Bulk(step.old), reader.Do("GET", "stock:1"))
		require.Equal(t, rig.Null, cached(s, "stock:1"))

		gate.Release()
		require.Equal(t, rig.OK, writer.Read())
		require.Equal(t, rig.Bulk(step.next), reader.Do("GET", "stock:1"))
	}
}

func TestFillThatAWriteOvertookIsRefused(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	const creating = `{key: "stock:{id}", table: products, value: stock, mode: write-through, create: true}`
	proxy := s.Map(creating).Relayed().Start()
	reader, writer := proxy.Dial(t), connect(s, creating)
	for key, old := range map[string]string{"stock:1": rig.Bulk("100"), "stock:9": rig.Null} {
		rowRead := proxy.ToDatabase.HoldReply(rig.ProbeSQL)
		reader.Send("GET", key)
		rowRead.Wait(t)
		require.Equal(t, rig.OK, writer.Do("SET", key, "7"))

		rowRead.Release()
		require.Equal(t, old, reader.Read())
		require.Equal(t, rig.Bulk("7"), writer.Do("GET", key))
		require.Equal(t, rig.Bulk("7"), reader.Do("GET", key))
	}
}

func TestMissNeverJoinsARefreshThatHasBegun(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	s.ReadWait = 20 * time.Millisecond
	proxy := s.Map(stock).Relayed().Start()
	reader, writer := proxy.Dial(t), connect(s, stock)
	rowRead := proxy.ToDatabase.HoldReply(rig.ProbeSQL)
	reader.Send("GET", "stock:1")
	rowRead.Wait(t)
	require.Equal(t, rig.OK, writer.Do("SET", "stock:1", "7"))
	require.Equal(t, rig.Bulk("7"), proxy.Dial(t).Do("GET", "stock:1"))
}

func TestLostReplyToCommitIsUncertainAndNotRepeated(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	conn := proxy.Dial(t)
	committed := proxy.ToDatabase.HoldReply(rig.CommitSQL)
	conn.Send("DECR", "stock:1")
	committed.Wait(t)
	committed.Drop()
	rig.RequirePrefix(t, "-UNCERTAIN", conn.Read(), "DECR")
	require.Equal(t, rig.Bulk("99"), conn.Do("GET", "stock:1"))
}

func TestLostReplyBeforeCommitWritesNothing(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	conn := proxy.Dial(t)
	require.Equal(t, ":99\r\n", conn.Do("DECR", "stock:2")) // Redis now knows the script.
	for _, hold := range []func() *testenv.Gate{
		func() *testenv.Gate { return proxy.ToDatabase.HoldReply(rig.UpdateSQL) },
		func() *testenv.Gate { return proxy.ToRedis.HoldReply("}:stock:1") },
	} {
		gate := hold()
		conn.Send("DECR", "stock:1")
		gate.Wait(t)
		gate.Drop()
		rig.RequirePrefix(t, "-UNAVAILABLE", conn.Read(), "DECR")
		require.Equal(t, "100", s.Stock(1))
	}
}

func TestLeaseWhoseReplyWasLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	proxy := s.Map(stock).Relayed().Start()
	conn := proxy.Dial(t)
	require.Equal(t, rig.Bulk("100"), conn.Do("GET", "stock:2")) // Redis now knows the script.
	proxy.ToRedis.Watch("lease:")
	leased := proxy.ToRedis.HoldReply("lease:")
	conn.Send("GET", "stock:1")
	leased.Wait(t)
	leased.Drop()
	require.Equal(t, rig.Bulk("100"), conn.Read())
	require.Equal(t, 1, proxy.ToRedis.Count("lease:"))
	require.Equal(t, rig.Null, cached(s, "stock:1"))
}

func TestFenceOutlivesScriptFlush(t *testing.T) {
	t.Parallel()
	s := rig.OnPostgres(t, products)
	conn := connect(s, stock)
	for _, value := range []string{"1", "2"} {
		converse(t, conn, []exchange{{"SET stock:1 " + value, rig.OK}, {"GET stock:1", rig.Bulk(value)}, {"SCRIPT FLUSH", rig.OK}})
		require.Equal(t, rig.Bulk(value), cached(s, "stock:1"))
	}
}
