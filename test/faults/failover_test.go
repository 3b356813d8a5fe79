package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func moveDatabase(n *rig.Proxy, addr string) {
	n.ToDatabase.Retarget(addr)
	n.ToDatabase.Cut()
}

func awaitSwept(n *rig.Proxy) {
	n.T.Helper()
	const key = "stock:1"
	rig.Eventually(n.T, key+" is swept", func() bool { return n.Direct("EXISTS", key) == "0" })
}

func TestPromotedStandbyThatLostWritesIsSwept(t *testing.T) {
	t.Parallel()
	w, primary := newPrivateRig(t)
	standby := primary.StartStandby(t)
	n := w.Relayed().Start()

	moveDatabase(n, standby.Addr)
	rig.Eventually(t, "the standby is noticed", func() bool { return !n.Ready() })
	expectRefusal(n, "GET", "stock:2")
	expectRefusal(n, "SET", "stock:2", 1)

	moveDatabase(n, primary.Addr)
	standby.Promote()
	n.Retry("OK", "SET", "stock:1", 5)
	warm(n, "stock:1", "5")
	moveDatabase(n, standby.Addr)
	awaitSwept(n)
	warm(n, "stock:1", "100")
}

func TestUnrelatedDatabaseBehindTheAddressIsSwept(t *testing.T) {
	t.Parallel()
	w := newRig(t)
	unrelated := testenv.StartUnrelatedPostgres(t)
	other := unrelated.NewDatabase(t, schema+`UPDATE products SET stock = 42`)
	admin := unrelated.NewDatabase(t, "")
	require.NoError(t, other.DB.Close())
	rig.Eventually(t, "the database has the same name", func() bool {
		_, err := admin.DB.Exec(`ALTER DATABASE ` + other.Name + ` RENAME TO ` + w.Server.Name)
		return err == nil
	})
	first, second := w.Relayed().Start(), w.Relayed().Start()
	warm(first, "stock:1", "100")

	moveDatabase(first, unrelated.Addr)
	awaitSwept(first)
	warm(first, "stock:1", "42")

	// The proxy that is left behind neither writes nor takes the cache back.
	expectRefusal(second, "SET", "stock:1", 1)
	rig.Eventually(t, "the second proxy steps back", func() bool { return !second.Ready() })
	moveDatabase(second, unrelated.Addr)
	second.WaitReady()
	second.Retry("41", "DECR", "stock:1")
	first.Expect("41", "GET", "stock:1")
}

// newPooledRig stands in for a pooler, behind which the server changes while connections stay
// open: the table "server" decides what PostgreSQL says about itself.
func newPooledRig(t *testing.T) *rig.Rig {
	w := newRig(t)
	w.Exec(`CREATE TABLE server AS SELECT 1::bigint AS id, false AS standby;
CREATE FUNCTION public.pg_control_system(OUT system_identifier bigint, OUT unused int) LANGUAGE sql AS 'SELECT id, 0 FROM server';
CREATE FUNCTION public.pg_is_in_recovery() RETURNS boolean LANGUAGE sql AS 'SELECT standby FROM server';
ALTER DATABASE ` + w.Server.Name + ` SET search_path = public, pg_catalog`)
	return w
}

const failOver = `UPDATE server SET id = id + 1; UPDATE products SET stock = 42`

func TestFailoverBehindAPoolerIsSwept(t *testing.T) {
	t.Parallel()
	n := newPooledRig(t).Relayed().Start()
	warm(n, "stock:1", "100")
	n.Exec(failOver)
	awaitSwept(n)
	warm(n, "stock:1", "42")
}

func TestStandbyBehindAPoolerEndsTheTrust(t *testing.T) {
	t.Parallel()
	n := newPooledRig(t).Relayed().Start()
	n.Exec(`UPDATE server SET standby = true`)
	rig.Eventually(t, "the standby is noticed", func() bool { return !n.Ready() })
	n.Do("GET", "stock:1")
	require.Equal(t, "0", n.Direct("EXISTS", "stock:1"), "a standby's probe sees no locks")
}

func TestFailedMarkerWriteAfterAFailoverIsTriedAgain(t *testing.T) {
	t.Parallel()
	n := newPooledRig(t).Relayed().Start()
	warm(n, "stock:1", "100")
	claim := n.ToRedis.HoldRequest(claimText)
	n.Exec(failOver)
	n.ToDatabase.Cut()
	claim.Wait(t)
	claim.Drop()
	warm(n, "stock:1", "42")
	n.Retry("41", "DECR", "stock:1")
}
