//go:build unix

package wire

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// pingShortcut takes a lone PING, which it answers in its own way, and a lone ECHO of "miss", which it gives back.
// It calls meanwhile first.
type pingShortcut struct {
	conn      *Conn
	meanwhile func()
	answers   bool
}

func (p *pingShortcut) Accepts(input []byte) bool {
	p.answers = string(input) == encode("PING")
	return p.answers || string(input) == encode("ECHO", "miss")
}

func (p *pingShortcut) Answer() bool {
	if p.meanwhile(); p.answers {
		_, _ = p.conn.Write([]byte("+SHORT\r\n"))
	}
	return p.answers
}

func (p *pingShortcut) Start(done func(answered bool)) { go func() { done(p.Answer()) }() }

// setShortcuts adds a Lone that answers an ECHO which begins with "lone" in its own way, after it has called meanwhile.
func setShortcuts(c *Conn, meanwhile func()) {
	c.SetShortcuts(&pingShortcut{conn: c, meanwhile: meanwhile}, func(cmd redcon.Command) bool {
		if len(cmd.Args) < 2 || !bytes.HasPrefix(cmd.Args[1], []byte("lone")) {
			return false
		}
		meanwhile()
		_, _ = c.Write(fmt.Appendf(nil, "+%s\r\n", cmd.Args[1]))
		return true
	})
}

// eitherWay runs a test on a server that starts its shortcuts in the background, and on one that waits for them.
func eitherWay(t *testing.T, test func(*testing.T, *server)) {
	for name, one := range map[string]bool{"one thread": true, "several": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t, options{adjust: func(l *Listener) { l.oneThread = func() bool { return one } }}))
		})
	}
}

func withShortcut(s *server, meanwhile func()) net.Conn {
	client, c := s.hold("")
	setShortcuts(c, meanwhile)
	s.proceed <- struct{}{}
	expect(s.t, client, "+OK\r\n")
	return client
}

func TestTheShortcutSeesOnlyInputThatBeginsWithACommand(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		client := withShortcut(s, func() {})
		for range 2 {
			send(t, client, encode("PING"))
			expect(t, client, "+SHORT\r\n")
			echo, tail := encode("ECHO", encode("PING")), encode("PING")+"\r\n"
			send(t, client, encode("PING")+strings.TrimSuffix(echo, tail))
			expect(t, client, "+PONG\r\n")
			send(t, client, encode("PING"))
			time.Sleep(hangUpDelay + 50*time.Millisecond)
			send(t, client, "\r\n")
			expect(t, client, "$14\r\n"+tail)
		}
	})
}

func TestALoneCommandIsWholeValidAndAlone(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		lone, general := encode("ECHO", "lone"), "$4\r\nlone\r\n"
		for input, reply := range map[string]string{
			lone:            "+lone\r\n",
			lone + lone:     general + general,
			lone + "*1":     general,
			"ECHO lone\r\n": general,
			strings.Replace(lone, "e\r\n", "e\n\n", 1): "-ERR Protocol error",
		} {
			client := withShortcut(s, func() {})
			send(t, client, input)
			expect(t, client, reply)
		}
	})
}

func TestADrainWaitsForTheReplyToALoneCommand(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		running, proceed := make(chan struct{}), make(chan struct{})
		client := withShortcut(s, func() {
			close(running)
			<-proceed
		})
		send(t, client, encode("ECHO", "lone"))
		receive(t, running)
		drained := s.drain(t.Context())
		time.Sleep(hangUpDelay + 50*time.Millisecond)
		close(proceed)
		replies, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Equal(t, "+lone\r\n", string(replies))
		receive(t, drained)
	})
}

func TestAClientOutlastsTheShortcutsDeadline(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		client := withShortcut(s, func() {})
		for range 2 {
			send(t, client, encode("PING"))
			expect(t, client, "+SHORT\r\n")
			time.Sleep(hangUpDelay + 50*time.Millisecond)
		}
	})
}

func TestInputThatComesWhileTheShortcutRunsWaitsItsTurn(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		for first, reply := range map[string]string{encode("PING"): "+SHORT\r\n", encode("ECHO", "miss"): "$4\r\nmiss\r\n", encode("ECHO", "lone"): "+lone\r\n"} {
			running, proceed := make(chan struct{}), make(chan struct{})
			client := withShortcut(s, func() {
				close(running)
				<-proceed
			})
			send(t, client, first)
			receive(t, running)
			send(t, client, encode("ECHO", "a"))
			time.Sleep(20 * time.Millisecond) // for that input to wake the reader
			close(proceed)
			expect(t, client, reply+"$1\r\na\r\n")
		}
	})
}

// The rounds would outlast hangTimeout if each waited for hangUpDelay.
func TestInputThatTheShortcutGivesBackIsHandledAtOnce(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		client := withShortcut(s, func() {})
		require.NoError(t, client.SetDeadline(time.Now().Add(hangTimeout)))
		for range 2 * hangTimeout / hangUpDelay {
			send(t, client, encode("ECHO", "miss"))
			expect(t, client, "$4\r\nmiss\r\n")
		}
	})
}

func TestAShortcutMayOutlastItsDeadline(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		client := withShortcut(s, func() { time.Sleep(hangUpDelay + 50*time.Millisecond) })
		send(t, client, encode("ECHO", "miss"))
		expect(t, client, "$4\r\nmiss\r\n")
		send(t, client, encode("PING"))
		expect(t, client, "+SHORT\r\n")
	})
}

// Its Write could wait for such a client, and hold up all who share the goroutine.
func TestThereIsNoShortcutWhileRepliesAreUnsent(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		_, c := s.hold("")
		setShortcuts(c, func() {})
		require.True(t, c.interceptor.Take([]byte(encode("PING"))))
		require.Zero(t, c.interceptor.Finish())
		_, err := c.Write(make([]byte, 32<<20))
		require.NoError(t, err)
		require.False(t, c.interceptor.Take([]byte(encode("PING"))))
	})
}

func TestAnEndOfInputThatComesWithTheShortcutsCommandIsSeen(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		for command, reply := range map[string]string{encode("PING"): "+SHORT\r\n", encode("ECHO", "lone"): "+lone\r\n"} {
			client := withShortcut(s, func() {})
			send(t, client, encode("HOLD"))
			receive(t, s.entered)
			send(t, client, command)
			require.NoError(t, client.(*net.TCPConn).CloseWrite())
			time.Sleep(20 * time.Millisecond) // for Go's poller to take the one event that both make
			s.proceed <- struct{}{}
			replies, err := io.ReadAll(client)
			require.NoError(t, err)
			assert.Equal(t, "+OK\r\n"+reply, string(replies))
		}
	})
}

func TestThereIsNoShortcutPastTLSOrALowLimit(t *testing.T) {
	for _, o := range []options{{tls: true}, {limits: Limits{ValueSize: 100}}, {limits: Limits{RequestSize: 100}}, {limits: Limits{Arguments: 1}}} {
		client := withShortcut(start(t, o), func() {})
		send(t, client, encode("PING"))
		expect(t, client, "+PONG\r\n")
	}
}

func TestAShortcutThatIsStuckDoesNotHoldUpTheEndOfADrain(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		for range 2 {
			stuck := make(chan struct{})
			client := withShortcut(s, func() {
				close(stuck)
				<-t.Context().Done()
			})
			send(t, client, encode("PING"))
			receive(t, stuck)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		receive(t, s.drain(ctx))
		receive(t, s.served)
	})
}

func TestOnlyOneThreadLeavesTheShortcutInTheBackground(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		_, c := s.hold("")
		setShortcuts(c, func() {})
		miss := []byte(encode("ECHO", "miss"))
		require.Equal(t, s.oneThread(), c.interceptor.Take(miss))
		require.Equal(t, s.oneThread(), c.interceptor.Finish() == len(miss))
	})
}
