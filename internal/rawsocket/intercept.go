//go:build unix

package rawsocket

import (
	"net"
	"syscall"
)

// Intercept is Read, but first offers whatever comes to an Interceptor, and reads on for as long as that takes it all.
//
// Input that does not fill p has emptied the socket, so Intercept then waits without the read that Go would try first.
// An end of input that came with it goes unseen until something else wakes the wait, and so does
// input that is given back: the Interceptor must see to a read deadline.
// While it runs, the socket's other readers wait, and so does its Close.
func Intercept(socket net.Conn, p []byte, first Interceptor) (int, error) {
	c, ok := socket.(*conn)
	if !ok {
		return socket.Read(p)
	}
	n, err := c.read(p, first)
	if givenBack := first.Finish(); givenBack > 0 {
		return givenBack, nil
	}
	return n, err
}

func (c *conn) receiveOrIntercept(fd uintptr) (done bool) {
	d := &c.in
	if c.first != nil {
		if d.n, d.errno = c.first.Finish(), 0; d.n > 0 {
			return true
		}
	}
	d.call(receive, fd)
	if d.errno != 0 || d.n == 0 || d.n == len(d.buffer) || c.first == nil {
		return d.errno != syscall.EAGAIN
	}
	return !c.first.Take(d.buffer[:d.n])
}
