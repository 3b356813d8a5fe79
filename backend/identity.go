package backend

import (
	"context"
	"errors"
	"strings"

	"lockstep/backend/internal/cache"
)

// sawRedis takes the identity that any connection to the primary has found.
func (b *Backend) sawRedis(p *primary, identity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p.identity != identity {
		p.identity = identity
		b.changed(p, errors.New("the Redis server was restarted, replaced or demoted"))
	}
	if b.cluster == nil { // A demoted Cluster node redirects by itself.
		process, _, _ := strings.Cut(identity, "/")
		b.sockets.reached(process)
	}
}

func (b *Backend) sawDatabase(identity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setDatabase(identity)
}

// polledDatabase drops the answer if a newer connection has found another database since it was asked for.
func (b *Backend) polledDatabase(before, identity string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.databaseID == before {
		b.setDatabase(identity)
	}
}

func (b *Backend) setDatabase(identity string) {
	if b.databaseID != identity {
		b.databaseID = identity
		for _, s := range b.Trust().standings {
			b.changed(s.primary, errors.New("the database was restarted, replaced or demoted"))
		}
	}
}

// changed ends the trust in a primary, and voids any look at it that is under way.
func (b *Backend) changed(p *primary, why error) {
	p.changes++
	b.distrust(p, why)
}

func (b *Backend) seenDatabase() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.databaseID
}

// Verify checks the identity of Redis now, or of the Cluster node at an address. Call it after opening a
// connection, and before using that for mapped keys: if the trust then stands, it leads to the trusted server.
func (b *Backend) Verify(ctx context.Context, node string) {
	s := b.Trust().at(node)
	if s == nil { // If it becomes a primary, it is checked then.
		return
	}
	p := s.primary
	// An old connection goes first: if the former server still answers, the caller's may lead there too.
	view, err := p.Observe(ctx)
	if err == nil || errors.Is(err, cache.ErrReplica) {
		b.sawRedis(p, view.Identity)
		err = p.Redial(ctx)
	}
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.changed(p, err)
	}
}
