package cache

import "context"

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
