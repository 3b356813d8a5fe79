package sentinel

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pollInterval  = 100 * time.Millisecond
	stragglers    = 20 * time.Millisecond
	demotionCheck = time.Second
)

// Cache is what a failover happens to. *backend.Backend is one.
type Cache interface {
	// Failover calls redirect, and reports whether the former primary can no longer mislead any proxy.
	Failover(ctx context.Context, redirect func()) (deposed bool)
	// Resweep distrusts the cache until it has been swept.
	Resweep()
}

// Follow moves the cache to each new primary, until the context ends.
func (g *Group) Follow(ctx context.Context, cache Cache, log *slog.Logger) {
	var background sync.WaitGroup
	defer background.Wait()
	events := make(chan struct{}, 1)
	for _, sentinel := range g.sentinels {
		background.Go(func() { listen(ctx, sentinel, events) })
	}
	rivals := &rivals{addresses: map[string]bool{}}
	background.Go(func() { rivals.watch(ctx, g, cache) })

	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-events:
		}
		// With no Sentinel in reach the primary stays, as it does for any client.
		current := g.view()
		views, _ := g.poll(ctx)
		if len(views) == 0 || current.address == "" {
			continue
		}
		next := choose(current, views, len(g.sentinels))
		redirect := func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.current = next
		}
		if next.address == current.address {
			redirect()
			continue
		}
		deposed := cache.Failover(ctx, redirect)
		rivals.note(current.address, next.address, deposed)
		log.Warn("following a Sentinel failover", "from", current.address, "to", next.address, "former_primary_fenced", deposed)
	}
}

// listen only hurries the next poll, so a lost event costs no more than the interval.
func listen(ctx context.Context, sentinel *redis.Client, events chan<- struct{}) {
	subscription := sentinel.Subscribe(ctx, "+promoted-slave", "+switch-master")
	defer subscription.Close()
	for messages := subscription.Channel(); ; {
		select {
		case <-ctx.Done():
			return
		case <-messages:
			select {
			case events <- struct{}{}:
			default:
			}
		}
	}
}

// rivals are former primaries that were out of reach at their failover. A proxy cut off with one
// may go on deleting keys only there, so the cache is swept again once it has been demoted.
type rivals struct {
	mu        sync.Mutex
	addresses map[string]bool
}

func (r *rivals) note(former, primary string, deposed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.addresses, primary); !deposed {
		r.addresses[former] = true
	}
}

func (r *rivals) watch(ctx context.Context, g *Group, cache Cache) {
	ticker := time.NewTicker(demotionCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		r.mu.Lock()
		addresses := maps.Clone(r.addresses)
		r.mu.Unlock()
		for address := range addresses {
			if g.demoted(ctx, address) {
				r.mu.Lock()
				delete(r.addresses, address)
				r.mu.Unlock()
				cache.Resweep()
			}
		}
	}
}
