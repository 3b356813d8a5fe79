//go:build !unix

package framing

import "net"

// directWriter takes nothing here, so every reply goes through the backlog.
type directWriter struct{}

func (*directWriter) attach(net.Conn) {}

func (*directWriter) write([]byte) int { return 0 }
