package core_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// Another goroutine sends the hits with one thread than with several, and the machine must not choose which is tested.
func TestHitsMissesAndWritesKeepTheirOrderOnAnyNumberOfThreads(t *testing.T) {
	t.Parallel()
	for _, threads := range []string{"1", "2"} {
		s := rig.OnSQLite(t, products)
		conns := crowd(t, 4, testenv.StartProxy(t, s.Map(stock).YAML(), "GOMAXPROCS="+threads).Addr)
		own := func(client int) string { return "stock:" + strconv.Itoa(client+1) }
		for round := range 50 {
			value := func(client int) string { return strconv.Itoa(10*round + client) }
			for i, conn := range conns {
				conn.Send("SET", own(i), value(i))
			}
			for _, conn := range conns {
				conn.Reads(rig.OK)
			}
			for range 3 { // The first GET misses, and each pipeline may arrive while the one before is at Redis.
				for i, conn := range conns {
					conn.Send("GET", own(i))
					conn.Pipe("GET stock:5", "GET "+own(i))
				}
			}
			for i, conn := range conns {
				for range 3 {
					conn.Reads(rig.Bulk(value(i)), rig.Bulk("100"), rig.Bulk(value(i)))
				}
				conn.Expect("GET "+own(i), rig.Bulk(value(i)))
			}
		}
		require.Positive(t, conns[0].Statistic("lockstep", "hits"))
	}
}
