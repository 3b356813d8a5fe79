//go:build unix

package framing

import (
	"net"
	"syscall"
)

// directWriter writes to a socket without waiting for room in it.
type directWriter struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) bool // made once, as a closure for each write would allocate
	pending []byte
	written int
}

func (d *directWriter) attach(socket net.Conn) {
	if s, ok := socket.(syscall.Conn); ok {
		d.raw, _ = s.SyscallConn()
	}
	d.attempt = func(fd uintptr) bool {
		d.written, _ = syscall.Write(int(fd), d.pending)
		return true
	}
}

// write returns how much of p the socket took. It reports no errors: the
// ordinary write of the rest meets them again.
func (d *directWriter) write(p []byte) int {
	if d.raw == nil {
		return 0
	}
	d.pending, d.written = p, 0
	_ = d.raw.Write(d.attempt)
	d.pending = nil
	return max(d.written, 0)
}
