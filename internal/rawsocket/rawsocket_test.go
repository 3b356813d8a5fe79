//go:build unix

package rawsocket

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func pair(t *testing.T) (ours net.Conn, theirs *net.TCPConn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	ours, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = ours.Close(), accepted.Close() })
	return Wrap(ours), accepted.(*net.TCPConn)
}

func TestMoreThanTheKernelHoldsArrivesWhole(t *testing.T) {
	ours, theirs := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.Read(sent)
	taken := Offer(ours, sent)
	require.Positive(t, taken)
	require.Less(t, taken, len(sent))
	go func() {
		_, _ = ours.Write(sent[taken:])
		_ = ours.Close()
	}()
	received, err := io.ReadAll(Wrap(theirs))
	require.NoError(t, err)
	require.True(t, string(sent) == string(received))
}

func TestErrorsAreThoseOfAnOrdinarySocket(t *testing.T) {
	ours, theirs := pair(t)
	buffer := make([]byte, 1)
	require.NoError(t, ours.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := ours.Read(buffer)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	require.NoError(t, ours.SetReadDeadline(time.Time{}))
	require.NoError(t, theirs.SetLinger(0))
	require.NoError(t, theirs.Close())
	_, err = ours.Read(buffer)
	require.ErrorIs(t, err, syscall.ECONNRESET)
	_, err = ours.Write(buffer)
	require.ErrorIs(t, err, syscall.EPIPE)

	require.NoError(t, ours.Close())
	_, err = ours.Read(buffer)
	require.ErrorIs(t, err, net.ErrClosed)
}
