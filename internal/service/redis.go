package service

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"

	"lockstep/internal/cluster"
	"lockstep/internal/config"
	"lockstep/internal/sentinel"
)

// The parser's own message may quote the URL, and with it the password.
var errCacheURL = errors.New("cache.url is not a valid Redis URL; check its options and escaping")

func redisOptions(c config.Cache) (redis.Options, error) {
	options, err := redis.ParseURL(c.URL)
	if err != nil {
		return redis.Options{}, errCacheURL
	}
	options.TLSConfig, err = clientTLS(c, options.TLSConfig)
	return *options, err
}

// clientTLS leaves an empty server name to the dialer, which takes the host that it dials.
func clientTLS(c config.Cache, fromURL *tls.Config) (*tls.Config, error) {
	if fromURL == nil {
		return nil, nil
	}
	if c.TLS != nil {
		return c.TLS.Load()
	}
	fromURL.ServerName = ""
	return fromURL, nil
}

// sentinelOptions leads every connection to the primary of the moment.
func sentinelOptions(c config.Cache, track func(net.Conn) net.Conn) (redis.Options, *sentinel.Group, error) {
	failover, err := redis.ParseFailoverURL(c.URL)
	if err != nil {
		return redis.Options{}, nil, errCacheURL
	}
	if failover.TLSConfig, err = clientTLS(c, failover.TLSConfig); err != nil {
		return redis.Options{}, nil, err
	}
	group := sentinel.New(failover, c.Timeout)
	dial := redis.NewDialer(&redis.Options{TLSConfig: failover.TLSConfig, DialTimeout: c.Timeout})
	return redis.Options{
		Addr: failover.MasterName, Username: failover.Username, Password: failover.Password, DB: failover.DB,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
			address, err := group.Primary(ctx)
			if err != nil {
				return nil, err
			}
			conn, err := dial(ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			conn = track(conn)
			if now, _ := group.Primary(ctx); now != address { // It may have missed being cut.
				return nil, errors.Join(errors.New("the primary changed while connecting"), conn.Close())
			}
			return conn, nil
		},
	}, group, nil
}

func clusterMap(c config.Cache) (*cluster.Map, error) {
	parsed, err := redis.ParseClusterURL(c.URL)
	if err != nil {
		return nil, errCacheURL
	}
	secure, err := clientTLS(c, parsed.TLSConfig)
	if err != nil {
		return nil, err
	}
	dial := redis.NewDialer(&redis.Options{TLSConfig: secure, DialTimeout: c.Timeout})
	return cluster.New(redis.Options{Username: parsed.Username, Password: parsed.Password, Dialer: dial}, parsed.Addrs, c.Timeout), nil
}
