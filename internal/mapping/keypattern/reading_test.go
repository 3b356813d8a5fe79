package keypattern

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTypesDecideWhereAnIDEnds(t *testing.T) {
	for _, c := range []struct {
		pattern string
		types   []Type
		key     string
		ids     string // "" for no match
	}{
		{"t{tenant}_user_{id}", []Type{Int32, Text}, "t12_user_a_user_3", "12|a_user_3"},
		{"t{tenant}_user_{id}", []Type{Text, Int32}, "t12_user_a_user_3", "12_user_a|3"},
		{"{a}-{b}.x", []Type{Int32, Int32}, "-1--2.x", "-1|-2"},
		{"users/{id}/posts/{slug}", []Type{Int64, Text}, "users/x/posts", ""},
		{"hits:{ip...}", []Type{Text}, "hits:2001:db8::1", "2001:db8::1"},
		{"hits:{ip...}", []Type{Text}, "hits:", ""},
		{"orders/{id}/{...}", []Type{Int64, Text}, "orders/7/page:2/", "7|page:2/"},
		{"orders:{id}:{...}", []Type{Int64, Text}, "orders:7:", "7|"},
	} {
		p := mustParse(t, c.pattern)
		require.NoError(t, p.Check(c.types), c.pattern)
		ids, _ := p.MatchAs(nil, []byte(c.key), c.types)
		require.Equal(t, c.ids, string(bytes.Join(ids, []byte("|"))), c.key)
	}
}

func TestOverlapIsJudgedByType(t *testing.T) {
	a, b := mustParse(t, "users/{id}"), mustParse(t, "users/{id}/email")
	require.False(t, OverlapAs(a, []Type{Int64}, b, []Type{Int64}))
	require.False(t, OverlapAs(a, []Type{UUID}, b, []Type{UUID}))
	require.True(t, OverlapAs(a, []Type{Text}, b, []Type{Int64}))
	require.True(t, Overlap(mustParse(t, "o:{id}:{...}"), mustParse(t, "o:1:top:ten")))
	require.False(t, Overlap(mustParse(t, "top"), mustParse(t, "top:{id}")))
}

// Whatever Check accepts, no two lists of ids spell one key, and each is read back.
func TestAnAcceptedPatternHasOneReading(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	ids := map[Type][]string{Int32: {"1", "-1", "11", "+1"}, Text: {"1", "a", "-", "_1", "a-1", "1_"}, UUID: {"00000000-0000-0000-0000-000000000001"}}
	accepted := 0
	for range 3000 {
		source, types := "k", []Type{}
		for i := range 2 + random.IntN(2) {
			source += pick("_", "-", "1", ":", "a", "/x") + fmt.Sprintf("{p%d}", i)
			types = append(types, []Type{Int32, Text, UUID}[random.IntN(3)])
		}
		p := mustParse(t, pick(source, source+"1", source+"_", strings.TrimSuffix(source, "}")+"...}"))
		if p.Check(types) != nil {
			continue
		}
		accepted++
		for range 10 {
			var want []string
			for _, idType := range types {
				want = append(want, pick(ids[idType]...))
			}
			got, _ := p.MatchAs(nil, []byte(p.Format(want)), types)
			require.Equal(t, strings.Join(want, "|"), string(bytes.Join(got, []byte("|"))), "%s %v", p, types)
		}
	}
	require.InDelta(t, 1500, accepted, 1200)
}

func FuzzMatchAs(f *testing.F) {
	f.Add("t{a}_user_{b}/{...}", uint(7), "t1_user_2/x:y")
	f.Add("{a}.{b}-x", uint(3), "a.b.7-x")
	f.Fuzz(func(t *testing.T, source string, choice uint, key string) {
		p, err := Parse(source)
		if err != nil {
			return
		}
		types := p.AllOf(Text)
		for i := range types {
			types[i], choice = Type(choice%5+1), choice/5
		}
		if p.Check(types) != nil {
			return
		}
		if ids, ok := p.MatchAs(nil, []byte(key), types); ok {
			texts := make([]string, len(ids))
			for i, id := range ids {
				texts[i] = string(id)
			}
			require.Equal(t, key, p.Format(texts))
		}
	})
}

func TestTheQuickTestAcceptsOnlyCanonicalKeys(t *testing.T) {
	accepted := 0
	for _, pattern := range []string{"k:{id}", "k1{id}", "k:{id...}", "k:{id}0", "k:{id}:x", "k:{...}"} {
		p := mustParse(t, pattern)
		for _, id := range []string{"", "0", "7", "07", "-7", "+7", "7a", "7:7", "70", "9999", "32768", "999999999", "2147483648", "999999999999999999", "9223372036854775808"} {
			for kind := Int16; kind <= Bool; kind++ {
				for _, key := range []string{p.Format([]string{id}), "k:" + id, "j:" + id} {
					digits := p.PlainDigits([]byte(key), []Type{kind})
					if digits == 0 {
						continue
					}
					accepted++
					ids, ok := p.MatchAs(nil, []byte(key), []Type{kind})
					require.True(t, ok, "%s %s", pattern, key)
					canonical, ok := kind.Canonical(ids[0])
					require.True(t, ok, "%s as %s", key, kind)
					require.Equal(t, ids[0], canonical)
					require.Len(t, canonical, digits)
				}
			}
		}
	}
	require.Greater(t, accepted, 50)
}
