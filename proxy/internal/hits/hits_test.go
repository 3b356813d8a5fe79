package hits

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/proxy/internal/client"
	"lockstep/proxy/internal/client/clienttest"
	"lockstep/test/testenv"
)

func encode(commands string) (input []byte) {
	for line := range strings.SplitSeq(commands, ";") {
		input = append(input, testenv.Encode(clienttest.Words(line)...)...)
	}
	return input
}

func shortcutOf(c *clienttest.Client) *Shortcut { return New(c.Client, func() bool { return false }) }

// finish runs input that the Shortcut has accepted.
func finish(s *Shortcut) (answered bool) {
	outcome := make(chan bool, 1)
	s.Start(func(answered bool) { outcome <- answered })
	return <-outcome
}

func answer(s *Shortcut, input []byte) bool { return s.Accepts(input) && finish(s) }

func TestOnlyInputThatIsAllHitsIsAnswered(t *testing.T) {
	p := clienttest.Start(t)
	long := strings.Repeat("v", 12_000)
	p.Direct("MSET stock:1 a stock:2 `` cart:1 c stock:01 odd stock:10 x stock:12 y plain p name:1 elsewhere stock:5 " + long + " stock:6 " + long + long)
	p.Direct("HSET stock:4 f v")
	c := p.Admitted(p.Connect())
	s, hits := shortcutOf(c), 0
	for commands, want := range map[string]string{
		"GET stock:1":                                           "a",
		"get stock:1; GET cart:1; GET stock:2":                  "a, c, ",
		"GET stock:1; GET stock:5":                              "a, " + long,
		"GET stock:10; GET stock:12; GET stock:10; GET stock:2": "x, y, x, ",
		"GET stock:10; GET stock:01":                            "",
		"GET stock:6":                                           "",
		"GET stock:1; GET stock:3":                              "",
		"GET stock:1; GET stock:4":                              "",
		"GET stock:01":                                          "",
		"GET stock:1; GET stock:01":                             "",
		"GET stock:1; GET plain":                                "",
		"GET stock:1; GET name:1":                               "",
		"GET stock:1; PING":                                     "",
		"GET stock:1; SET stock:1 2":                            "",
	} {
		for _, run := range []func(*Shortcut) bool{finish, (*Shortcut).Answer} {
			assert.Equal(t, want != "", s.Accepts(encode(commands)) && run(s), commands)
			assert.Equal(t, want, c.Replies(), commands)
			if want != "" {
				hits += strings.Count(commands, ";") + 1
			}
		}
	}
	whole := encode("GET stock:1; GET stock:1")
	assert.False(t, answer(s, whole[:len(whole)-1]))
	assert.EqualValues(t, hits, p.Totals().Hits)
	assert.EqualValues(t, hits, p.Totals().Commands)
	assert.EqualValues(t, 6, p.Stats.Hot.Ranked()[0].Requests, "stock:1")
}

func TestAClientWhoseStateBearsOnAReadIsLeftToTheGeneralPath(t *testing.T) {
	p := clienttest.Start(t)
	p.Direct("SET stock:1 a")
	declines := func(why string, c *clienttest.Client) {
		assert.False(t, answer(shortcutOf(c), encode("GET stock:1")), why)
		assert.Empty(t, c.Replies(), why)
	}
	for why, change := range map[string]func(*clienttest.Client){
		"no login":          func(c *clienttest.Client) { c.Login.User = nil },
		"MULTI":             func(c *clienttest.Client) { c.Multi = &client.Multi{} },
		"CLIENT REPLY SKIP": func(c *clienttest.Client) { c.Out.Skip = true },
		"another database":  func(c *clienttest.Client) { c.Select(2) },
		"its own connection": func(c *clienttest.Client) {
			c.ForwardAndWait(client.Entry{Cmd: c.Request("PING").Command})
			c.Replies()
		},
	} {
		c := p.Admitted(p.Connect())
		change(c)
		declines(why, c)
	}
	assert.False(t, New(p.Admitted(p.Connect()).Client, func() bool { return true }).Accepts(encode("GET stock:1")), "WATCH")
	declines("key rules", p.Admitted(p.ConnectAs("narrow", "+@all ~stock:*")))

	revoked := p.Admitted(p.ConnectAs("wide", "+@all ~* &*"))
	require.True(t, answer(shortcutOf(revoked), encode("GET stock:1")))
	revoked.Replies()
	p.Direct("ACL SETUSER wide resetpass >other")
	p.Learn(t.Context())
	declines("a changed password", revoked)
}

func TestAValueIsNoHitIfTrustEndedWhileItWasRead(t *testing.T) {
	p := clienttest.Start(t)
	p.Direct("SET stock:1 old")
	c := p.Admitted(p.Connect())
	s := shortcutOf(c)
	require.True(t, answer(s, encode("GET stock:1")))
	require.True(t, s.Accepts(encode("GET stock:1")))
	p.Backend.Resweep()
	p.Direct("SET stock:1 old")
	require.False(t, finish(s))
}

// The goroutine that answers may be the one that reads Redis for all clients.
func TestAPanicWhileAnsweringEndsOnlyItsClient(t *testing.T) {
	p := clienttest.Start(t)
	p.Direct("SET stock:1 a")
	c := p.Admitted(p.Connect())
	s := shortcutOf(c)
	require.True(t, s.Accepts(encode("GET stock:1")))
	c.Env = &client.Env{Log: c.Log} // It has no Stats to count the hit in.
	require.False(t, finish(s))
	require.True(t, c.Out.Closed())
}
