package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// ListenerTLS names the PEM files with which the proxy serves TLS.
type ListenerTLS struct {
	Cert, Key          string
	ClientCA           string // "" asks clients for no certificate
	ClientCertOptional bool
}

// Load reads the files.
func (t *ListenerTLS) Load() (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, fmt.Errorf("load tls.cert %s with tls.key %s: %w", t.Cert, t.Key, err)
	}
	c := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if t.ClientCA == "" {
		return c, nil
	}
	if c.ClientCAs, err = loadAuthorities(t.ClientCA); err != nil {
		return nil, fmt.Errorf("load tls.client_ca: %w", err)
	}
	c.ClientAuth = tls.RequireAndVerifyClientCert
	if t.ClientCertOptional {
		c.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return c, nil
}

// ClientTLS says how the proxy verifies Redis and identifies itself to it.
type ClientTLS struct {
	CA         string // "" trusts the system's authorities
	Cert, Key  string
	ServerName string // "" leaves it to the dialer to take the URL's host
}

// Load reads the files. A nil ClientTLS gives the defaults.
func (t *ClientTLS) Load() (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == nil {
		return c, nil
	}
	c.ServerName = t.ServerName
	if t.CA != "" {
		pool, err := loadAuthorities(t.CA)
		if err != nil {
			return nil, fmt.Errorf("load cache.tls.ca: %w", err)
		}
		c.RootCAs = pool
	}
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("load cache.tls.cert %s with cache.tls.key %s: %w", t.Cert, t.Key, err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}
