package cache

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"time"
)

// State is what Redis holds for a key. NoRow and NullRow are also the marks in a guard.
type State string

// The states.
const (
	Absent    State = ""
	Present   State = "value"
	NoRow     State = "no-row"
	NullRow   State = "null"
	Outdated  State = "outdated"   // from Peek only: a value whose stamps no longer stand
	WrongType State = "wrong-type" // only a write around the proxy leads here
)

// leaseTTL only has to outlast a refresh: a lost lease costs a fill.
const leaseTTL = 30 * time.Second

// Content is a key's state, with a string's value or a hash's fields and values in turn.
type Content struct {
	State  State
	Data   []string
	Lease  string // the token to fill with; empty if none was granted
	Expiry string // from Peek only; with the TTL's jitter, it tells one fill from the next
}

// Cached reports whether the content answers a read.
func (c Content) Cached() bool { return c.State == Present || c.State == NoRow || c.State == NullRow }

// Each run of entries has four arguments: its size, database, command and stamps.
// The reply has, for each entry: state, lease, the length of the data, the data. A run that is leased whole has only "leased".
// With no token the script only looks, and gives the expiry in the lease's place.
// If Redis refused a lease, as at maxmemory, its error comes last.
var lookScript = script(`
local epoch, token, ttl = ARGV[1], ARGV[2], ARGV[3]
if token ~= '' and try('hget', KEYS[1], 'epoch') ~= epoch then return {} end
local out, n, refused = {}, 0, nil

local function look(key, guardKey, command, stamps)
	local state, lease = '', ''
	local data = try(command, key)
	if type(data) == 'string' then data = {data} elseif not data then data = {} end
	local guard = (stamps ~= '' or #data == 0) and try('get', guardKey)
	if stamps ~= '' and type(guard) == 'string' and string.sub(guard, 1, #stamps) == stamps then
		guard = guard ~= stamps and string.sub(guard, #stamps + 1)
	elseif stamps ~= '' then
		if #data > 0 and token == '' then state = 'outdated' elseif #data > 0 then try('unlink', key) end
		if data.err and token == '' and string.find(tostring(guard), 'aside ') then state, data = 'outdated', {} end
		guard, data = false, data.err and data or {}
	end
	if #data > 0 then
		state = 'value'
	elseif not (onNode and data.err and not string.find(data.err, 'WRONGTYPE')) then
		if data.err then state = 'wrong-type' end
		if guard == 'no-row' or guard == 'null' then
			if not data.err then state = guard end
		elseif token ~= '' then
			if type(guard) == 'string' then
				lease = stamps .. guard
			else
				local set = try('set', guardKey, stamps .. token, 'px', ttl)
				if set.err then refused = set.err else lease = stamps .. token end
			end
		end
	end
	if token == '' then
		local expiry = try('pexpiretime', state == 'value' and key or guardKey)
		if type(expiry) == 'number' then lease = string.format('%.0f', expiry) end
	end
	out[n + 1], out[n + 2], out[n + 3] = state, lease, tostring(#data)
	n = n + 3
	for j = 1, #data do out[n + j] = data[j] end
	n = n + #data
end

-- Keys that have just missed mostly have neither values nor guards, which one call shows. The user need not have the right to it.
local function leaseWhole(first, last)
	if redis.pcall('exists', unpack(KEYS, first, last)) ~= 0 then return false end
	for i = first + 1, last, 2 do
		if redis.pcall('set', KEYS[i], token, 'px', ttl).err then return false end
	end
	return true
end

local first, at = 2, 4
while first < #KEYS do
	local size, command, stamps = tonumber(ARGV[at]), ARGV[at + 2], ARGV[at + 3]
	local last = first + 2 * size - 1
	use(ARGV[at + 1])
	if size > 1 and token ~= '' and stamps == '' and not onNode and leaseWhole(first, last) then
		out[n + 1], n = 'leased', n + 1
	else
		for i = first, last, 2 do look(KEYS[i], KEYS[i + 1], command, stamps) end
	end
	first, at = last + 1, at + 4
end
out[n + 1] = refused
return out`)

// Lease returns what is cached for each entry, or else a lease on it: a fresh one, or the one that is there.
// Where Redis has no room for a lease, the contents come with that error.
func (c *Cache) Lease(ctx context.Context, epoch Epoch, entries []Entry) ([]Content, error) {
	return c.look(ctx, epoch, "lease:"+rand.Text(), entries)
}

// Peek returns what is cached for each entry, and changes nothing.
func (c *Cache) Peek(ctx context.Context, entries []Entry) ([]Content, error) {
	contents, err := c.look(ctx, Epoch{}, "", entries)
	for i := range contents {
		contents[i].Expiry, contents[i].Lease = contents[i].Lease, ""
	}
	return contents, err
}

// Atomic reports whether so many entries are looked up at one moment.
func Atomic(entries int) bool { return entries <= maxEntries }

func (c *Cache) look(ctx context.Context, epoch Epoch, token string, entries []Entry) ([]Content, error) {
	var refused error
	contents := make([]Content, 0, len(entries))
	for chunk := range slices.Chunk(entries, maxEntries) {
		in := c.newCall(epoch.key, epoch.token, token, leaseTTL.Milliseconds())
		alike := runs(chunk, func(a, b *Entry) bool { return a.DB == b.DB && a.Hash == b.Hash && a.Stamps == b.Stamps })
		for run := range alike {
			command := "get"
			if run[0].Hash {
				command = "hgetall"
			}
			in.args = append(in.args, len(run), run[0].DB, command, run[0].Stamps)
			in.addKeys(run)
		}
		reply, err := c.run(ctx, lookScript, in)
		if err != nil {
			return nil, err
		}
		if len(reply) == 0 {
			return nil, ErrEpoch
		}
		for run := range alike {
			if contents, reply, err = appendContents(contents, reply, len(run), token); err != nil {
				return nil, err
			}
		}
		if len(reply) > 0 {
			refused = refusal(reply[0])
		}
	}
	return contents, refused
}

// appendContents takes one run from the start of lookScript's reply.
func appendContents(contents []Content, reply []string, size int, token string) (_ []Content, rest []string, err error) {
	if len(reply) > 0 && reply[0] == "leased" {
		for range size {
			contents = append(contents, Content{Lease: token})
		}
		return contents, reply[1:], nil
	}
	for range size {
		if len(reply) < 3 {
			return nil, nil, errShape(reply)
		}
		n, err := strconv.Atoi(reply[2])
		if err != nil || n > len(reply)-3 {
			return nil, nil, errShape(reply)
		}
		contents = append(contents, Content{State: State(reply[0]), Lease: reply[1], Data: reply[3 : 3+n]})
		reply = reply[3+n:]
	}
	return contents, reply, nil
}
