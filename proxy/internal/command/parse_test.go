package command

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func TestIntegersParseAsInRedis(t *testing.T) {
	g, redis := newGenerator(5), startServer(t, false)
	for range 2000 {
		text := g.text(3, "-", "+", "0", "1", "7", "8", "922337203685477580", " ", "_", "\x00")
		reply := redis.do(words("DEL n"), toArgs("INCRBY", "n", text))
		n, ok := parseInt(text)
		require.Equal(t, !resp.IsError(reply), ok, "%q", text)
		require.True(t, !ok || n == int64(resp.Int(reply)), "%q", text)
	}
}

func TestGlobsMatchAsInRedis(t *testing.T) {
	g, redis := newGenerator(6), startServer(t, false)
	matches := 0
	for range 10000 {
		pattern := g.text(6, "a", "b", "c", "*", "*", "?", "[", "[", "]", "^", "-", `\`)
		name := g.text(3, "a", "b", "c", "]", "-", "^", `\`, "*") + g.text(1, "[") + string("ab]-"[g.IntN(4)])
		reply := redis.do(words("DEL h"), toArgs("HSET", "h", name, ""), toArgs("HSCAN", "h", "0", "MATCH", pattern))
		want := len(resp.Elements(resp.Elements(reply)[1])) > 0
		require.Equal(t, want, matchGlob([]byte(pattern), name), "%q against %q", pattern, name)
		if want {
			matches++
		}
	}
	assert.Greater(t, matches, 500)
}

func TestGlobsDoNotBacktrackExponentially(t *testing.T) {
	assert.False(t, matchGlob([]byte(strings.Repeat("*a", 30)+"b"), strings.Repeat("a", 63)))
}

func FuzzGlob(f *testing.F) {
	f.Add("a*?b", "axxb")
	f.Add(`[^a-\]*[`, "b")
	plain := regexp.MustCompile(`^[a-z*?]{0,100}$`)
	f.Fuzz(func(t *testing.T, pattern, name string) {
		got := matchGlob([]byte(pattern), name)
		if plain.MatchString(pattern) && plain.MatchString(name) {
			same := regexp.MustCompile("^" + strings.NewReplacer("*", ".*", "?", ".").Replace(pattern) + "$")
			require.Equal(t, same.MatchString(name), got)
		}
	})
}

func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"-12", "1.5e3", "0x1.8p-2", "inf", "1e99999999999999999999", "0e99999999999999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		x, isFloat := parseFloat(text)
		if n, ok := parseInt(text); ok {
			require.Equal(t, text, strconv.FormatInt(n, 10))
			require.True(t, isFloat)
			require.Equal(t, text, formatFloat(x))
		}
		if isFloat && !x.IsInf() {
			_, ok := parseFloat(formatFloat(x))
			require.True(t, ok)
		}
	})
}
