package cache

import (
	"context"
	"slices"
	"strconv"
	"time"
)

// Fill is content to store under its lease.
type Fill struct {
	Entry
	Content
	TTL time.Duration
}

func (f *Fill) kind() string {
	switch {
	case f.State != Present:
		return string(f.State)
	case f.Hash:
		return "hash"
	}
	return "string"
}

// Each run of fills has five arguments: its size, database, lease, kind and the length of each one's data. Their TTLs and data follow.
// The reply has a place and an error for each entry that Redis refused. A hash is never left without its expiry.
var fillScript = script(`
if try('hget', KEYS[1], 'epoch') ~= ARGV[1] then return {} end
local first, at, out = 2, 2, {}

local function store(key, guard, stamps, kind, ttl, n)
	if kind == 'string' then
		try('del', guard)
		return try('set', key, ARGV[at + 1], 'px', ttl)
	elseif kind == 'hash' then
		try('pexpire', key, ttl)
		try('del', guard, key)
		local set = try('hset', key, unpack(ARGV, at + 1, at + n))
		try('pexpire', key, ttl)
		return set
	end
	local set = try('set', guard, stamps .. kind, 'px', ttl)
	try('del', key)
	return set
end

-- Mostly all of a run's leases stand, and two calls use them up. The user need not have the right to MGET.
local function redeemWhole(size, lease)
	local guards = {}
	for j = 1, size do guards[j] = KEYS[first + 2 * j - 1] end
	local tokens = redis.pcall('mget', unpack(guards))
	for j = 1, size do
		if tokens[j] ~= lease then return false end
	end
	return try('del', unpack(guards)) == size
end

while first < #KEYS do
	local size, lease, kind, n = tonumber(ARGV[at]), ARGV[at + 2], ARGV[at + 3], tonumber(ARGV[at + 4])
	local stamps = string.match(lease, '^.*|') or ''
	use(ARGV[at + 1])
	at = at + 5
	local redeemed = size > 1 and kind == 'string' and stamps == '' and not onNode and redeemWhole(size, lease)
	for i = first, first + 2 * size - 1, 2 do
		local why
		if redeemed then
			why = redis.pcall('set', KEYS[i], ARGV[at + 1], 'px', ARGV[at]).err
		elseif try('get', KEYS[i + 1]) == lease then
			local ok, reply = pcall(store, KEYS[i], KEYS[i + 1], stamps, kind, ARGV[at], n)
			why = type(reply) == 'table' and reply.err or not ok and tostring(reply)
			if not why and stamps ~= '' and n > 0 then try('set', KEYS[i + 1], stamps, 'px', ARGV[at]) end
		end
		if why then out[#out + 1], out[#out + 2] = tostring(i / 2 - 1), why end
		at = at + 1 + n
	end
	first = first + 2 * size
end
return out`)

// Fill stores each content whose lease still stands, and drops that lease. It returns Redis's objection to each, if any.
func (c *Cache) Fill(ctx context.Context, epoch Epoch, fills []Fill) ([]error, error) {
	outcomes := make([]error, len(fills))
	for first := 0; first < len(fills); first += maxEntries {
		in := c.newCall(epoch.key, epoch.token)
		for run := range runs(fills[first:min(first+maxEntries, len(fills))], func(a, b *Fill) bool {
			return a.DB == b.DB && a.Lease == b.Lease && a.kind() == b.kind() && len(a.Data) == len(b.Data)
		}) {
			in.args = append(in.args, len(run), run[0].DB, run[0].Lease, run[0].kind(), len(run[0].Data))
			for i := range run {
				in.addKey(run[i].Key)
				in.args = append(in.args, max(run[i].TTL.Milliseconds(), 1))
				for _, item := range run[i].Data {
					in.args = append(in.args, item)
				}
			}
		}
		reply, err := c.run(ctx, fillScript, in)
		if err != nil {
			return outcomes, err
		}
		for pair := range slices.Chunk(reply, 2) {
			at, _ := strconv.Atoi(pair[0])
			outcomes[first+at] = refusal(pair[1])
		}
	}
	return outcomes, nil
}
