//go:build mysql

// Package mysql tests what is particular to MySQL and MariaDB.
package mysql

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	products = "CREATE TABLE products (id bigint unsigned PRIMARY KEY, stock int unsigned); INSERT INTO products VALUES (1, 100), (2, 100), (20, 7);"
	stock    = `{key: "stock:{id}", table: products, value: stock, mode: write-through, create: true, delete: true, missing_ttl: 1h}`
)

func tune(r *rig.Rig, mappings ...string) *rig.Rig {
	return r.With(rig.Settings{MaxLag: time.Hour, AuditInterval: rig.Off}).Map(mappings...)
}

func shared(t *testing.T, schema string, mappings ...string) *rig.Rig {
	t.Parallel()
	return tune(rig.OnMySQL(t, schema), mappings...)
}

func private(t *testing.T, schema string, options ...string) (*rig.Rig, *testenv.MySQL) {
	t.Parallel()
	server := testenv.StartMySQL(t, options...)
	return tune(rig.New(rig.MySQL(t, server.NewDatabase(t, schema))), stock), server
}

func serve(r *rig.Rig) *rig.Proxy {
	r.InstallTriggers()
	p := r.Start()
	p.Sync()
	return p
}

// becomes waits for a reply, and for Redis to hold it.
func becomes(p *rig.Proxy, key, want string) {
	p.T.Helper()
	rig.Await(p.T, p.Client(), want, "GET", key)
	if want != rig.Nil {
		p.Warm(key, want)
	}
}

// as makes a role with these rights, in which DB stands for the database, and returns the rig of a proxy that uses it.
func as(r *rig.Rig, rights ...string) *rig.Rig {
	role := "proxy_" + r.Server.Name
	r.Exec("CREATE USER IF NOT EXISTS " + role + " IDENTIFIED BY 's3cr@t'")
	for _, right := range rights {
		r.Exec("GRANT " + strings.ReplaceAll(right, "DB", r.Server.Name) + " TO " + role)
	}
	return r.With(rig.Settings{DatabaseURL: strings.Replace(r.Server.URL(), "root@", role+":s3cr%40t@", 1)})
}

// says runs a command, and matches all that it prints.
func says(r *rig.Rig, code int, pattern string, args ...string) {
	r.T.Helper()
	stdout, stderr := r.Run(code, args...)
	rig.Like(r.T, pattern, stdout+stderr)
	require.NotContains(r.T, stdout+stderr, "s3cr")
}
