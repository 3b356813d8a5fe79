package checkup

import (
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/backend"
	"lockstep/internal/config"
	"lockstep/test/testenv"
)

func parse(t *testing.T, cacheURL, path, column string) *config.Config {
	c, err := config.Parse("shop.yaml", []byte("cache: {url: '"+cacheURL+"'}\ndatabase: {url: 'sqlite:"+path+"'}\n"+
		"mappings:\n  - {key: 'stock:{id}', table: products, value: "+column+", mode: write-through}"), nil)
	require.NoError(t, err)
	return c
}

func TestUnsafeSettingsAreNamed(t *testing.T) {
	files := testenv.NewCertificates(t)
	withTLS := func(optional bool) func(*config.Config) {
		return func(c *config.Config) {
			c.Listen, c.TLS = ":6380", &config.ListenerTLS{Cert: files.ServerCert, Key: files.ServerKey, ClientCA: files.CA, ClientCertOptional: optional}
		}
	}
	for name, c := range map[string]struct {
		change func(*config.Config)
		open   bool
		want   string
	}{
		"the defaults":          {func(*config.Config) {}, true, ""},
		"loopback by name":      {func(c *config.Config) { c.Listen, c.Admin = "localhost:1", "[::1]:2" }, true, ""},
		"no password":           {func(c *config.Config) { c.Listen = ":6380" }, true, "listen is open"},
		"a password":            {func(c *config.Config) { c.Listen = ":6380" }, false, ""},
		"required certificates": {withTLS(false), true, ""},
		"optional certificates": {withTLS(true), true, "listen is open"},
		"an open admin":         {func(c *config.Config) { c.Admin = "0.0.0.0:1" }, false, "admin is open"},
		"no mappings":           {func(c *config.Config) { c.Mappings = nil }, false, "no mappings"},
		"slow writes":           {func(c *config.Config) { c.Queue.WriteTimeout = time.Second }, false, "queue.write_timeout"},
		"memory with no unit":   {func(c *config.Config) { c.Memory = 256 }, false, "limits.memory"},
		"no audit":              {func(c *config.Config) { c.AuditInterval = 0 }, false, "audit is off"},
		"a missing certificate": {func(c *config.Config) { c.TLS = &config.ListenerTLS{} }, false, "check the paths"},
	} {
		settings, report := parse(t, config.Embedded, "shop.db", "stock"), &backend.Checkup{}
		c.change(settings)
		reviewSettings(settings, c.open, report)
		// The test's certificates are short-lived.
		found := slices.DeleteFunc(append(report.Errors, report.Warnings...), func(err error) bool { return strings.HasPrefix(err.Error(), "tls.cert expires") })
		if c.want == "" {
			assert.Empty(t, found, name)
		} else if assert.Len(t, found, 1, name) {
			assert.ErrorContains(t, found[0], c.want, name)
		}
	}
}

func TestAGuaranteeSaysHowLateOtherWritesShow(t *testing.T) {
	m := backend.CheckedMapping{Mapping: backend.Mapping{Pattern: "a:{id}", TTL: time.Minute, MissingTTL: time.Hour}}
	changes := config.Changes{Poll: 20 * time.Millisecond}
	assert.Regexp(t, `(?s)^a:{id} is write-through.*unseen for up to 1h,`, guarantee(m, changes))
	m.DB, m.ReadThrough, m.Recorded = 2, true, true
	assert.Regexp(t, `(?s)^a:{id} in db 2 is read-through.*within about 20ms,`, guarantee(m, changes))
}

func TestOnlyErrorsFailTheCheck(t *testing.T) {
	path, server := filepath.Join(t.TempDir(), "shop.db"), testenv.StartRedis(t)
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	_, err = db.Exec("CREATE TABLE products (id INTEGER PRIMARY KEY, stock INTEGER)")
	require.NoError(t, errors.Join(err, db.Close()))
	for column, want := range map[string]string{"stock": "(?s)fits 1 of 1 mapping.*warning .*0 errors", "absent": "(?s)error +shop.yaml:4: .*absent.*1 error,"} {
		c := parse(t, server.URL(), path, column)
		c.AuditInterval, c.Cache.Timeout = 0, time.Minute
		var out strings.Builder
		assert.Equal(t, column == "stock", Run(t.Context(), c, &out))
		assert.Regexp(t, want, out.String())
	}
}
