//go:build unix

// Package rawsocket reads and writes sockets at the least cost for each call, which is most of the cost of a cache hit.
package rawsocket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// Wrap returns the connection to use in a socket's place. Anything but a plain socket comes back as it is.
func Wrap(socket net.Conn) net.Conn {
	switch plain := socket.(type) {
	case *net.TCPConn, *net.UnixConn:
		if raw, err := plain.(syscall.Conn).SyscallConn(); err == nil {
			c := &conn{Conn: socket, raw: raw}
			c.in.attempt, c.out.attempt = c.receiveOrIntercept, c.sendOnce
			return c
		}
	}
	return socket
}

// Offer returns how much of p a wrapped socket took without waiting. It reports no errors: a Write of the rest meets them again.
func Offer(socket net.Conn, p []byte) int {
	c, ok := socket.(*conn)
	if !ok {
		return 0
	}
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return c.offer(p)
}

type conn struct {
	net.Conn
	raw     syscall.RawConn
	in, out direction
	first   Interceptor // of the read under way; may be nil
}

// direction holds a call's arguments and results, as a closure for each call would allocate.
type direction struct {
	mu      sync.Mutex
	attempt func(fd uintptr) (done bool)
	buffer  []byte
	n       int
	errno   syscall.Errno
}

func (d *direction) call(system func(fd uintptr, p []byte) (int, syscall.Errno), fd uintptr) {
	for d.errno = syscall.EINTR; d.errno == syscall.EINTR; {
		d.n, d.errno = system(fd, d.buffer)
	}
}

func (c *conn) sendOnce(fd uintptr) (done bool) {
	c.out.call(send, fd)
	return true
}

func (c *conn) Read(p []byte) (int, error) { return c.read(p, nil) }

func (c *conn) read(p []byte, first Interceptor) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	d := &c.in
	d.mu.Lock()
	defer d.mu.Unlock()
	d.buffer, c.first = p, first
	err := c.raw.Read(d.attempt)
	switch d.buffer = nil; {
	case err != nil:
		return 0, err
	case d.errno != 0:
		return 0, &net.OpError{Op: "read", Net: c.LocalAddr().Network(), Addr: c.RemoteAddr(), Err: os.NewSyscallError("read", d.errno)}
	case d.n == 0:
		return 0, io.EOF
	}
	return d.n, nil
}

// Write leaves waiting and errors to the socket's own Write.
func (c *conn) Write(p []byte) (int, error) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	n := c.offer(p)
	if n == len(p) {
		return n, nil
	}
	rest, err := c.Conn.Write(p[n:])
	return n + rest, err
}

func (c *conn) offer(p []byte) int {
	d := &c.out
	if d.buffer, d.n = p, 0; len(p) > 0 {
		_ = c.raw.Write(d.attempt)
	}
	d.buffer = nil
	return max(d.n, 0)
}

// SyscallConn keeps the means by which go-redis sees that an idle connection has died.
func (c *conn) SyscallConn() (syscall.RawConn, error) { return idleCheck{c.raw}, nil }

// idleCheck spares go-redis its look at a socket that has nothing to show. Its system call
// would wake Go's monitor thread, which then polls for milliseconds.
type idleCheck struct{ syscall.RawConn }

func (c idleCheck) Read(look func(fd uintptr) bool) error {
	return c.RawConn.Read(func(fd uintptr) bool { return silent(fd) || look(fd) })
}
