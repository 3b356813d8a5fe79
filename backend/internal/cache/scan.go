package cache

import (
	"context"
	"slices"
)

var scanScript = script(`
use(ARGV[1])
local page = redis.call('scan', ARGV[2], 'count', 1000)
local keys = page[2]
keys[#keys + 1] = page[1]
return keys`)

// Scan passes on every key of a database, a page at a time. A key may come more than once.
func (c *Cache) Scan(ctx context.Context, db int, visit func(keys []string) error) error {
	for cursor := "0"; ; {
		page, err := c.run(ctx, scanScript, newCall(db, cursor))
		if err != nil {
			return err
		}
		if len(page) == 0 {
			return errShape(page)
		}
		cursor = page[len(page)-1]
		if err := visit(page[:len(page)-1]); err != nil || cursor == "0" {
			return err
		}
	}
}

var sweepScript = script(`
if redis.pcall('hget', KEYS[1], 'epoch') ~= ARGV[1] then return {} end
for i = 2, #KEYS, 2 do
	use(ARGV[i / 2 + 1])
	redis.call('unlink', KEYS[i + 1], KEYS[i])
end
return {'swept'}`)

// Sweep deletes each entry's guard and key. It stops with ErrEpoch once the marker has another epoch.
func (c *Cache) Sweep(ctx context.Context, epoch string, entries []Entry) error {
	for chunk := range slices.Chunk(entries, maxEntries) {
		in := newCall(epoch)
		for _, entry := range chunk {
			in.add(entry)
		}
		reply, err := c.run(ctx, sweepScript, in)
		if err != nil {
			return err
		}
		if len(reply) == 0 {
			return ErrEpoch
		}
	}
	return nil
}
