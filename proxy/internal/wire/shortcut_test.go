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

// withShortcut returns a connection whose shortcut answers a lone PING in its own way, and calls meanwhile first.
func withShortcut(s *server, meanwhile func()) net.Conn {
	client, c := s.hold("")
	c.SetShortcut(func(input []byte) bool {
		if string(input) != encode("PING") {
			return false
		}
		meanwhile()
		_, _ = c.Write([]byte("+SHORT\r\n"))
		return true
	})
	s.proceed <- struct{}{}
	expect(s.t, client, "+OK\r\n")
	return client
}

func TestTheShortcutSeesOnlyInputThatBeginsWithACommand(t *testing.T) {
	client := withShortcut(start(t, options{}), func() {})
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
}

func TestAClientOutlastsTheShortcutsDeadline(t *testing.T) {
	client := withShortcut(start(t, options{}), func() {})
	for range 2 {
		send(t, client, encode("PING"))
		expect(t, client, "+SHORT\r\n")
		time.Sleep(hangUpDelay + 50*time.Millisecond)
	}
}

func TestInputThatComesWhileTheShortcutRunsIsRead(t *testing.T) {
	var client net.Conn
	ready := make(chan struct{})
	client = withShortcut(start(t, options{}), func() {
		<-ready
		_, err := io.WriteString(client, encode("ECHO", "a"))
		assert.NoError(t, err)
	})
	close(ready)
	send(t, client, encode("PING"))
	expect(t, client, "+SHORT\r\n$1\r\na\r\n")
}

func TestAnEndOfInputThatComesWithTheShortcutsCommandIsSeen(t *testing.T) {
	s := start(t, options{})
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
}

func TestThereIsNoShortcutPastTLSOrALowLimit(t *testing.T) {
	for _, o := range []options{{tls: true}, {limits: Limits{ValueSize: 100}}, {limits: Limits{RequestSize: 100}}, {limits: Limits{Arguments: 1}}} {
		client := withShortcut(start(t, o), func() {})
		send(t, client, encode("PING"))
		expect(t, client, "+PONG\r\n")
	}
}

func TestAShortcutThatIsStuckDoesNotHoldUpTheEndOfADrain(t *testing.T) {
	s := start(t, options{})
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
}
