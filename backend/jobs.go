package backend

import (
	"context"

	"lockstep/backend/internal/aside"
	"lockstep/internal/failure"
)

// Refresh answers the reads from Redis or else the database, and fills Redis where that is safe.
func (b *Backend) Refresh(ctx context.Context, reads []*Read) { b.fence.Refresh(ctx, reads) }

// Query answers the reads from the database alone, and fills nothing.
func (b *Backend) Query(ctx context.Context, reads []*Read) { b.fence.Query(ctx, reads) }

// Update runs the writes in one transaction, which must end by the context's deadline. Unless it
// may block, a write that would hold up the others is set aside with ErrBlocked.
func (b *Backend) Update(ctx context.Context, writes []*Write, mayBlock bool) {
	b.fence.Update(ctx, writes, mayBlock)
}

// Evict removes every cached key of the keys' rows, and cancels their fills in flight.
func (b *Backend) Evict(ctx context.Context, keys []Key) error {
	_, err := b.cache.Evict(ctx, keys)
	return err
}

// Sync returns once every outside write and migration that was committed before the call has been applied.
func (b *Backend) Sync(ctx context.Context) error {
	if err := b.schema.Check(ctx); err != nil {
		return failure.While("applying outside writes", err)
	}
	return b.feed.Sync(ctx)
}

// Aside serves the keys of cache-aside mappings, which make no jobs.
func (b *Backend) Aside() *aside.Service { return b.aside }
