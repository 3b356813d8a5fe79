//go:build clients

package clients

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// python is Debian's own where there is one: the packaged redis-py belongs to
// it, and it need not be first on PATH.
func python() string {
	if _, err := exec.LookPath("apt-get"); err == nil {
		return "/usr/bin/python3"
	}
	return "python3"
}

func TestLibrariesInOtherLanguages(t *testing.T) {
	for _, library := range []struct{ name, interpreter, script string }{
		{"node-redis", "node", "node_redis.mjs"},
		{"ioredis", "node", "ioredis.mjs"},
		{"redis-py", python(), "redis_py.py"},
		{"phpredis", "php", "phpredis.php"},
		{"redis-rb", "ruby", "redis_rb.rb"},
	} {
		t.Run(library.name, func(t *testing.T) {
			eachLogin(t, func(t *testing.T, s *shop) {
				printed := output(t, library.interpreter, s.scriptArgs(library.script)...)
				var seen struct {
					Version string
					tour
				}
				require.NoError(t, json.Unmarshal([]byte(printed), &seen), printed)
				t.Log(library.name, seen.Version)
				s.checkTour(t, seen.tour)
			})
		})
	}
}

// redis-py's pipeline() is MULTI/EXEC unless it is told otherwise.
func TestRedisPyDefaultPipelineIsServedOnMappedKeys(t *testing.T) {
	eachLogin(t, func(t *testing.T, s *shop) {
		printed := output(t, python(), s.scriptArgs("redis_py_transaction.py")...)
		var seen struct{ Unmapped, Mapped string }
		require.NoError(t, json.Unmarshal([]byte(printed), &seen), printed)
		assert.Equal(t, "[1, 2]", seen.Unmapped)
		assert.Equal(t, "[9, 3]", seen.Mapped)
		assert.Equal(t, 9, s.products(t)[0].Stock)
		assert.Equal(t, "3", s.cache.Get(t.Context(), "visits").Val())
	})
}
