package dropin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func TestTransactionsAndScriptsOnMappedKeysAreRefused(t *testing.T) {
	t.Parallel()
	s := startShop(t)
	untouched := func(t *testing.T) {
		t.Helper()
		require.Equal(t, bulk("100"), s.stock(t, 1))
		s.dial(t).expect("MGET stock:1 orders", array(bulk("100"), null))
	}
	for _, command := range choices("DECR stock:1|GET stock:1|HSET product:1 stock 5|MGET other stock:1|LPUSH stock:1 x|EVAL return 1 stock:1") {
		t.Run("the whole MULTI with "+command, func(t *testing.T) {
			c := s.dial(t)
			c.send("MULTI", "INCR orders", command, "INCR orders", "EXEC", "PING")
			c.reads(ok, queued)
			requireError(t, "UNSUPPORTED", c.Read(), command)
			c.reads(queued)
			requireError(t, "EXECABORT", c.Read(), "EXEC")
			c.reads(pong)
			untouched(t)
		})
	}
	t.Run("a key is mapped by the database that its transaction has reached", func(t *testing.T) {
		c := s.dial(t, "SELECT 1", "MULTI", "SET stock:1 5", "SELECT 0")
		c.fails("SET stock:1 5", "UNSUPPORTED")
		c.must("DISCARD", "SELECT 0", "MULTI", "SELECT 99")
		c.fails("SET stock:1 5", "UNSUPPORTED")
		untouched(t)
	})
	t.Run("WATCH", func(t *testing.T) {
		require.Contains(t, s.dial(t).fails("WATCH other stock:1", "UNSUPPORTED WATCH"), "stock:{id}")
	})
	for name, tc := range map[string]struct {
		db, source string
		args       []string
	}{
		"a declared key":           {"0", "return redis.call('set', KEYS[1], 5)", []string{"1", "stock:1"}},
		"a key in ARGV":            {"0", "return redis.call('set', ARGV[1], 5)", []string{"0", "stock:1"}},
		"a literal key":            {"0", "return redis.call('set', 'stock:1', 5)", []string{"0"}},
		"a key built from an id":   {"0", "redis.call('incr', 'orders') redis.call('set', 'stock:' .. ARGV[1], 5)", []string{"0", "1"}},
		"a formatted key":          {"0", "redis.call('set', string.format('stock:%d', ARGV[1]), 5)", []string{"0", "1"}},
		"a prefix in ARGV":         {"0", "redis.call('set', ARGV[1] .. ARGV[2], 5)", []string{"0", "stock:", "1"}},
		"a bare prefix in ARGV":    {"0", "redis.call('set', ARGV[1] .. ':' .. ARGV[2], 5)", []string{"0", "stock", "1"}},
		"a key after SELECT":       {"1", "redis.call('select', 0) redis.call('set', KEYS[1], 5)", []string{"1", "stock:1"}},
		"a key moved in":           {"1", "redis.call('set', KEYS[1], 5) redis.call('move', KEYS[1], 0)", []string{"1", "stock:1"}},
		"a swap of whole database": {"1", "redis.call('swapdb', 0, 1)", []string{"0"}},
	} {
		t.Run("a script with "+name, func(t *testing.T) {
			c := s.dial(t, "DEL stock:1", "SELECT "+tc.db)
			sha := string(resp.Text([]byte(c.Do("SCRIPT", "LOAD", tc.source))))
			library := "#!lua name=sale\nredis.register_function('buy', function(KEYS, ARGV) " + tc.source + " end)"
			require.Equal(t, bulk("sale"), c.Do("FUNCTION", "LOAD", "REPLACE", library))
			for _, call := range [][]string{{"EVAL", tc.source}, {"EVAL_RO", tc.source}, {"EVALSHA", sha}, {"FCALL", "BUY"}, {"FCALL", "buy\x00"}} {
				requireError(t, "UNSUPPORTED", c.Do(append(call, tc.args...)...), call[0])
			}
			untouched(t)
		})
	}
	t.Run("a script loaded around the proxy counts as not loaded", func(t *testing.T) {
		sha := string(resp.Text([]byte(s.direct(t).run("SCRIPT LOAD redis.call('set','stock:1',6)"))))
		s.dial(t).fails("EVALSHA "+sha+" 0", "NOSCRIPT")
		s.dial(t).expect("SCRIPT EXISTS "+sha, array(integer(0)))
		untouched(t)
	})
}
