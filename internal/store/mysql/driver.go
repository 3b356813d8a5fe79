// Package mysql is the store on MySQL and MariaDB. Its locks are named locks, which every proxy sees.
package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jmoiron/sqlx"

	"lockstep/internal/store"
	"lockstep/internal/store/internal/elastic"
	"lockstep/internal/store/quota"
)

// Driver opens MySQL and MariaDB databases.
type Driver struct{}

type database struct {
	sessions
	schema string // the URL's database
	locks  lockNames
}

// Open takes a mysql:// URL.
func (Driver) Open(url string, pool int, seen func(string)) (store.DB, error) {
	address, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	config, err := address.config()
	if err != nil {
		return nil, err
	}
	db := sqlx.NewDb(sql.OpenDB(connector{config: config, seen: seen, latest: new(atomic.Pointer[string])}), "mysql")
	db.SetConnMaxIdleTime(idleSeconds * time.Second / 2)
	d := &database{schema: config.DBName, locks: newLockNames(config.DBName)}
	d.Pool, d.Quota, d.Connect = elastic.New(db, pool, isFull), quota.New(pool, d.stillBusy), d.connect
	return d, nil
}

// SharesLocks is true, as the server holds the locks.
func (Driver) SharesLocks() bool { return true }

// Claim admits any number of proxies.
func (Driver) Claim(string) (release func(), err error) { return func() {}, nil }

// URLWarnings looks for a remote server that may be reached without TLS.
func (Driver) URLWarnings(url string) []string {
	if a, err := parseURL(url); err != nil || a.isLocal() || a.mode != tlsDisabled && a.mode != tlsPreferred {
		return nil
	}
	return []string{"rows may cross the network unencrypted; set ssl-mode=VERIFY_IDENTITY in database.url"}
}

// Prepare has nothing to change: all settings are made for one connection.
func (d *database) Prepare(context.Context) (string, error) { return "", nil }

// digest shortens a description to a text that changes with it.
func digest(description string) string { return fmt.Sprintf("%016x", xxhash.Sum64String(description)) }
