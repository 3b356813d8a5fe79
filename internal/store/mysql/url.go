package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"
)

// The values of ssl-mode, as the mysql client has them.
const (
	tlsDisabled       = "DISABLED"
	tlsPreferred      = "PREFERRED"
	tlsRequired       = "REQUIRED"
	tlsVerifyCA       = "VERIFY_CA"
	tlsVerifyIdentity = "VERIFY_IDENTITY"
)

// tlsValues are go-sql-driver's own words for those modes.
var tlsValues = map[string]string{"false": tlsDisabled, "preferred": tlsPreferred, "skip-verify": tlsRequired, "true": tlsVerifyIdentity}

// ignored are options of the app's own client, which often come along in its URL. The proxy's session is always the same.
var ignored = []string{"charset", "collation", "encoding", "loc", "parsetime", "pool", "reconnect", "serverversion", "timeout"}

// address is a parsed database.url.
type address struct {
	*url.URL
	socket, mode, ca, cert, key string
}

// parseURL quotes no value in its errors, as that may be a password.
func parseURL(text string) (a address, err error) {
	var options url.Values
	if a.URL, err = url.Parse(text); err == nil {
		options, err = url.ParseQuery(a.RawQuery)
	}
	if err != nil {
		return a, errors.New("database.url is not a valid MySQL URL; write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
	}
	if strings.Trim(a.Path, "/") == "" {
		return a, errors.New("the database's URL names no database; end it with /DATABASE")
	}
	for _, given := range slices.Sorted(maps.Keys(options)) {
		switch name, value := strings.ToLower(strings.NewReplacer("-", "", "_", "").Replace(given)), options.Get(given); name {
		case "socket":
			a.socket = value
		case "sslmode", "tls":
			a.mode = cmp.Or(tlsValues[value], strings.ToUpper(strings.ReplaceAll(value, "-", "_")))
		case "sslca":
			a.ca = value
		case "sslcert":
			a.cert = value
		case "sslkey":
			a.key = value
		default:
			if !slices.Contains(ignored, name) {
				return a, fmt.Errorf("database.url has the unknown option %q; the options are ssl-mode, ssl-ca, ssl-cert, ssl-key and socket", given)
			}
		}
	}
	if a.mode == "" && a.ca != "" {
		a.mode = tlsVerifyCA
	}
	a.mode = cmp.Or(a.mode, tlsPreferred)
	if modes := []string{tlsDisabled, tlsPreferred, tlsRequired, tlsVerifyCA, tlsVerifyIdentity}; !slices.Contains(modes, a.mode) {
		return a, errors.New("ssl-mode in database.url must be one of " + strings.Join(modes, ", "))
	}
	return a, nil
}

func (a address) host() string { return cmp.Or(a.Hostname(), "localhost") }

func (a address) isLocal() bool {
	return a.socket != "" || a.host() == "localhost" || net.ParseIP(a.host()).IsLoopback()
}

func (a address) config() (config *gomysql.Config, err error) {
	config = gomysql.NewConfig()
	config.User, config.DBName = a.User.Username(), strings.Trim(a.Path, "/")
	config.Passwd, _ = a.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(a.host(), cmp.Or(a.Port(), "3306"))
	if a.socket != "" {
		config.Net, config.Addr = "unix", a.socket
	}
	config.ClientFoundRows = true // ROW_COUNT() then counts a row that keeps its value.
	config.MultiStatements, config.CheckConnLiveness, config.Logger = true, false, &gomysql.NopLogger{}
	config.MaxAllowedPacket = 1 << 30 // A session holds its messages to the server's own limit.
	config.ConnectionAttributes = "program_name:lockstep"
	config.AllowFallbackToPlaintext = a.mode == tlsPreferred
	if a.mode != tlsDisabled && (a.mode != tlsPreferred || a.socket == "") {
		config.TLS, err = a.tls()
	}
	return config, err
}

func (a address) tls() (*tls.Config, error) {
	config := &tls.Config{ServerName: a.host(), InsecureSkipVerify: a.mode != tlsVerifyIdentity}
	if a.ca != "" {
		pem, err := os.ReadFile(a.ca)
		if err != nil {
			return nil, fmt.Errorf("ssl-ca in database.url: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ssl-ca in database.url: %s holds no PEM certificate", a.ca)
		}
	}
	if a.cert != "" || a.key != "" {
		pair, err := tls.LoadX509KeyPair(a.cert, cmp.Or(a.key, a.cert))
		if err != nil {
			return nil, fmt.Errorf("ssl-cert and ssl-key in database.url: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if a.mode == tlsVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}
