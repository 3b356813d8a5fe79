package cache

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/testenv"
)

// Proxies of different versions share these names, so they never change.
func TestGuardNamesAreFixed(t *testing.T) {
	for key, want := range map[string]string{
		"stock:1":   "lockstep:g:{377}:stock:1",
		"{user}:42": "lockstep:g:{8kq}:{user}:42",
		"a{}b}:c":   "lockstep:g:{4sh}:a{}b}:c",
	} {
		assert.Equal(t, want, Guard(key))
		back, ok := Guarded(want)
		assert.True(t, ok)
		assert.Equal(t, key, back)
	}
}

func TestGuardIsInItsKeysSlot(t *testing.T) {
	node := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", port(t)).Client()
	for _, key := range []string{"stock:1", "123456789", "", "{user}:42", "a{}b{c}", "{{x}}", "open{", "}{", "\x00\xff é"} {
		for _, name := range []string{key, Guard(key)} {
			want, err := node.ClusterKeySlot(t.Context(), name).Result()
			require.NoError(t, err)
			assert.EqualValues(t, want, slot(key), "%q", name)
		}
	}
	for want, tag := range tags() {
		require.EqualValues(t, want, slot(tag))
	}
}

func port(t *testing.T) string {
	_, port, err := net.SplitHostPort(testenv.FreeAddr(t))
	require.NoError(t, err)
	return port
}
