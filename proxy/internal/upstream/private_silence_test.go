package upstream

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
	"lockstep/test/testenv"
)

const (
	silenceLimit = time.Second
	// overLimit outlasts the two checks that it takes to find a silence.
	overLimit = 3 * silenceLimit
)

type pushFunc func([]byte)

func (f pushFunc) Push(frames []byte) { f(frames) }
func (pushFunc) Lost()                {}

// slowSocket carries 1 MiB in about overLimit, in each direction.
type slowSocket struct{ net.Conn }

const slowPiece = 16 << 10

func crossSlowly(bytes int) { time.Sleep(overLimit * time.Duration(bytes) / (1 << 20)) }

func (s slowSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p[:min(len(p), slowPiece)])
	crossSlowly(n)
	return n, err
}

func (s slowSocket) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.Conn.Write(p[written:min(len(p), written+slowPiece)])
		crossSlowly(n)
		written += n
	}
	return written, err
}

func privateOver(t *testing.T, socket net.Conn, push pushFunc) *Private {
	pool := NewPool(Options{
		Dial:    func(context.Context, string) (net.Conn, error) { return socket, nil },
		Timeout: time.Minute, CommandTimeout: silenceLimit, ReplyLimit: 64 << 20,
	})
	private, err := pool.Private(Profile{}, push)
	require.NoError(t, err)
	t.Cleanup(private.Close)
	return private
}

func socketTo(t *testing.T, server *testenv.Redis) net.Conn {
	socket, err := net.Dial("tcp", server.Addr)
	require.NoError(t, err)
	return socket
}

// exchangeOf calls taken after it has kept each reply.
func exchangeOf(replies *[]string, taken func(i int), commands ...[]string) *Exchange {
	x := &Exchange{Expect: make([]Expect, len(commands)), Flush: func() {}, Reply: func(i int, frame []byte) {
		*replies = append(*replies, string(frame))
		taken(i)
	}}
	for _, command := range commands {
		x.Requests = append(x.Requests, resp.Command(command...)...)
	}
	return x
}

func TestWaitingForTheClientIsNotSilence(t *testing.T) {
	t.Parallel()
	private := privateOver(t, socketTo(t, testenv.StartRedis(t)), func([]byte) {})
	var replies []string
	slowClient := func(i int) {
		if i == 0 {
			time.Sleep(overLimit)
		}
	}
	require.NoError(t, private.Do(exchangeOf(&replies, slowClient, []string{"PING"}, []string{"ECHO", strings.Repeat("v", 1<<20)})))
	require.Len(t, replies, 2)
}

func TestALargeTransferIsNotSilence(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("v", 1<<20)
	for name, tc := range map[string]struct {
		command []string
		want    string
	}{
		"reply":   {[]string{"GET", "k"}, "$1048576\r\n" + value + "\r\n"},
		"request": {[]string{"SET", "k", value}, "+OK\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t)
			require.NoError(t, server.Client().Set(t.Context(), "k", value, 0).Err())
			private := privateOver(t, slowSocket{socketTo(t, server)}, func([]byte) {})
			var replies []string
			require.NoError(t, private.Do(exchangeOf(&replies, func(int) {}, tc.command)))
			require.True(t, replies[0] == tc.want)
		})
	}
}

// The embedded cache reads no request while its last frame is unread.
func TestARequestBehindAPushThatTheClientHoldsUpIsNotSilence(t *testing.T) {
	t.Parallel()
	ours, theirs := net.Pipe()
	pushing := make(chan struct{})
	private := privateOver(t, ours, func(frames []byte) {
		if string(frames) == ">1\r\n+a\r\n" {
			close(pushing)
			time.Sleep(overLimit)
		}
	})
	go func() {
		_, _ = io.WriteString(theirs, ">1\r\n+a\r\n")
		_, _ = io.WriteString(theirs, ">1\r\n+b\r\n")
		_, _ = theirs.Read(make([]byte, 100))
		_, _ = io.WriteString(theirs, "+PONG\r\n")
	}()
	<-pushing
	var replies []string
	x := exchangeOf(&replies, func(int) {}, []string{"PING"})
	x.RESP3 = true
	require.NoError(t, private.Do(x))
	require.Equal(t, []string{"+PONG\r\n"}, replies)
}

func TestAHungRedisEndsAPrivateExchange(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("v", 32<<20)
	for name, tc := range map[string]struct {
		command []string
		gone    chan struct{}
	}{
		"no reply":                     {[]string{"PING"}, nil},
		"a request not taken":          {[]string{"SET", "k", huge}, nil},
		"a blocking request not taken": {[]string{"BLPOP", huge, "0"}, make(chan struct{})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t)
			private := privateOver(t, socketTo(t, server), func([]byte) {})
			server.Freeze()
			x := exchangeOf(new([]string), func(int) {}, tc.command)
			x.Gone = tc.gone
			require.ErrorIs(t, private.Do(x), errSilent)
		})
	}
}

func TestABlockingCommandOutlastsTheSilenceLimit(t *testing.T) {
	t.Parallel()
	private := privateOver(t, socketTo(t, testenv.StartRedis(t)), func([]byte) {})
	var replies []string
	x := exchangeOf(&replies, func(int) {}, []string{"BLPOP", "k", "1.5"})
	x.Gone = make(chan struct{})
	require.NoError(t, private.Do(x))
	require.Equal(t, []string{"*-1\r\n"}, replies)
}
