package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"lockstep/internal/mapping"
)

// longRun is the fewest plain entries that go in one UNLINK, which does not tell those in use.
const longRun = 16

// Each run of entries has three arguments: its size, database and how it is invalidated.
// The reply is the marker's epoch and doc, or two empty strings if the epoch is as expected or
// there is none; then the places of the entries that are not wholly on this node, and after a "+" of those that were in use.
// The script has no "#!lua" line, with which Redis would refuse it at maxmemory.
var invalidateScript = script(asideGuard + otherType + `
local out = {'', ''}
local epoch = try('hget', KEYS[1], 'epoch')
if type(epoch) == 'string' and epoch ~= ARGV[1] then out = {epoch, redis.call('hget', KEYS[1], 'doc') or ''} end
if onNode and type(epoch) ~= 'string' then out[2] = 'unseen' end

local function drop(i, how)
	local kind, window, settle = string.match(how, '(%a+) (%d+) (%d+)')
	local guard = kind == 'aside' and load(KEYS[i + 1])
	if how ~= '' and otherType(KEYS[i], string.match(how, '/(%a+)$')) and type(try('unlink', KEYS[i + 1])) ~= 'table' then
		-- Only its guard goes.
	else
		local removed = (onNode and try or redis.call)('unlink', KEYS[i + 1], KEYS[i])
		if type(removed) == 'table' then
			out[#out + 1], kind = tostring(i / 2 - 1), nil
		elseif removed > 0 then
			out[#out + 1] = '+' .. (i / 2 - 1)
		end
	end
	if kind == 'aside' then
		invalidate(guard, tonumber(window), tonumber(settle))
		save(guard, KEYS[i + 1], 0)
	elseif kind then
		redis.call('set', KEYS[i], kind .. '@' .. whole(now()), 'px', window)
	end
end

local first, at = 2, 2
while first < #KEYS do
	local size, how = tonumber(ARGV[at]), ARGV[at + 2]
	local last = first + 2 * size - 1
	use(ARGV[at + 1])
	if size >= ` + strconv.Itoa(longRun) + ` and how == '' and not onNode then
		redis.call('unlink', unpack(KEYS, first, last))
	else
		for i = first, last, 2 do drop(i, how) end
	end
	first, at = last + 1, at + 3
end
return out`)

// afterInvalidation says what a cache-aside mapping keeps for its window: a guard that knows of the change, or a new stamp.
func (e Entry) afterInvalidation() string {
	if e.Window == 0 {
		return ""
	}
	kind := "aside"
	if e.IsStamp {
		kind = newStampToken()
	}
	return fmt.Sprintf("%s %d %d", kind, e.Window.Milliseconds(), e.Settle.Milliseconds())
}

// invalidatedAlike keeps stamps apart, as each gets a token of its own.
func invalidatedAlike(a, b *Entry) bool {
	return a.DB == b.DB && a.Only == b.Only && a.Window == b.Window && a.Settle == b.Settle && !a.IsStamp && !b.IsStamp
}

// Invalidation is what Invalidate found.
type Invalidation struct {
	Other *Marker // the marker, if that has another epoch
	InUse []Entry // those that had a value or a guard, unless they are in a long run
}

// Invalidate deletes each entry's guard, and its key unless that cannot be a copy.
func (c *Cache) Invalidate(ctx context.Context, epoch Epoch, entries []Entry) (found Invalidation, err error) {
	if done, err := c.unlinkRun(ctx, epoch, entries); done || err != nil {
		return Invalidation{}, err
	}
	var moved []Entry
	unseen := false
	for chunk := range slices.Chunk(entries, maxEntries) {
		in := c.newCall(epoch.key, epoch.token)
		for run := range runs(chunk, invalidatedAlike) {
			how := run[0].afterInvalidation()
			if run[0].Only != mapping.AnyType {
				how += "/" + string(run[0].Only)
			}
			in.args = append(in.args, len(run), run[0].DB, how)
			in.addKeys(run)
		}
		reply, err := c.run(ctx, invalidateScript, in)
		if err == nil && len(reply) < 2 {
			err = errShape(reply)
		}
		if err != nil {
			return Invalidation{}, err
		}
		found.Other = cmp.Or(decodeMarker(epoch.key, map[string]string{"epoch": reply[0], "doc": reply[1]}), found.Other)
		unseen = unseen || reply[1] == "unseen"
		for _, place := range reply[2:] {
			if at, _ := strconv.Atoi(place); place[0] == '+' {
				found.InUse = append(found.InUse, chunk[at])
			} else {
				moved = append(moved, chunk[at])
			}
		}
	}
	if len(moved) > 0 {
		if err := c.deleteMoved(ctx, moved); err != nil {
			return Invalidation{}, err
		}
	}
	if unseen { // That copy of the marker may have left with its slot.
		var view View
		view, err = c.Observe(ctx)
		found.Other = view.Marker
	}
	return found, err
}

// unlinkRun spares Redis the script if the entries are one long run, and the marker then has the expected epoch.
// The two commands need not be atomic: the caller saw that epoch before, and an epoch never comes back.
func (c *Cache) unlinkRun(ctx context.Context, epoch Epoch, entries []Entry) (done bool, err error) {
	needsScript := func(e Entry) bool { return e.DB != 0 || e.Only != mapping.AnyType || e.Window != 0 }
	if epoch.token == "" || len(entries) < longRun || len(entries) > maxEntries || c.redis.Sharded() || slices.ContainsFunc(entries, needsScript) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	in := c.newCall(epoch.key)
	in.addKeys(entries)
	pipe := c.client.Pipeline()
	pipe.Unlink(ctx, in.keys[1:]...)
	marked := pipe.HGet(ctx, in.keys[0], "epoch")
	// Only Exec reports a refused login. The script meets any refusal again, and knows what it means.
	if _, err = pipe.Exec(ctx); errors.As(err, new(redis.Error)) {
		return false, nil
	}
	return err == nil && marked.Val() == epoch.token, err
}
