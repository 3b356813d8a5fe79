package dropin

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMappingsOfOneRowAgree(t *testing.T) {
	t.Parallel()
	s := start(t, shopSchema, shopMappings+`
  - {key: ":1:stock:{id}", table: products, value: stock, mode: write-through}
  - {key: "stock::{id}", table: products, value: stock, mode: write-through}
  - {key: "app_cache:stock:{id}", table: products, value: stock, mode: write-through, db: 1}
`)
	views := []struct{ db, read, write string }{
		{"0", "GET stock:1", "DECR stock:001"},
		{"0", "HGET product:1 stock", "HINCRBY product:1 stock -1"},
		{"0", "GET :1:stock:1", "INCRBY :1:stock:1 -1"},
		{"0", "GET stock::1", "DECR stock::1"},
		{"1", "GET app_cache:stock:1", "DECR app_cache:stock:1"},
	}
	for i, written := range views {
		t.Run(written.write+" shows through every view", func(t *testing.T) {
			for _, view := range views {
				warm(t, s.dial(t, "SELECT "+view.db), s.direct(t, "SELECT "+view.db), view.read)
			}
			s.dial(t, "SELECT "+written.db).expect(written.write, integer(99-i))
			for _, view := range views {
				s.dial(t, "SELECT "+view.db).expect(view.read, s.stock(t, 1))
			}
		})
	}
	t.Run("a pattern applies only in its database", func(t *testing.T) {
		s.dial(t, "SET app_cache:stock:2 1", "SELECT 1", "SET stock:2 1")
		require.Equal(t, bulk("100"), s.stock(t, 2))
	})
	t.Run("HDEL sets NULL", func(t *testing.T) {
		c := s.dial(t, "GET stock:3")
		c.expect("HDEL product:3 stock", integer(1))
		c.expect("GET stock:3", null)
		c.expect("HGETALL product:3", bulks("name item"))
	})
	t.Run("a mixed write that the database rejects leaves Redis alone", func(t *testing.T) {
		c := s.dial(t)
		c.fails("MSET plain 1 stock:4 5 stock:5 -1", "REJECTED")
		c.expect("MGET plain stock:4", array(null, bulk("100")))
	})
}
