//go:build unix

package wire

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
	c.SetShortcut(&pingShortcut{conn: c, meanwhile: meanwhile})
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
		for first, reply := range map[string]string{encode("PING"): "+SHORT\r\n", encode("ECHO", "miss"): "$4\r\nmiss\r\n"} {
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
		c.SetShortcut(&pingShortcut{conn: c, meanwhile: func() {}})
		require.True(t, c.interceptor.Take([]byte(encode("PING"))))
		require.Zero(t, c.interceptor.Finish())
		_, err := c.Write(make([]byte, 32<<20))
		require.NoError(t, err)
		require.False(t, c.interceptor.Take([]byte(encode("PING"))))
	})
}

func TestAnEndOfInputThatComesWithTheShortcutsCommandIsSeen(t *testing.T) {
	eitherWay(t, func(t *testing.T, s *server) {
		client := withShortcut(s, func() {})
		send(t, client, encode("HOLD"))
		receive(t, s.entered)
		send(t, client, encode("PING"))
		require.NoError(t, client.(*net.TCPConn).CloseWrite())
		time.Sleep(20 * time.Millisecond) // for Go's poller to take the one event that both make
		s.proceed <- struct{}{}
		replies, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Equal(t, "+OK\r\n+SHORT\r\n", string(replies))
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
		c.SetShortcut(&pingShortcut{conn: c, meanwhile: func() {}})
		miss := []byte(encode("ECHO", "miss"))
		require.Equal(t, s.oneThread(), c.interceptor.Take(miss))
		require.Equal(t, s.oneThread(), c.interceptor.Finish() == len(miss))
	})
}
