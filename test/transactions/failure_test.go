package transactions

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestAFailureIsUncertainOnlyAfterAnEffect(t *testing.T) {
	t.Parallel()
	const execText, countText = "$4\r\nEXEC\r\n", "$6\r\nincrby\r\n"
	transaction := func(c *rig.Conn, row, count string) {
		c.Must("MULTI", "DECR "+row, "INCR "+count)
		c.Pipe("EXEC")
	}
	script := func(c *rig.Conn, row, count string) {
		sendScript(c, decrement+"redis.call('incrby', KEYS[2], 1)", "2 "+row+" "+count)
	}
	reader := func(c *rig.Conn, row, count string) {
		sendScript(c, "redis.call('get', KEYS[1]) redis.call('incrby', KEYS[2], 1)", "2 "+row+" "+count)
	}
	s := newShop(t)
	p := s.Relayed().With(allowMixed).Start()
	for i, tc := range []struct {
		name         string
		send         func(c *rig.Conn, row, count string)
		hold         func(string) *testenv.Gate
		text         string
		reply, after string
	}{
		{"EXEC loses its write", transaction, p.ToDatabase.HoldRequest, rig.UpdateSQL, "-UNAVAILABLE*", "[100 nil]"},
		{"EXEC loses its COMMIT", transaction, p.ToDatabase.HoldRequest, rig.CommitSQL, "-UNCERTAIN*", "[100 nil]"},
		{"EXEC loses the reply to COMMIT", transaction, p.ToDatabase.HoldReply, rig.CommitSQL, "-UNCERTAIN*", "[99 nil]"},
		{"a script loses its COMMIT", script, p.ToDatabase.HoldRequest, rig.CommitSQL, "-UNCERTAIN*", "[100 1]"},
		{"a script loses the reply to COMMIT", script, p.ToDatabase.HoldReply, rig.CommitSQL, "-UNCERTAIN*", "[99 1]"},
		{"a script that writes no row loses its locks", reader, p.ToDatabase.HoldRequest, rig.CommitSQL, "-UNCERTAIN*", "[100 1]"},
		{"a script loses its unmapped write", script, p.ToRedis.HoldRequest, countText, "-UNCERTAIN*", "[100 nil]"},
		{"EXEC does not reach Redis", transaction, p.ToRedis.HoldRequest, execText, "-UNCERTAIN*", "[99 nil]"},
		{"EXEC loses Redis's reply", transaction, p.ToRedis.HoldReply, execText, "-UNCERTAIN*", "[99 1]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			row, count := fmt.Sprint("stock:", i+1), fmt.Sprint("count:", i+1)
			c, before, gate := p.Dial(t), uncertainWrites(p.Dial(t)), tc.hold(tc.text)
			defer gate.Cancel()
			tc.send(c, row, count)
			gate.Wait(t)
			gate.Drop()
			rig.Like(t, tc.reply, c.ReadText())
			c = p.Dial(t)
			c.Like("MGET "+row+" "+count, tc.after)
			require.Equal(t, map[bool]int{true: 1}[tc.reply == "-UNCERTAIN*"], uncertainWrites(c)-before)
		})
	}
	t.Run("Redis drops the client's connection during COMMIT", func(t *testing.T) {
		c, gate := p.Dial(t), p.ToDatabase.HoldReply(rig.CommitSQL)
		defer gate.Cancel()
		id, before := c.Text("CLIENT ID"), uncertainWrites(c)
		transaction(c, "stock:50", "count:50")
		gate.Wait(t)
		s.DialRedis(t).Like("CLIENT KILL ID "+id, "1")
		p.Dial(t, "PING", "PING") // This gives the proxy time to notice.
		gate.Release()
		rig.Like(t, "-UNCERTAIN*", c.ReadText())
		require.Equal(t, before+1, uncertainWrites(p.Dial(t)))
	})
	t.Run("a transaction that lost its unmapped part while queueing writes no row", func(t *testing.T) {
		c, gate := p.Dial(t, "MULTI", "DECR stock:51"), p.ToRedis.HoldRequest("count:51")
		defer gate.Cancel()
		c.Pipe("INCR count:51", "EXEC")
		gate.Wait(t)
		gate.Drop()
		_, err := c.TryRead()
		require.Error(t, err)
		// A proxy finishes the commands that it has taken before it exits.
		p.Terminate()
		require.Equal(t, "100", s.Stock(51))
	})
}

func TestCommandsBehindAMULTIThatFailedDoNotRun(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	p := s.Relayed().Start()
	c := p.Dial(t, "HELLO 3", "DECR stock:1") // A new connection in RESP3 fails at its greeting.
	p.ToRedis.Refuse(true)
	c.Pipe("MULTI", "INCR count", "DECR stock:1", "PING", "EXEC")
	for _, want := range []string{"OK", "-UNAVAILABLE*", "QUEUED", "-UNAVAILABLE*", "-EXECABORT*"} {
		rig.Like(t, want, c.ReadText())
	}
	require.Equal(t, "99", s.Stock(1))
}

// A client may have given up and sent the script again by the time that its first run ends.
func TestTheWriteTimeoutCoversAScriptsFirstRun(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	s := newShop(t)
	p := s.Relayed().With(rig.Settings{WriteTimeout: timeout}).Start()
	c, gate := p.Dial(t), p.ToRedis.HoldRequest("held")
	defer gate.Cancel()
	sendScript(c, "redis.call('echo', 'hel' .. 'd') "+decrement, "1 stock:1")
	select {
	case <-gate.Reached():
		time.Sleep(timeout)
	case <-time.After(2 * timeout): // It ran out of time before it got that far.
	}
	gate.Cancel()
	rig.Like(t, "-UNAVAILABLE*queue.write_timeout*", c.ReadText())
	require.Equal(t, "100", s.Stock(1))
}
