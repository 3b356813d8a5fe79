package cache

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"lockstep/internal/keypattern"
	"lockstep/internal/redisconn"
)

const markerKey = Prefix + "marker"

// Format is the version of the marker, the guards and the lock ids.
const Format = 1

// ErrReplica means that the server is not a primary.
var ErrReplica = errors.New("the server is a replica; point cache.url at the primary")

// Marker says under which conditions the cached values were filled.
type Marker struct {
	Epoch      string  `json:"-"` // new whenever a sweep begins or ends
	Format     int     `json:"format"`
	Generation int64   `json:"generation"` // orders sets of mappings, and databases: the higher one wins
	Redis      string  `json:"redis"`
	Database   string  `json:"database"`
	Mappings   []Claim `json:"mappings"`
	Sweep      []Claim `json:"sweep,omitempty"`   // still to be removed; until then nothing is trusted
	Deposed    int64   `json:"deposed,omitempty"` // the term from which the primary that Redis names is replaced
}

// Claim is a mapping as other proxies need to know it.
type Claim struct {
	DB          int               `json:"db"`
	Pattern     string            `json:"pattern"`
	IDs         []keypattern.Type `json:"ids"`
	Table       string            `json:"table"`
	Depends     []string          `json:"depends,omitempty"` // other tables whose changes invalidate it
	Fingerprint string            `json:"fingerprint"`
}

// decodeMarker reads what it can. A damaged marker matches nothing, and so is replaced.
func decodeMarker(epoch, doc string) *Marker {
	marker := &Marker{Epoch: epoch}
	_ = json.Unmarshal([]byte(doc), marker)
	return marker
}

// Observe returns the server's identity and its marker, which is nil if there is none.
func (c *Cache) Observe(ctx context.Context) (string, *Marker, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	term := c.term.Load() // Read later, it could be the term of this server's successor.
	pipe := c.client.Pipeline()
	fields := pipe.HGetAll(ctx, markerKey)
	info := pipe.Info(ctx, "server", "replication")
	if _, err := pipe.Exec(ctx); err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return "", nil, err
	}
	identity, err := parseIdentity(info)
	if err == nil && identity == "" {
		err = ErrReplica
	}
	if epoch := fields.Val()["epoch"]; epoch != "" {
		marker := decodeMarker(epoch, fields.Val()["doc"])
		if err == nil && marker.Deposed > term && marker.Redis == identity {
			err = ErrDeposed
		}
		return identity, marker, err
	}
	return identity, nil, err
}

// Redial opens a connection only to see the server's identity, as every new one does. Those in the
// pool show where the address led when they were opened.
func (c *Cache) Redial(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	client := redisconn.New(*c.client.Options(), c.timeout)
	defer client.Close()
	return client.Info(ctx, "server").Err()
}

// parseIdentity gives "" for a replica. A restart changes run_id, and a demotion master_replid.
func parseIdentity(info *redis.StringCmd) (string, error) {
	fields := map[string]string{}
	for line := range strings.Lines(info.Val()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	switch {
	case info.Err() != nil:
		return "", info.Err()
	case fields["run_id"] == "":
		return "", errors.New("INFO gives no run_id, so a restart would go unnoticed")
	case fields["redis_mode"] == "cluster" || fields["server_mode"] == "cluster":
		return "", errors.New("the server is a Cluster node, and only a standalone Redis is supported")
	case fields["role"] != "master":
		return "", nil
	}
	return fields["run_id"] + "/" + fields["master_replid"], nil
}

// Deleting first also lets the script write at maxmemory.
var swapScript = script(`
local epoch = redis.pcall('hget', KEYS[1], 'epoch')
if (type(epoch) == 'string' and epoch or '') == ARGV[1] then
	redis.call('del', KEYS[1])
	redis.call('hset', KEYS[1], 'epoch', ARGV[2], 'doc', ARGV[3])
	return {'swapped'}
end
return {}`)

// Swap writes the marker if the epoch in Redis is still old, which is "" for no marker.
// Only Observe tells what stands afterwards.
func (c *Cache) Swap(ctx context.Context, old string, marker *Marker) (swapped bool, err error) {
	doc, _ := json.Marshal(marker) // It always encodes.
	reply, err := c.run(ctx, swapScript, newCall(old, marker.Epoch, doc))
	return len(reply) > 0, err
}
