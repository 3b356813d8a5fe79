package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

const stockKey = "stock:1"

// A shop sells one product.
type shop interface {
	stock(ctx context.Context) (int64, error)
	buy(ctx context.Context) (bool, error)
}

// cacheAside keeps the cache in step by itself.
type cacheAside struct {
	cache *redis.Client
	db    *sql.DB
}

func (s cacheAside) stock(ctx context.Context) (int64, error) {
	left, err := s.cache.Get(ctx, stockKey).Int64()
	if !errors.Is(err, redis.Nil) {
		return left, err
	}
	if left, err = stockInRow(ctx, s.db); err != nil {
		return 0, err
	}
	// A sale between the SELECT and this SET leaves the old stock cached.
	return left, s.cache.Set(ctx, stockKey, left, time.Hour).Err()
}

func (s cacheAside) buy(ctx context.Context) (bool, error) {
	if left, err := s.stock(ctx); err != nil || left < 1 {
		return false, err
	}
	if _, err := s.db.ExecContext(ctx, "UPDATE products SET stock = stock - 1 WHERE id = 1"); err != nil {
		return false, err
	}
	return true, s.cache.Del(ctx, stockKey).Err()
}

// proxied is written as if Redis were the only store.
type proxied struct{ cache *redis.Client }

var buyOne = redis.NewScript(`
if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
redis.call('DECR', KEYS[1])
return 1`)

func (s proxied) stock(ctx context.Context) (int64, error) { return s.cache.Get(ctx, stockKey).Int64() }

func (s proxied) buy(ctx context.Context) (bool, error) {
	return buyOne.Run(ctx, s.cache, []string{stockKey}).Bool()
}

func stockInRow(ctx context.Context, db *sql.DB) (left int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT stock FROM products WHERE id = 1").Scan(&left)
	return left, err
}
