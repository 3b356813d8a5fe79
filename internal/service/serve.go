package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"lockstep/internal/admin"
	"lockstep/internal/config"
	"lockstep/proxy"
	"lockstep/queue"
)

// startupWait is how long clients wait for a first check of the cache, which may have to scan all of it.
const startupWait = 5 * time.Second

// Options is how the caller of Serve follows the proxy.
type Options struct {
	Log     *slog.Logger
	Started func(*Proxy) // called before the first client is taken
	OnBatch func(queue.Batch)
}

// Proxy is the parts of a proxy that is running.
type Proxy struct {
	*Stores
	Queue *queue.Queue
	Addr  net.Addr
}

// Serve runs a proxy until the context ends, or until the backend finds that it must not serve.
func Serve(ctx context.Context, c *config.Config, o Options) error {
	log := o.Log
	options, err := proxyOptions(c, log)
	if err != nil {
		return err
	}
	stores, err := Open(c, log)
	if err != nil {
		return err
	}
	defer stores.Close()
	unlock, err := lockSQLite(c.Database.URL)
	if err != nil {
		return err
	}
	defer unlock()
	// The port comes first: a proxy that cannot listen must not supersede the one that does.
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("%w; stop what is using it, or change listen", err)
	}
	defer listener.Close()

	// The backend outlives the context, to finish the writes that were taken.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	backendCtx, stopBackend := context.WithCancel(context.WithoutCancel(ctx))
	outcome := make(chan error, 1)
	go func() {
		err := stores.Run(backendCtx, log)
		fail(err)
		outcome <- err
	}()
	err = serveClients(ctx, c, stores, options, listener, o)
	stopBackend()
	return errors.Join(err, <-outcome)
}

func serveClients(ctx context.Context, c *config.Config, stores *Stores, options proxy.Options, listener net.Listener, o Options) error {
	serving, started := context.WithCancel(context.Background())
	defer started()
	stopAdmin, err := serveAdmin(c, options.Logger, func() error {
		switch err := stores.Ready(); {
		case ctx.Err() != nil:
			return errors.New("shutting down")
		case err == nil && serving.Err() == nil:
			return errors.New("starting")
		default:
			return err
		}
	})
	if err != nil {
		return err
	}
	defer stopAdmin()
	select {
	case <-stores.Attempted():
	case <-time.After(startupWait):
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil
	}

	options.Backend, options.Redis, options.Cluster = stores.Backend, stores.Redis, stores.Cluster
	options.Queue = queue.New(stores.Backend, queue.Options{
		Shards: c.Queue.Shards, Depth: c.Queue.Depth, Pool: c.Database.Pool, Logger: options.Logger, OnBatch: o.OnBatch,
		ReadWait: c.Queue.ReadWait, ReadTimeout: c.Queue.ReadTimeout, WriteTimeout: c.Queue.WriteTimeout,
	})
	defer options.Queue.Close()
	server := proxy.New(ctx, options)
	started()
	o.Started(&Proxy{Stores: stores, Queue: options.Queue, Addr: listener.Addr()})
	return server.Serve(ctx, listener)
}

func proxyOptions(c *config.Config, log *slog.Logger) (options proxy.Options, err error) {
	options = proxy.Options{
		RedisTimeout: c.Cache.Timeout, CommandTimeout: c.Cache.CommandTimeout, ShutdownTimeout: c.ShutdownTimeout,
		Limits: proxy.Limits(c.Limits), UnmappedScripts: c.Scripts.Unmapped, NoScripts: c.Cache.URL == config.Embedded, Logger: log,
		AllowMixedScripts: c.Scripts.AllowMixed, ScriptTimeout: c.Scripts.Timeout, ScriptMemory: c.Scripts.Memory,
	}
	if c.TLS != nil {
		options.TLS, err = c.TLS.Load()
	}
	return options, err
}

// serveAdmin does without the default address if that is taken, as by a second proxy on one machine.
func serveAdmin(c *config.Config, log *slog.Logger, ready func() error) (stop func(), err error) {
	if c.Admin == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", c.Admin)
	if err != nil && c.AdminIsDefault {
		log.Warn("running without the admin routes; set admin to a free address, or to off", "reason", err)
		return func() {}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; stop what is using it, or change admin", err)
	}
	server, stopped := admin.NewServer(ready), make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(listener)
	}()
	return func() {
		_ = server.Close()
		<-stopped
	}, nil
}

// lockSQLite enforces one proxy to a file, since only that proxy knows which rows its writer holds.
func lockSQLite(url string) (unlock func(), err error) {
	path, ok := strings.CutPrefix(url, "sqlite:")
	if !ok {
		return func() {}, nil
	}
	// SQLite follows links, so the lock must too.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, fmt.Errorf("finding the SQLite database: %w", err)
	}
	lock := flock.New(path + "-lockstep")
	if ok, err = lock.TryLock(); err == nil && !ok {
		err = fmt.Errorf("another proxy is serving %s, and a SQLite file takes only one; use PostgreSQL for several", path)
	}
	return func() { _ = lock.Unlock() }, err
}
