package service

import (
	"crypto/tls"
	"sync/atomic"

	"lockstep/internal/config"
)

// certificates is the TLS settings for the next connection. Those that are open keep theirs.
type certificates struct{ atomic.Pointer[tls.Config] }

// loadCertificates returns nil for a listener without TLS.
func loadCertificates(files *config.ListenerTLS) (*certificates, error) {
	if files == nil {
		return nil, nil
	}
	loaded, err := files.Load()
	c := &certificates{}
	c.Store(loaded)
	return c, err
}

func (c *certificates) listenerConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return c.Load(), nil }}
}
