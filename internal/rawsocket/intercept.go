//go:build unix

package rawsocket

import (
	"net"
	"syscall"
)

// Intercept is Read, but first offers whatever comes to take, and reads on for as long as that takes it all.
//
// Input that does not fill p has emptied the socket, so Intercept then waits without the read that Go would try first.
// An end of input that came with it goes unseen until something else wakes the wait: take must see to a read deadline.
// While take runs, the socket's other readers wait, and so does its Close.
func Intercept(socket net.Conn, p []byte, take func(input []byte) bool) (int, error) {
	c, ok := socket.(*conn)
	if !ok {
		return socket.Read(p)
	}
	return c.read(p, take)
}

func (c *conn) receiveOrIntercept(fd uintptr) (done bool) {
	d := &c.in
	d.call(receive, fd)
	if d.errno != 0 || d.n == 0 || d.n == len(d.buffer) || c.take == nil {
		return d.errno != syscall.EAGAIN
	}
	return !c.take(d.buffer[:d.n])
}
