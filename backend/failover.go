package backend

import (
	"context"
	"errors"
)

var errFailover = errors.New("the Redis primary has changed")

// Failover leaves a Redis primary that has been replaced, but may still be running and serving other
// proxies. redirect must make new connections go to its successor, and they must all be Tracked.
//
// The former primary is deposed first, so by this proxy's first write on the new one, no other can
// serve a hit from the former or have a write accepted there. It reports whether that succeeded.
// The term is the successor's: a positive number that each failover raises.
func (b *Backend) Failover(ctx context.Context, term int64, redirect func()) (deposed bool) {
	deposed = b.Trust().at("").primary.Depose(ctx, term) == nil
	redirect()
	b.sockets.cutAll()
	// This proxy's own last writes may have reached only the former primary, after the new one was swept.
	b.Resweep()
	return deposed
}

// Elected gives the term for which the primary in use was chosen; after a Failover, only once that
// has returned. It overrules a proxy that deposed this primary on older news.
func (b *Backend) Elected(term int64) { b.Trust().at("").primary.Elected(term) }

// Resweep distrusts the cache until a sweep that begins after the call has ended.
func (b *Backend) Resweep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.Trust().standings {
		s.primary.resweeps.Add(1)
		b.changed(s.primary, errFailover)
	}
}
