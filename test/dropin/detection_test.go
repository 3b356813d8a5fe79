package dropin

import (
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func TestScriptsOnMappedKeysNeverReachRedis(t *testing.T) {
	t.Parallel()
	s := start(t, shopSchema, shopMappings+patientScripts)
	for name, tc := range map[string]struct {
		served     bool
		db, source string
		args       []string
	}{
		"a declared key":           {true, "0", "return redis.call('set', KEYS[1], 5)", []string{"1", "stock:1"}},
		"a key in ARGV":            {true, "0", "return redis.call('set', ARGV[1], 5)", []string{"0", "stock:1"}},
		"a literal key":            {true, "0", "return redis.call('set', 'stock:1', 5)", []string{"0"}},
		"a key built from an id":   {true, "0", "redis.call('set', 'stock:' .. ARGV[1], 5)", []string{"0", "1"}},
		"a formatted key":          {true, "0", "redis.call('set', string.format('stock:%d', ARGV[1]), 5)", []string{"0", "1"}},
		"a prefix in ARGV":         {true, "0", "redis.call('set', ARGV[1] .. ARGV[2], 5)", []string{"0", "stock:", "1"}},
		"a bare prefix in ARGV":    {true, "0", "redis.call('set', ARGV[1] .. ':' .. ARGV[2], 5)", []string{"0", "stock", "1"}},
		"an unmapped write too":    {false, "0", "redis.call('incr', 'orders') redis.call('set', 'stock:' .. ARGV[1], 5)", []string{"0", "1"}},
		"a key after SELECT":       {false, "1", "redis.call('select', 0) redis.call('set', KEYS[1], 5)", []string{"1", "stock:1"}},
		"a key moved in":           {false, "1", "redis.call('set', KEYS[1], 5) redis.call('move', KEYS[1], 0)", []string{"1", "stock:1"}},
		"a swap of whole database": {false, "1", "redis.call('swapdb', 0, 1)", []string{"0"}},
	} {
		t.Run("a script with "+name, func(t *testing.T) {
			c, reset := s.dial(t, "SELECT "+tc.db), s.dial(t)
			sha := string(resp.Text([]byte(c.Do("SCRIPT", "LOAD", tc.source))))
			library := "#!lua name=sale\nredis.register_function('buy', function(KEYS, ARGV) " + tc.source + " end)"
			require.Equal(t, bulk("sale"), c.Do("FUNCTION", "LOAD", "REPLACE", library))
			for _, call := range [][]string{{"EVAL", tc.source}, {"EVAL_RO", tc.source}, {"EVALSHA", sha}, {"FCALL", "BUY"}, {"FCALL", "buy\x00"}} {
				reset.must("SET stock:1 100")
				reply, stock := c.Do(append(call, tc.args...)...), "100"
				switch {
				case call[0] == "EVAL_RO":
					require.Regexp(t, "^-(UNSUPPORTED|ERR Write commands)", reply)
				case call[0] == "FCALL" || !tc.served:
					requireError(t, "UNSUPPORTED", reply, call[0])
				default:
					require.False(t, isError(reply), reply)
					stock = "5"
				}
				require.Contains(t, []string{null, bulk(stock)}, s.direct(t).run("GET stock:1"))
				require.Equal(t, bulk(stock), s.stock(t, 1), call[0])
				s.direct(t).expect("GET orders", null)
			}
		})
	}
	t.Run("a script loaded around the proxy counts as not loaded", func(t *testing.T) {
		sha := string(resp.Text([]byte(s.direct(t).run("SCRIPT LOAD redis.call('set','stock:1',6)"))))
		c := s.dial(t, "SET stock:1 100")
		c.fails("EVALSHA "+sha+" 0", "NOSCRIPT")
		c.expect("SCRIPT EXISTS "+sha, array(integer(0)))
		c.expect("GET stock:1", bulk("100"))
	})
}
