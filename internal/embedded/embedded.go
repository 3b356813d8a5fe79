// Package embedded is an in-process stand-in for Redis, so that the demo needs no set-up.
// It has no socket: the only way to it is through the proxy.
package embedded

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
)

// Cache is a running miniredis.
type Cache struct {
	redis *miniredis.Miniredis
	stop  chan struct{}
	clock sync.WaitGroup
}

// Start starts an empty Cache.
func Start() (*Cache, error) {
	c := &Cache{redis: miniredis.NewMiniRedis(), stop: make(chan struct{})}
	first, err := c.redis.Dial() // This starts it without a listener.
	if err != nil {
		return nil, fmt.Errorf("starting the embedded cache: %w", err)
	}
	_ = first.Close()
	info := "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nrun_id:" + rand.Text() +
		"\r\n\r\n# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n"
	c.redis.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
		if command == "INFO" { // Its own lacks what the backend and most clients look for.
			peer.WriteBulk(info)
		}
		return command == "INFO"
	})
	c.clock.Go(c.expire)
	return c, nil
}

// expire moves the clock, which otherwise stands still.
func (c *Cache) expire() {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-c.stop:
			return
		case now := <-ticker.C:
			c.redis.FastForward(now.Sub(last))
			last = now
		}
	}
}

// Options returns the way to connect.
func (c *Cache) Options() redis.Options {
	return redis.Options{Addr: "embedded", Dialer: func(context.Context, string, string) (net.Conn, error) { return c.redis.Dial() }}
}

// Close stops the Cache.
func (c *Cache) Close() {
	close(c.stop)
	c.clock.Wait()
	c.redis.Close()
}
