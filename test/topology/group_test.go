//go:build topology

package topology

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

const (
	sentinelPassword = "watch"
	redisPassword    = "secret"
	// rights are those that the documentation asks for.
	rights = "~* +info +command +acl|list +acl|dryrun +function|list +eval +evalsha +select +scan +get +set +del +unlink " +
		"+pexpire +hget +hgetall +hset +pexpiretime +client|setname +script|load +client|kill"
)

// group is a primary, its replica, three Sentinels and a database. Proxies log in to Redis as "near" or "far".
type group struct {
	t                *testing.T
	primary, replica *testenv.Redis
	sentinels        []string
	db               rig.Database
}

func hostAndPort(addr string) string { return strings.Replace(addr, ":", " ", 1) }

func startGroup(t *testing.T, settings ...string) *group {
	users := strings.Fields(fmt.Sprintf("--user near on >%[1]s %[2]s --user far on >%[1]s %[2]s", redisPassword, rights))
	g := &group{t: t, primary: testenv.StartRedis(t, users...), db: rig.Postgres(t, testenv.NewDatabase(t, schema))}
	g.replica = testenv.StartRedis(t, append(users, strings.Fields("--replicaof "+hostAndPort(g.primary.Addr))...)...)
	rig.Eventually(t, "the replica is in step", func() bool {
		return strings.Contains(rig.Do(t, g.replica.Client(), "INFO", "replication"), "master_link_status:up")
	})
	lines := append([]string{"requirepass " + sentinelPassword, "sentinel monitor shop " + hostAndPort(g.primary.Addr) + " 2"}, settings...)
	for range 3 {
		g.sentinels = append(g.sentinels, testenv.StartSentinel(t, lines...))
	}
	for _, addr := range g.sentinels {
		sentinel := redis.NewSentinelClient(&redis.Options{Addr: addr, Password: sentinelPassword})
		rig.Eventually(t, "the Sentinels know each other and the replica", func() bool {
			replicas := sentinel.Replicas(t.Context(), "shop").Val()
			return len(sentinel.Sentinels(t.Context(), "shop").Val()) == 2 && len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
		})
		require.NoError(t, sentinel.Close())
	}
	return g
}

// as returns a rig whose proxies ask the given Sentinels, and log in as user.
func (g *group) as(user string, sentinels ...string) *rig.Rig {
	url := fmt.Sprintf("redis://:%s@%s?master_name=shop&username=%s&password=%s", sentinelPassword, sentinels[0], user, redisPassword)
	for _, addr := range sentinels[1:] {
		url += "&addr=" + addr
	}
	return onCache(g.t, url, g.db.Server)
}

// startDeaf starts a proxy that hears no Sentinel until hear is called.
func (g *group) startDeaf() (p *rig.Proxy, hear func()) {
	relay := testenv.StartRelay(g.t, g.sentinels[0])
	p = g.as("far", relay.Addr).Start()
	relay.Refuse(true)
	relay.Cut()
	return p, func() { relay.Refuse(false) }
}

// failOver promotes the replica, with the primary alive.
func (g *group) failOver() {
	rig.Await(g.t, rig.Connect(g.t, &redis.Options{Addr: g.sentinels[0], Password: sentinelPassword}), "OK", "SENTINEL", "FAILOVER", "shop")
	g.awaitRole(g.replica, "master")
}

func (g *group) awaitRole(server *testenv.Redis, role string) {
	g.t.Helper()
	rig.Eventually(g.t, server.Addr+" is a "+role, func() bool { return strings.HasPrefix(rig.Do(g.t, server.Client(), "ROLE"), "["+role) })
}

// register makes a Sentinel of its own name the server, in the given epoch, and never fail over.
func register(t *testing.T, server *testenv.Redis, epoch int) string {
	return testenv.StartSentinel(t, "sentinel monitor shop "+hostAndPort(server.Addr)+" 9", fmt.Sprint("sentinel config-epoch shop ", epoch),
		// Being unable to greet the others, it keeps its opinion.
		"sentinel rename-command shop PUBLISH ECHO", "sentinel rename-command shop SUBSCRIBE ECHO")
}
