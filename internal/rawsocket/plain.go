//go:build !unix

package rawsocket

import "net"

// Wrap changes nothing here.
func Wrap(socket net.Conn) net.Conn { return socket }

// Offer takes nothing here.
func Offer(net.Conn, []byte) int { return 0 }
