package checkup

import (
	"errors"
	"fmt"
	"net"
	"time"

	"lockstep/backend"
	"lockstep/internal/config"
	"lockstep/internal/store/connect"
)

const certificateNotice = 14 * 24 * time.Hour

// reviewSettings adds what is unsafe in the file itself. open says that Redis takes clients with no password.
func reviewSettings(c *config.Config, open bool, report *backend.Checkup) {
	warn := func(applies bool, text string) {
		if applies {
			report.Warnings = append(report.Warnings, errors.New(text))
		}
	}
	certified := c.TLS != nil && c.TLS.ClientCA != "" && !c.TLS.ClientCertOptional
	warn(len(c.Mappings) == 0, "there are no mappings, so every key passes through; add some")
	warn(exposed(c.Listen) && open && !certified,
		"listen is open to the network and Redis asks for no password, so anyone there can use the mapped rows; give Redis a password, or set tls.client_ca")
	warn(exposed(c.Admin), "admin is open to the network with no login, and shows key names; keep it on loopback, or behind a firewall")
	warn(c.Queue.WriteTimeout >= time.Second, "queue.write_timeout is 1s or more, after which some clients resend and so may write twice; lower it, or raise their timeouts")
	warn(c.Memory < 1<<20, "limits.memory is under 1MiB, so every large request is refused; a number with no unit means bytes")
	warn(c.AuditInterval == 0, "the background audit is off, so a write made straight to Redis goes unnoticed; remove audit.interval")
	for _, text := range connect.Driver(c.Database.URL).URLWarnings(c.Database.URL) {
		warn(true, text)
	}
	if c.TLS == nil {
		return
	}
	loaded, err := c.TLS.Load()
	if err != nil {
		report.Errors = append(report.Errors, fmt.Errorf("%w; check the paths, and that the files are PEM", err))
		return
	}
	expiry := loaded.Certificates[0].Leaf.NotAfter
	if time.Until(expiry) < 0 {
		report.Errors = append(report.Errors, fmt.Errorf("tls.cert expired on %s; renew it", expiry.Format(time.DateOnly)))
		return
	}
	warn(time.Until(expiry) < certificateNotice, "tls.cert expires on "+expiry.Format(time.DateOnly)+"; renew it, and send SIGHUP")
}

func exposed(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return err == nil && !loopback(host)
}

func loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
