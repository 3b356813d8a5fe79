//go:build mysql

package mysql

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

func TestARestoredServerIsNotServedFromTheCache(t *testing.T) {
	r, server := private(t, products)
	r.InstallTriggers()
	restore := server.Backup()
	p := r.Start()
	p.Expect("OK", "SET", "stock:1", 5)
	p.Warm("stock:1", "5")
	identity := func() string {
		var doc struct{ Database string }
		require.NoError(t, json.Unmarshal([]byte(r.Direct("HGET", "lockstep:marker", "doc")), &doc))
		return doc.Database
	}
	before := identity()
	r.Exec("DO SLEEP(1)") // The server tells its start in whole seconds.
	restore()
	becomes(p, "stock:1", "100")
	// The copy's newer files look like a migration, but a restored disk would keep their times.
	rig.Eventually(t, "the marker names another database", func() bool { return identity() != before })
}

func TestAPromotedReplicaIsNotServedFromTheCache(t *testing.T) {
	r, primary := private(t, products, "--log-bin=binlog", "--binlog-format=ROW")
	r.InstallTriggers()
	replica := primary.StartReplica(t)
	onReplica := r.With(rig.Settings{DatabaseURL: r.Server.URLVia(replica.Addr)})
	r.Exec("UPDATE products SET stock = 50 WHERE id = 1")
	copied := replica.Open(t, r.Server.Name)
	rig.Eventually(t, "the replica has caught up", func() bool {
		var n int
		return copied.DB.Get(&n, "SELECT stock FROM products WHERE id = 1") == nil && n == 50
	})
	says(r, 0, "*replication is asynchronous*", "check")
	says(onReplica, 1, "*standby*", "check")
	replica.Exec("SET GLOBAL read_only = 0")
	says(onReplica, 1, "*applies another server's changes*", "check")
	replica.Exec("SET GLOBAL read_only = 1; STOP REPLICA")

	p := r.Relayed().Start()
	p.Expect("OK", "SET", "stock:1", 5)
	p.Warm("stock:1", "5")
	primary.Crash()
	p.ToDatabase.Retarget(replica.Addr)
	replica.Promote()
	becomes(p, "stock:1", "50")
	copied.DB.MustExec("UPDATE products SET stock = 51 WHERE id = 1")
	p.Retry("OK", "LOCKSTEP", "SYNC")
	p.Expect("51", "GET", "stock:1")
}

func TestADemotedPrimaryIsNotServed(t *testing.T) {
	r, server := private(t, products)
	p := serve(r)
	p.Warm("stock:1", "100")
	server.Exec("SET GLOBAL read_only = 1")
	rig.Eventually(t, "reads are refused", func() bool { return strings.HasPrefix(p.Do("GET", "stock:1"), "-UNAVAILABLE") })
	r.Exec("UPDATE products SET stock = 3") // as replication would
	server.Exec("SET GLOBAL read_only = 0")
	p.Retry("OK", "LOCKSTEP", "SYNC")
	p.Warm("stock:1", "3")
}
