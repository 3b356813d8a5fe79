//go:build topology

package topology

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/internal/topology/cluster"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestClusterIsLinearizableWhileSlotsMoveAndAPrimaryDies(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "--cluster-node-timeout", "4000", "--cluster-replica-validity-factor", "0")
	proxies, addrs := startProxies(s.Rig, 3)
	l := startLoad(t, addrs...)
	l.progress()
	reshard := func(keys []string) {
		for _, key := range keys {
			m := s.migrate(key, s.neighbour(key))
			time.Sleep(30 * time.Millisecond) // for the load to meet each state
			m.Move(key)
			time.Sleep(30 * time.Millisecond)
			m.Finish()
		}
	}
	reshard(l.keys[:rows/2])
	l.progress()

	// The replica falls behind, and takes over with old values.
	replica := s.Replicas[0].Client()
	rig.Expect(t, replica, "OK", "CONFIG", "SET", "masterauth", "wrong")
	rig.Expect(t, replica, "1", "CLIENT", "KILL", "TYPE", "master")
	l.progress()
	s.Primaries[0].Kill()
	s.Primaries[0] = s.Replicas[0]
	rig.Eventually(t, "the replica takes over", func() bool { return strings.HasPrefix(rig.Do(t, replica, "ROLE"), "[master") })
	for _, p := range proxies {
		rig.Await(t, p.Client(), "0", "EXISTS", cluster.Tag(0))
		p.WaitReady()
	}
	l.progress()
	reshard(l.keys[rows/2:])
	l.progress()
	l.check(rig.Connect(t, &redis.Options{Addr: addrs[0]}), s.cache, s.Database)
	report, _ := proxies[0].Run(0, "audit")
	require.Contains(t, report, "Differences: 0")
}

// One server takes such a batch in one UNLINK, which a node would refuse across slots.
func TestALargeBatchInvalidatesItsKeysInAllTheirSlots(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	s.Exec("INSERT INTO products (id, stock) SELECT id, 1 FROM generate_series(1001, 1120) id")
	c := s.Start().Client()
	set := []any{"MSET"}
	for id := 1001; id <= 1120; id++ {
		warm(t, c, s.cache, rig.StockKey(id), "1")
		set = append(set, rig.StockKey(id), 2)
	}
	rig.Expect(t, c, "OK", set...)
	for id := 1001; id <= 1120; id++ {
		rig.Expect(t, c, "2", "GET", rig.StockKey(id))
	}
}

func TestWriteFindsAKeyAndItsGuardWhileTheirSlotMoves(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	for _, moves := range []bool{false, true} {
		warm(t, p.Client(), s.cache, "stock:1", s.Stock(1))
		guard := "lockstep:g:{" + cluster.Tag(cluster.Slot("stock:1")) + "}:stock:1"
		require.NoError(t, s.cache.Set(t.Context(), guard, "lease:late", time.Hour).Err())
		m := s.migrate("stock:1", s.neighbour("stock:1"))
		m.Move(map[bool]string{true: "stock:1", false: guard}[moves])
		require.NoError(t, p.Client().Decr(t.Context(), "stock:1").Err())
		require.Equal(t, "0", rig.Do(t, s.cache, "EXISTS", "stock:1"))
		require.Equal(t, "0", rig.Do(t, s.cache, "EXISTS", guard))
		p.Expect(s.Stock(1), "GET", "stock:1")
		m.Finish()
	}
}

func TestTrustSurvivesResharding(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	source, target := s.Primaries[0], s.Primaries[1]
	kept := []string{rig.StockKey(s.keyOn(source)), rig.StockKey(s.keyOn(target))}
	for _, key := range kept {
		warm(t, p.Client(), s.cache, key, "100")
	}
	// Every copy of the source's marker leaves with its slot.
	for _, key := range source.Client().Keys(t.Context(), "lockstep:marker*").Val() {
		s.migrate(key, target).Finish()
		rig.Eventually(t, "the marker has its copies again", func() bool {
			return len(source.Client().Keys(t.Context(), "lockstep:marker*").Val()) == 4
		})
	}
	newcomer := s.AddPrimary()
	moving := rig.StockKey(s.keyOn(s.Primaries[2]))
	s.migrate(moving, newcomer).Finish()
	rig.Eventually(t, "the new primary serves hits", func() bool { return s.hits(p, moving) })
	for _, key := range kept {
		require.Equal(t, "100", rig.Do(t, s.cache, "GET", key), "it was swept")
		rig.Eventually(t, key+" is served from the cache", func() bool { return s.hits(p, key) })
	}
}

func TestValueLeftByAFailedMigrationIsNotServed(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	warm(t, p.Client(), s.cache, "stock:1", "100")
	source, target, slot := s.owner("stock:1"), s.neighbour("stock:1"), cluster.Slot("stock:1")
	s.Migrate(slot, source, target).Move("stock:1")
	for _, node := range []*testenv.Redis{source, target} {
		rig.Expect(t, node.Client(), "OK", "CLUSTER", "SETSLOT", slot, "STABLE")
	}
	p.Expect("OK", "SET", "stock:1", 5)
	s.migrate("stock:1", target).Finish()
	rig.Eventually(t, "the row is cached", func() bool {
		p.Expect("5", "GET", "stock:1")
		return rig.Do(t, s.cache, "GET", "stock:1") == "5"
	})
}

func TestLossOfOnePrimaryLeavesTheOthersServed(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0, "--cluster-require-full-coverage", "no")
	p := s.Start()
	lost, kept := rig.StockKey(s.keyOn(s.Primaries[0])), rig.StockKey(s.keyOn(s.Primaries[2]))
	s.Primaries[0].Kill()
	rig.Eventually(t, "the proxy notices", func() bool { return !p.Ready() })
	p.Expect("100", "GET", lost)
	require.Regexp(t, "^-UNAVAILABLE ", p.Do("DECR", lost))
	p.Expect("99", "DECR", kept)
	require.True(t, s.hits(p, kept))
	require.Regexp(t, "^-UNAVAILABLE ", p.Do("SET", "{"+lost+"}x", 1))
	rig.Expect(t, rig.Connect(t, &redis.Options{Addr: p.Addr}), "OK", "SET", "{"+kept+"}x", 1)
	c := testenv.Dial(t, p.Addr)
	require.Equal(t, "+OK\r\n", c.Do("MULTI"), "it does not need the primary of slot 0")
	c.Do("DECR", kept)
	c.Do("INCR", "{"+kept+"}x")
	require.Equal(t, "*2\r\n:98\r\n:2\r\n", c.Do("EXEC"))

	s.Primaries[0].Restart()
	p.WaitReady()
	rig.Await(t, p.Client(), "99", "DECR", lost)
}

func TestOutsideWritesAndTheAuditCoverEveryNode(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	p.InstallTriggers()
	everyRow := func(want string) {
		for id := 1; id <= rows; id++ {
			p.Expect(want, "GET", rig.StockKey(id))
			if want != rig.Nil {
				warm(t, p.Client(), s.cache, rig.StockKey(id), want)
			}
		}
	}
	outside := func(statement string) {
		_, err := s.DB.Exec(statement)
		require.NoError(t, err)
		rig.Await(t, p.Client(), "OK", "LOCKSTEP", "SYNC")
	}
	everyRow("100")
	outside(`UPDATE products SET stock = 8`)
	everyRow("8")

	for _, node := range s.Primaries {
		rig.Expect(t, node.Client(), "OK", "SET", rig.StockKey(s.keyOn(node)), "planted")
	}
	report, _ := p.Run(0, "audit", "--repair")
	require.Contains(t, report, "Differences: 3")
	everyRow("8")
	outside(`TRUNCATE products`)
	everyRow(rig.Nil)
}

func TestValuesOnOneNodeThatDifferKeepEveryNodeUnclaimed(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	last := s.Primaries[2]
	rig.Expect(t, last.Client(), "OK", "SET", rig.StockKey(s.keyOn(last)), 5)
	p := s.Launch()
	require.Equal(t, 1, p.Wait())
	require.Contains(t, p.Log(), "audit --import")
	for _, node := range s.Primaries {
		rig.Expect(t, node.Client(), "[]", "KEYS", "lockstep:*")
	}
	p.Run(0, "audit", "--import")
	p.Restart()
	p.Expect("5", "GET", rig.StockKey(s.keyOn(last)))
	require.Error(t, p.Command("audit", "--import").Run())
}

func TestOlderProxyOnAClusterStepsBackOnEveryNode(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	older := s.Start()
	newer := s.Map(priceMapping, rig.StockMapping).Start()
	for _, node := range s.Primaries {
		require.Regexp(t, "^-UNAVAILABLE ", older.Do("DECR", rig.StockKey(s.keyOn(node))))
		newer.Expect("99", "DECR", rig.StockKey(s.keyOn(node)))
	}
}

func TestWrongTopologyIsExplained(t *testing.T) {
	t.Parallel()
	s, plain := startCluster(t, 0), testenv.StartRedis(t)
	onCache(t, s.Primaries[0].URL(), s.Server).Launch().AwaitLog("set cache.topology to cluster")
	onCache(t, plain.URL()+"?addr="+plain.Addr, s.Server).Launch().AwaitLog("remove topology: cluster")
}

func TestPromotedClusterReplicaIsSwept(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	p := s.Start()
	key, primary, replica := rig.StockKey(s.keyOn(s.Primaries[0])), s.Primaries[0].Client(), s.Replicas[0].Client()
	warm(t, p.Client(), s.cache, key, "100")
	rig.Await(t, replica, "["+key+"]", "KEYS", key)
	rig.Expect(t, replica, "OK", "CONFIG", "SET", "masterauth", "wrong")
	rig.Expect(t, replica, "1", "CLIENT", "KILL", "TYPE", "master")
	p.Expect("OK", "SET", key, 5)

	rig.Expect(t, replica, "OK", "CLUSTER", "FAILOVER", "TAKEOVER")
	rig.Eventually(t, "the primary is demoted", func() bool { return strings.HasPrefix(rig.Do(t, primary, "ROLE"), "[slave") })
	rig.Eventually(t, "the row is cached", func() bool {
		p.Expect("5", "GET", key)
		return rig.Do(t, replica, "GET", key) == "5"
	})
}

// A slot's source forgets the move when it restarts or is replaced, so writes no longer reach the keys
// that have left it. redis-cli --cluster fix then carries those back, into a slot that is trusted.
func TestValueCarriedBackFromAnAbandonedMigrationIsNotServed(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	warm(t, p.Client(), s.cache, "stock:1", "100")
	// The repair gives the slot to the node with most of its keys.
	p.Expect("OK", "MSET", "{stock:1}own", "kept", "{stock:1}a", 1, "{stock:1}b", 1, "{stock:1}c", 1)
	source, target, slot := s.owner("stock:1"), s.neighbour("stock:1"), cluster.Slot("stock:1")
	m := s.Migrate(slot, source, target)
	m.Move("{stock:1}own")
	m.Move("stock:1")
	rig.Expect(t, source.Client(), "OK", "CLUSTER", "SETSLOT", slot, "STABLE")
	p.Expect("OK", "SET", "stock:1", 5)
	rig.Eventually(t, "the slot is trusted", func() bool { return s.hits(p, "stock:1") })
	rig.Await(t, target.Client(), "[{stock:1}own]", "CLUSTER", "GETKEYSINSLOT", slot, 10)

	out, err := exec.CommandContext(t.Context(), "redis-cli", "--cluster", "fix", source.Addr).CombinedOutput()
	require.NoError(t, err, "%s", out)
	p.Expect("5", "GET", "stock:1")
	p.Expect("kept", "GET", "{stock:1}own")
}

func TestSweepThatLacksARightDoesNotPassForDone(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	node := s.owner("stock:1").Client()
	rig.Expect(t, node, "OK", "ACL", "SETUSER", "proxy", "-pexpiretime")
	rig.Expect(t, node, "OK", "SET", "stock:1", "stale")
	for _, marker := range node.Keys(t.Context(), "lockstep:marker*").Val() {
		rig.Expect(t, node, "1", "DEL", marker)
	}
	rig.Eventually(t, "the proxy notices", func() bool { return strings.Contains(p.Log(), "sweeping: ") })
	p.Expect("100", "GET", "stock:1")
	rig.Expect(t, node, "OK", "ACL", "SETUSER", "proxy", "+pexpiretime")
	warm(t, p.Client(), s.cache, "stock:1", "100")
}

func TestGainingASlotTooLargeToListSweepsTheWholePrimary(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	p := s.Start()
	target := s.neighbour("stock:1")
	witness := rig.StockKey(s.keyOn(target))
	warm(t, p.Client(), s.cache, witness, "100")
	m := s.migrate("stock:1", target)
	pipe := target.Client().Pipeline()
	for i := range 10000 {
		pipe.Do(t.Context(), "ASKING")
		pipe.Set(t.Context(), "{stock:1}"+strconv.Itoa(i), i, 0)
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	m.Finish()
	rig.Await(t, target.Client(), "0", "EXISTS", witness)
	warm(t, p.Client(), target.Client(), "stock:1", "100")
	p.Expect("9999", "GET", "{stock:1}9999")
}

// Its last deletes may have reached only the former primary, after another proxy had filled the new one.
func TestProxyThatSwitchesLateSweepsTheNewPrimaryAgain(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1)
	early, late := s.Start(), s.Start()
	key, primary, replica := rig.StockKey(s.keyOn(s.Primaries[0])), s.Primaries[0].Client(), s.Replicas[0].Client()
	late.Freeze()
	rig.Expect(t, replica, "OK", "CLUSTER", "FAILOVER", "TAKEOVER")
	// The first replica to attach changes the primary's identity, which can cause a sweep by itself.
	rig.Eventually(t, "the former primary follows", func() bool {
		return strings.Contains(rig.Do(t, primary, "INFO", "replication"), "master_link_status:up")
	})
	warm(t, early.Client(), replica, key, "100")
	rig.Expect(t, replica, "OK", "SET", key, "stale")
	late.Thaw()
	rig.Await(t, early.Client(), "100", "GET", key)
}

func TestReloadOnAClusterSweepsEveryNode(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 0)
	proxies, _ := startProxies(s.Rig, 2)
	for id := 1; id <= rows; id++ {
		warm(t, proxies[0].Client(), s.cache, rig.StockKey(id), "100")
	}
	changed := strings.Replace(s.Map(priceMapping, rig.StockMapping).YAML(), "value: stock", "value: price", 1)
	require.Contains(t, proxies[0].Reload(changed), "reloaded")
	for id := 1; id <= rows; id++ {
		proxies[0].Expect("7", "GET", rig.StockKey(id))
	}
	proxies[0].WaitReady()
	for _, node := range s.Primaries {
		require.Regexp(t, "^-UNAVAILABLE ", proxies[1].Do("DECR", rig.StockKey(s.keyOn(node))))
	}
	require.Contains(t, proxies[1].Reload(changed), "reloaded")
	proxies[1].WaitReady()
	for id := 1; id <= rows; id++ {
		warm(t, proxies[0].Client(), s.cache, rig.StockKey(id), "7")
		proxies[1].Expect("8", "INCR", "price:"+strconv.Itoa(id))
		proxies[0].Expect("8", "GET", rig.StockKey(id))
	}
}
