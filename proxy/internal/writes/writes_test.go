package writes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/client/clienttest"
)

func serve(c *clienttest.Client, line string) bool { return Serve(c.Client, c.Request(line).Command) }

func TestAWriteToOneRowIsAnsweredAndCounted(t *testing.T) {
	p := clienttest.Start(t)
	c := p.Admitted(p.Connect())
	steps := []struct {
		command, reply string
		stock          int
	}{
		{"SET stock:1 5", "^OK$", 5},
		{"decrby stock:1 2", "^3$", 3},
		{"DECRBY stock:1 4", "^-REJECTED", 3},
		{"GETSET stock:1 7", "^3$", 7},
	}
	for _, step := range steps {
		p.Direct("SET stock:1 cached")
		require.True(t, serve(c, step.command), step.command)
		assert.Empty(t, c.Out.Buf, "%s: the reply is unsent", step.command)
		assert.Regexp(t, step.reply, c.Replies(), step.command)
		assert.Equal(t, step.stock, p.Stock(1), step.command)
		assert.Equal(t, "nil", p.Direct("GET stock:1"), step.command)
	}
	assert.EqualValues(t, len(steps), p.Totals().Commands)
	assert.EqualValues(t, len(steps), p.Totals().Writes)
	assert.EqualValues(t, len(steps), p.Stats.Hot.Ranked()[0].Requests)
}

func TestAnyOtherCommandIsLeftUntouched(t *testing.T) {
	p := clienttest.Start(t)
	c := p.Admitted(p.Connect())
	for _, line := range []string{
		"PING", "GET stock:1", "TTL stock:1", "LPUSH stock:1 1", "SET plain 1", "SET name:1 elsewhere",
		"SET", "SET stock:1", "SET stock:1 1 NX XX", "DECRBY stock:1 x", "HSET stock:1 f 1",
		"MSET stock:1 1 stock:2 2", "DEL stock:1 plain",
	} {
		assert.False(t, serve(c, line), line)
		assert.Empty(t, c.Replies(), line)
	}
	assert.Equal(t, 10, p.Stock(1))
	assert.Zero(t, p.Totals().Commands)
}

func TestAClientWhoseStateBearsOnAWriteIsLeftToTheGeneralPath(t *testing.T) {
	p := clienttest.Start(t)
	anonymous, queuing := p.Admitted(p.Connect()), p.Admitted(p.Connect())
	anonymous.Login.User, queuing.Multi = nil, &client.Multi{}
	assert.False(t, serve(anonymous, "SET stock:1 1"), "no login")
	assert.False(t, serve(queuing, "SET stock:1 1"), "MULTI")
	assert.False(t, serve(p.Admitted(p.ConnectAs("reader", "+@read ~*")), "SET stock:1 1"), "ACL rules")
	assert.Equal(t, 10, p.Stock(1))
}

func TestAPanicEndsOnlyItsClient(t *testing.T) {
	p := clienttest.Start(t)
	c := p.Admitted(p.Connect())
	c.Env = &client.Env{Log: c.Log, Commands: c.Commands}
	require.False(t, serve(c, "SET stock:1 1"))
	require.True(t, c.Out.Closed())
}
