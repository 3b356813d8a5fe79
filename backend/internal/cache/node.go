package cache

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// slotPage is the most keys of one slot that are listed, since that cannot be done in pages.
const slotPage = 10000

// clusterNode is a primary whose keys can leave it, and so has several copies of the marker.
type clusterNode struct{ *Cache }

func (clusterNode) label(marker, replaced *Marker, keys []string) {
	marker.Copies, marker.Revision = keys, max(replaced.Revision+1, time.Now().UnixMilli())
}

func (clusterNode) passKeys(in *call) {
	for _, key := range in.keys {
		in.args = append(in.args, key)
	}
	in.keys, in.args = nil, append(in.args, len(in.keys))
}

// observe takes the latest copy of the node's own marker, or else another's: that of its former
// primary, or one that came with a slot.
func (c clusterNode) observe(ctx context.Context) (View, error) {
	pipe := c.client.Pipeline()
	share, info := c.redis.AskShare(ctx, pipe), pipe.Info(ctx, "server", "replication", "keyspace")
	if _, err := pipe.Exec(ctx); err != nil {
		return View{}, err
	}
	view, err := c.identify(info)
	if err == nil {
		view.Share, view.Importing, err = share()
	}
	if err != nil {
		return view, err
	}
	keys := c.markerKeys(view)
	copies := make([]*redis.MapStringStringCmd, len(keys))
	for i, key := range keys {
		copies[i] = pipe.HGetAll(ctx, key)
	}
	failed := func(err error) bool { return err != nil && !redirected(err) && !redis.HasErrorPrefix(err, "WRONGTYPE") }
	if _, err := pipe.Exec(ctx); failed(err) { // Only Exec reports a refused login.
		return View{}, err
	}
	for i, fields := range copies {
		if failed(fields.Err()) {
			return View{}, fields.Err()
		}
		if found := decodeMarker(keys[i], fields.Val()); found != nil && found.preferredTo(view.Marker, view.Identity) {
			view.Marker = found
		}
	}
	return view, nil
}

func (m *Marker) preferredTo(other *Marker, identity string) bool {
	if other == nil || (m.Redis == identity) != (other.Redis == identity) {
		return other == nil || m.Redis == identity
	}
	return m.Revision > other.Revision
}

func redirected(err error) bool {
	return redis.HasErrorPrefix(err, "MOVED ") || redis.HasErrorPrefix(err, "ASK ")
}

// InSlot returns the keys of a slot, and whether those are all.
func (c *Cache) InSlot(ctx context.Context, slot int) (keys []string, all bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	keys, err = c.client.ClusterGetKeysInSlot(ctx, slot, slotPage).Result()
	return keys, len(keys) < slotPage, err
}

// DropImported deletes the guards and keys of entries whose slot this node is importing. It passes over
// those of a slot that has been given up meanwhile.
func (c *Cache) DropImported(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for chunk := range slices.Chunk(entries, maxEntries) {
		pipe := c.client.Pipeline()
		for _, entry := range chunk {
			for _, name := range []string{guardOf(entry.Key), entry.Key} {
				pipe.Do(ctx, "asking")
				pipe.Unlink(ctx, name)
			}
		}
		if _, err := pipe.Exec(ctx); err != nil && !redirected(err) {
			return err
		}
	}
	return nil
}

// deleteMoved deletes entries that have left this node, or may be leaving. A guard and its key can then be
// on different nodes, so all the guards go first, and only then the keys.
func (c *Cache) deleteMoved(ctx context.Context, entries []Entry) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	c.redis.Hurry()
	for _, name := range []func(string) string{guardOf, func(key string) string { return key }} {
		for chunk := range slices.Chunk(entries, maxEntries) {
			pipe := c.redis.Client().Pipeline()
			for _, entry := range chunk {
				pipe.Unlink(ctx, name(entry.Key))
			}
			if _, err := pipe.Exec(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
