// Package postgres is the store on PostgreSQL. Its locks are advisory locks, which every proxy sees.
package postgres

import (
	"database/sql"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/quota"
)

// Driver opens PostgreSQL databases.
type Driver struct{}

// Open takes a URL or libpq's keywords.
func (Driver) Open(url string, pool int, seen func(string)) (store.DB, error) {
	config, dialer, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config.ConnectTimeout = 0 // It would clear the dialer's deadline.
	if config.ApplicationName == "" {
		config.ApplicationName = "lockstep"
	}
	w := &witness{}
	db := sqlx.NewDb(sql.OpenDB(connector{config: config, dialer: dialer, witness: w, seen: seen, latest: new(atomic.Pointer[string])}), "postgres")
	db.SetConnMaxIdleTime(time.Minute)
	p := &database{witness: w}
	p.Pool, p.Quota, p.Connect = elastic.New(db, pool, isFull), quota.New(pool, p.stillBusy), p.connect
	return p, nil
}

// SharesLocks is true, as the server holds the locks.
func (Driver) SharesLocks() bool { return true }

// Claim admits any number of proxies.
func (Driver) Claim(string) (release func(), err error) { return func() {}, nil }

// URLWarnings looks for a remote server that is reached without TLS.
func (Driver) URLWarnings(text string) []string {
	u, err := url.Parse(text)
	if err != nil || u.Query().Get("sslmode") != "disable" {
		return nil
	}
	if host := u.Hostname(); host == "" || host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return []string{"rows cross the network unencrypted; set sslmode=verify-full in database.url"}
}
