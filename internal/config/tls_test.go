package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const serverName = "proxy.test"

// selfSigned writes a certificate, which is its own authority, and its key.
func selfSigned(t *testing.T) (certPath, keyPath string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{serverName}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)

	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", key)
}

func handshake(t *testing.T, server ListenerTLS, client ClientTLS) error {
	t.Helper()
	serverConfig, err := server.Load()
	require.NoError(t, err)
	clientConfig, err := client.Load()
	require.NoError(t, err)

	// Not net.Pipe: with no buffer, an alert blocks behind the peer's own write.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = tls.Server(conn, serverConfig).Handshake()
			conn.Close()
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.ReadAll(tls.Client(conn, clientConfig))
	return errors.Join(err, <-served)
}

func TestEachSideOfTLSVerifiesTheOther(t *testing.T) {
	cert, key := selfSigned(t)
	clientCert, clientKey := selfSigned(t)
	open := ListenerTLS{Cert: cert, Key: key}
	strict := ListenerTLS{Cert: cert, Key: key, ClientCA: clientCert}
	optional := ListenerTLS{Cert: cert, Key: key, ClientCA: clientCert, ClientCertOptional: true}
	anonymous := ClientTLS{CA: cert, ServerName: serverName}
	known := ClientTLS{CA: cert, ServerName: serverName, Cert: clientCert, Key: clientKey}
	stranger := ClientTLS{CA: cert, ServerName: serverName, Cert: cert, Key: key}

	assert.NoError(t, handshake(t, open, anonymous))
	assert.NoError(t, handshake(t, strict, known))
	assert.NoError(t, handshake(t, optional, anonymous))
	assert.Error(t, handshake(t, strict, anonymous))
	assert.Error(t, handshake(t, optional, stranger))
	assert.Error(t, handshake(t, open, ClientTLS{CA: clientCert, ServerName: serverName}))
	assert.Error(t, handshake(t, open, ClientTLS{CA: cert, ServerName: "other.test"}))
}

func TestABadTLSFileIsNamedByItsSetting(t *testing.T) {
	cert, key := selfSigned(t)
	_, otherKey := selfSigned(t)

	_, err := (&ListenerTLS{Cert: cert, Key: otherKey}).Load()
	assert.ErrorContains(t, err, "tls.key "+otherKey)
	_, err = (&ListenerTLS{Cert: cert, Key: key, ClientCA: key}).Load()
	assert.ErrorContains(t, err, "tls.client_ca: "+key+" holds no PEM certificate")
	_, err = (&ClientTLS{CA: cert + ".absent"}).Load()
	assert.ErrorContains(t, err, "cache.tls.ca")
}
