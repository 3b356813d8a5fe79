package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Only on x86-64 is Redis's long double the one that the table follows.
func TestFloatsAddAsInRedis(t *testing.T) {
	g, w, redis := newGenerator(7), newWorld(t), startServer(t, false)
	check := func(value, step string) {
		w.put("s:1", value)
		args := toArgs("INCRBYFLOAT", "s:1", step)
		require.Equal(t, string(redis.do(toArgs("SET", "s:1", value), args)), w.do(args), "%q + %q", value, step)
	}
	edges := []string{
		"0", "-0", "0.1", "-1e-18", "5e-18", "0x1p-18", "0x3p-18", "18446744073709551617", "18446744073709551619",
		"1.18973149535723176502e4932", "1.18973149535723176509e4932", "-1e4932", "0x1p16383", "0x1p16384",
		"3.6e-4951", "1.9e-4951", "1.8e-4951", "0x1p-16446", "0x1.00000000000000000001p-16446",
		"0x0.ffffffffffffffffffffp-16446", "0e99999999999999999999", "1e99999999999999999999", "1e-99999999999999999999",
		"INF", "-infinity", "infini", "nan", "1 ", "1\x00", "1\n", "0x", "0x.8", "--1",
		"1." + strings.Repeat("0", maxFloatText-2), "1." + strings.Repeat("0", maxFloatText-1),
		"0x." + strings.Repeat("0", 5000) + "1p36000",
	}
	for _, edge := range edges {
		check("0", edge)
		check(edge, edge)
		check(edge, "-1e4932")
	}
	number := func() string {
		return fmt.Sprintf("%d.%de%d", g.Int64()>>g.IntN(64)-g.Int64N(100), g.Uint64()>>g.IntN(64), g.IntN(50)-30)
	}
	for range 2000 {
		check(number(), number())
		check("1", g.text(5, "0", "1", "9", "0x", "f", ".", "e", "E", "p", "-", "+", "inf", "_"))
	}
}
