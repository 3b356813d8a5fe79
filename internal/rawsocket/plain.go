//go:build !unix

package rawsocket

import "net"

// Wrap changes nothing here.
func Wrap(socket net.Conn) net.Conn { return socket }

// Offer takes nothing here.
func Offer(net.Conn, []byte) int { return 0 }

// Intercept only reads here.
func Intercept(socket net.Conn, p []byte, _ Interceptor) (int, error) { return socket.Read(p) }
