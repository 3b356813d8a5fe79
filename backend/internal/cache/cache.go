// Package cache is the Redis side of the fence: values, their guards, and the marker.
// Each step is atomic, as one script or one UNLINK, and a call that gets no reply is never sent again.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"lockstep/internal/health"
	"lockstep/internal/mapping"
	"lockstep/internal/topology"
	"lockstep/internal/topology/redisconn"
)

// Prefix starts every key that belongs to Lockstep itself.
const Prefix = "lockstep:"

// maxEntries bounds the time for which one script holds Redis.
const maxEntries = 1024

// Cache is one Redis primary.
type Cache struct {
	client    *redis.Client
	redis     topology.Deployment
	server    server
	markerKey string
	timeout   time.Duration
	serving   atomic.Bool
	term      atomic.Int64           // for which Sentinel chose this primary
	oneShard  atomic.Pointer[string] // the identity of the server that was found not to be sharded
}

// Entry names a mapped key.
type Entry struct {
	DB   int
	Key  string
	Hash bool
	Only mapping.Type // Sweep and Invalidate keep a value of any other type

	// Stamps is the record that the key's guard must begin with, if its mapping has families.
	Stamps string
	// IsStamp means that Key is itself a stamp.
	IsStamp bool
	// Window and Settle are those of a cache-aside mapping, and otherwise zero.
	Window, Settle time.Duration
}

// Open connects lazily. It calls seen with the identity that each new connection finds, before using it.
func Open(in topology.Deployment, address, namespace string, timeout time.Duration, seen func(identity string), monitor *health.Monitor) *Cache {
	c := &Cache{redis: in, timeout: timeout, markerKey: Prefix + "marker"}
	if namespace != "" {
		c.markerKey = Prefix + namespace + ":marker"
	}
	c.server = soleServer{c}
	if in.Sharded() {
		c.server = clusterNode{c}
	}
	options := in.Options(address)
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error {
		identity, err := c.parseIdentity(conn.Info(ctx, "server", "replication"))
		if err != nil {
			return err
		}
		if seen(identity); c.serving.Load() {
			monitor.Note(health.Announce, conn.ClientSetName(ctx, servingName).Err())
		}
		return nil
	}
	c.client = redisconn.New(options, timeout)
	return c
}

// servingName is how a proxy's own connections show in CLIENT LIST.
const servingName = "lockstep-proxy"

// Announce makes the connections opened from now on count for Served.
func (c *Cache) Announce() { c.serving.Store(true) }

// Served reports whether any proxy is using this Redis.
func (c *Cache) Served(ctx context.Context) (bool, error) {
	clients, err := c.client.ClientList(ctx).Result()
	return strings.Contains(clients, " name="+servingName+" "), err
}

// Close ends the connections.
func (c *Cache) Close() error { return c.client.Close() }

// call collects a script's input. The marker is KEYS[1]; entry i has its key and guard at 2i and 2i+1.
type call struct {
	keys []string
	args []any
}

func (c *Cache) newCall(marker string, args ...any) *call {
	return &call{keys: []string{cmp.Or(marker, c.markerKey)}, args: args}
}

// add puts the entry's database number first among its arguments.
func (c *call) add(entry Entry, args ...any) {
	c.addKey(entry.Key)
	c.args = append(append(c.args, entry.DB), args...)
}

func (c *call) addKey(key string) { c.keys = append(c.keys, key, guardOf(key)) }

func (c *call) addKeys(entries []Entry) {
	c.keys = slices.Grow(c.keys, 2*len(entries))
	for i := range entries {
		c.addKey(entries[i].Key)
	}
}

// runs splits entries where they stop being alike, so that a script gets what they share only once.
func runs[T Entry | Fill](entries []T, alike func(a, b *T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for first, next := 0, 1; first < len(entries); next++ {
			if next < len(entries) && alike(&entries[first], &entries[next]) {
				continue
			}
			if !yield(entries[first:next]) {
				return
			}
			first = next
		}
	}
}

// script gives a script use(db); a SELECT inside a script ends with it.
//
// On a Cluster node the keys come after the arguments, followed by their number. Redis lets a script
// with no "#!" line use undeclared keys of any slot on its node, and fails a call on any other key.
func script(body string) *redis.Script {
	return redis.NewScript(`
local KEYS, onNode = KEYS, #KEYS == 0
if onNode then
	KEYS = {}
	local n = tonumber(ARGV[#ARGV])
	for i = 1, n do KEYS[i] = ARGV[#ARGV - 1 - n + i] end
end
-- try is redis.pcall, except that a missing right does not pass for a missing key.
local function try(...)
  local reply = redis.pcall(...)
  local why = type(reply) == 'table' and reply.err
  if why and (string.find(why, 'The user executing') or string.find(why, 'ACL failure') or string.find(why, 'NOPERM')) then
    error({err = 'NOPERM the proxy\'s Redis user may not run ' .. string.upper((...)) .. ' on its keys'})
  end
  return reply
end
local selected = '0'
local function use(db)
	if db ~= selected then redis.call('select', db) selected = db end
end
` + body)
}

// run follows EVALSHA with EVAL only after NOSCRIPT, which means that nothing ran.
func (c *Cache) run(ctx context.Context, s *redis.Script, in *call) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	c.server.passKeys(in)
	reply, err := s.Run(ctx, c.client, in.keys, in.args...).StringSlice()
	if crossSlot(err) {
		c.oneShard.Store(nil)
	}
	return reply, err
}

// ErrEpoch means that the marker is not the one that the caller trusts.
var ErrEpoch = errors.New("the cache's marker is missing or has changed")

func errShape(reply []string) error {
	return fmt.Errorf("unexpected reply of %d elements from Redis", len(reply))
}

// refusal is an error that Redis gave inside a script.
type refusal string

func (r refusal) Error() string { return string(r) }

// RedisError makes it a redis.Error.
func (refusal) RedisError() {}
