package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // the driver

	"lockstep/internal/config"
	"lockstep/internal/service"
)

// proxyConfig has timeouts that a busy machine does not reach.
const proxyConfig = `
admin: "off"
cache: {url: embedded, timeout: 30s}
database: {url: %q}
queue: {read_timeout: 30s, write_timeout: 30s}
scripts: {timeout: 10s}
mappings:
  - {key: "stock:{id}", table: products, value: stock, mode: write-through}
`

// An opener starts a shop on a SQLite file, which db has open.
type opener func(ctx context.Context, file string, db *sql.DB) (s shop, stop func() error, err error)

// observe runs a sale on a new database.
func observe(ctx context.Context, open opener) (seen outcome, err error) {
	dir, err := os.MkdirTemp("", "flashsale")
	if err != nil {
		return seen, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "shop.db")
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(file)+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return seen, err
	}
	defer db.Close()
	db.SetMaxOpenConns(4)
	_, err = db.ExecContext(ctx, fmt.Sprintf(
		"CREATE TABLE products (id INTEGER PRIMARY KEY, stock INTEGER NOT NULL) STRICT; INSERT INTO products VALUES (1, %d)", units))
	if err != nil {
		return seen, err
	}
	s, stop, err := open(ctx, file, db)
	if err != nil {
		return seen, err
	}
	seen, err = sell(ctx, s)
	if err = errors.Join(err, stop()); err == nil {
		seen.left, err = stockInRow(ctx, db)
	}
	return seen, err
}

// connect never resends a command, which could buy twice.
func connect(addr string) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, PoolSize: atOnce, MaxRetries: -1, ReadTimeout: time.Minute})
}

func openCacheAside(_ context.Context, _ string, db *sql.DB) (shop, func() error, error) {
	server, err := miniredis.Run()
	if err != nil {
		return nil, nil, err
	}
	cache := connect(server.Addr())
	return cacheAside{cache, db}, func() error {
		defer server.Close()
		return cache.Close()
	}, nil
}

// openProxied does what "lockstep serve" does.
func openProxied(ctx context.Context, file string, _ *sql.DB) (shop, func() error, error) {
	c, err := config.Parse("flashsale.yaml", fmt.Appendf(nil, proxyConfig, "sqlite:"+file), os.LookupEnv)
	if err != nil {
		return nil, nil, err
	}
	c.Listen = "127.0.0.1:0"
	ctx, cancel := context.WithCancel(ctx)
	listening, ended := make(chan net.Addr, 1), make(chan error, 1)
	go func() {
		ended <- service.Serve(ctx, c, service.Options{Log: slog.New(slog.DiscardHandler), Started: func(p *service.Proxy) { listening <- p.Addr }})
	}()
	select {
	case err := <-ended:
		cancel()
		return nil, nil, errors.Join(errors.New("the proxy did not start"), err)
	case addr := <-listening:
		cache := connect(addr.String())
		return proxied{cache}, func() error {
			err := cache.Close()
			cancel()
			return errors.Join(err, <-ended)
		}, nil
	}
}
