package demo

import (
	"context"
	"time"

	"lockstep/backend"
	"lockstep/internal/mapping"
)

const (
	// trialKey is the cache-aside key of no product.
	trialKey = "page:0"

	trialPause, trialLimit = 50 * time.Millisecond, 10 * time.Second
)

// AwaitFills waits out the fill window after a start, in which a new user's first SET would be dropped.
// It must run before the first client is taken. On a failure the demo starts all the same.
func AwaitFills(ctx context.Context, b *backend.Backend) {
	key, mapped, err := b.Key(0, []byte(trialKey))
	if err != nil || !mapped || !key.Mapping().Aside {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	_ = b.Sync(ctx) // A change opens a fill window for its own key, which no trial shows. So the first trial waits a whole window.
	fills := b.Aside()
	// The trials are not the user's fills.
	defer fills.Stored.Store(0)
	defer fills.Dropped.Store(0)
	for pause := key.Mapping().FillWindow; fills.Stored.Load() == 0; pause = trialPause {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		trial := &mapping.Fill{Copy: mapping.Copy{Type: mapping.StringType, Data: []string{""}}, Expiry: mapping.Expiry{Kind: mapping.After, Millis: 1}}
		_ = fills.Fill(ctx, []backend.Key{key}, []*mapping.Fill{trial}) // The next one tries again.
	}
}
