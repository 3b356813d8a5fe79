//go:build bench && linux

package bench

import (
	"bytes"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/rawsocket"
)

// startConstantServer answers each command with one value, and does nothing else.
// It shows what the sockets and the load generator leave to gain.
func startConstantServer(t *testing.T, value string) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	reply := append(appendHeader(nil, '$', len(value)), value+"\r\n"...)
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			go answerAll(rawsocket.Wrap(socket), reply)
		}
	}()
	return listener.Addr().String()
}

// answerAll takes pipelines of under 4 kB, with no * in an argument.
func answerAll(socket net.Conn, reply []byte) {
	defer socket.Close()
	in := make([]byte, 4096)
	_, _ = rawsocket.Intercept(socket, in, constantReplies{socket, bytes.Repeat(reply, len(in)), len(reply)})
}

type constantReplies struct {
	socket  net.Conn
	replies []byte
	size    int // of each
}

func (c constantReplies) Take(input []byte) bool {
	_, err := c.socket.Write(c.replies[:c.size*bytes.Count(input, []byte("*"))])
	return err == nil
}

func (constantReplies) Finish() int { return 0 }
