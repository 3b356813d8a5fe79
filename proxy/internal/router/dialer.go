package router

import (
	"context"
	"net"

	"lockstep/internal/topology"
	"lockstep/proxy/internal/command/catalog"
	"lockstep/proxy/internal/upstream"
)

// SharedConn carries a client's commands along with other clients': an upstream.Link, or one to each node of a Cluster.
type SharedConn interface {
	Do(*upstream.Batch) error
	Release()
}

// PrivateConn carries the commands of a client whose state needs its own connection, or its own to each node.
type PrivateConn interface {
	Do(*upstream.Exchange) error
	Subscribed() bool
	Monitoring() bool
	Close()
}

// Dialer gives clients their ways to Redis, through a Router where the keys are on several primaries.
type Dialer struct {
	pool   *upstream.Pool
	router *Router
}

// NewDialer takes the pool's options but for Dial, and the way to look a command up.
func NewDialer(to topology.Deployment, o upstream.Options, describe func(args [][]byte) *catalog.Command) *Dialer {
	o.Dial = func(ctx context.Context, node string) (net.Conn, error) { return topology.Dial(ctx, to, node) }
	d := &Dialer{pool: upstream.NewPool(o)}
	if to.Sharded() {
		d.router = &Router{Cluster: to, Pool: d.pool, RedirectTimeout: o.Timeout, Limit: o.ReplyLimit, Describe: describe}
	}
	return d
}

// MixesKeys reports whether any keys may go to Redis in one command, and still be read at one moment.
func (d *Dialer) MixesKeys() bool { return d.router == nil }

// Acquire returns a connection to share, which the caller must release.
func (d *Dialer) Acquire(profile upstream.Profile) SharedConn {
	if d.router != nil {
		return d.router.Acquire(profile)
	}
	return d.pool.Acquire(profile)
}

// Private opens a client's own connection.
func (d *Dialer) Private(profile *upstream.Profile, client upstream.Client) (conn PrivateConn, err error) {
	if d.router != nil {
		conn, err = d.router.Private(profile, client)
	} else {
		conn, err = d.pool.Private(*profile, client)
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Close ends the shared connections.
func (d *Dialer) Close() { d.pool.Close() }
