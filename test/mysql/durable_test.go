//go:build mysql && linux

package mysql

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// stallCommit sends a write, and stalls the disk just before its COMMIT.
func stallCommit(p *rig.Proxy, disk testenv.Disk, write string) *rig.Conn {
	gate, c := beforeCommit(p), p.Dial(p.T)
	c.Pipe(write)
	gate.Wait(p.T)
	disk.Stall()
	gate.Release()
	return c
}

func TestNoReadShowsACommitThatACrashTakesBack(t *testing.T) {
	var huge, rows strings.Builder // A huge write takes the table's lock in place of its rows'.
	for id := range store.MaxLocks {
		fmt.Fprintf(&huge, " stock:%d 0", 1000+id)
		fmt.Fprintf(&rows, ", (%d, 0)", 1000+id)
	}
	for name, c := range map[string]struct {
		write, read string
		redisHangs  bool
		filtered    bool
	}{
		"a miss":          {write: "SET stock:1 5", read: "GET stock:1"},
		"several keys":    {write: "DECRBY stock:1 95", read: "MGET stock:2 stock:1"},
		"a huge write":    {write: "MSET stock:1 5" + huge.String(), read: "GET stock:1"},
		"without a lease": {write: "SET stock:1 5", read: "GET stock:1", redisHangs: true},
		"a filtered log":  {write: "SET stock:1 5", read: "GET stock:1", filtered: true},
	} {
		t.Run(name, func(t *testing.T) {
			options := []string{"--skip-log-bin"}
			if c.filtered {
				options = []string{"--log-bin=binlog", "--binlog-do-db=other"}
			}
			r, server := private(t, products+"INSERT INTO products VALUES (3, 0)"+rows.String(), options...)
			disk := server.RestartOnDisk()
			reader := r.Relayed().With(rig.Settings{ReadWait: 200 * time.Millisecond, ReadTimeout: 2 * time.Second, CacheTimeout: 500 * time.Millisecond}).Start()
			writer := stallCommit(r.Relayed().Start(), disk, c.write)
			rig.Eventually(t, "SQL shows the commit", func() bool { return r.Stock(1) == "5" })
			if c.redisHangs {
				reader.ToRedis.Stall()
			}

			reader.Dial(t).Fails(c.read, "UNAVAILABLE")
			if !strings.HasPrefix(c.write, "MSET") { // Only the rows under the writer's lock are refused.
				reader.Retry("7", "GET", "stock:20")
			}
			server.Crash()
			rig.Like(t, "-UNCERTAIN *", writer.ReadText())
			disk.Resume()
			server.Restart()
			require.Equal(t, "100", r.Stock(1))
			reader.Retry("100", "GET", "stock:1")
		})
	}
}

func TestAReadWaitsForTheDiskOnlyIfItsRowIsBeingCommitted(t *testing.T) {
	r, server := private(t, products, "--skip-log-bin")
	disk, p := server.RestartOnDisk(), r.Start()
	writer, reader := stallCommit(r.Relayed().Start(), disk, "SET stock:1 5"), p.Dial(t)
	rig.Eventually(t, "SQL shows the commit", func() bool { return r.Stock(1) == "5" })
	reader.Pipe("GET stock:20", "GET stock:1")
	var lock string
	rig.Eventually(t, "the read waits", func() bool {
		return r.DB.Get(&lock, "SELECT REGEXP_SUBSTR(info, 'lockstep:[a-z0-9]+:commit:[0-9]+') FROM information_schema.processlist WHERE state = 'User lock'") == nil
	})
	rig.Await(t, r.Redis.Client(), "7", "GET", "stock:20")
	p.Warm("stock:2", "100")

	disk.Resume()
	writer.Reads(rig.OK)
	require.Equal(t, []string{"7", "5"}, []string{reader.ReadText(), reader.ReadText()})
	require.Equal(t, 1, r.Number("SELECT IS_FREE_LOCK($1)", lock), "the reader has kept the commit lock")
}

// A commit that waits for an absent replica is the same case.
func TestWithABinaryLogNoReadWaitsForACommit(t *testing.T) {
	r, server := private(t, products, "--log-bin=binlog")
	disk, p := server.RestartOnDisk(), r.Start()
	writer := stallCommit(r.Relayed().Start(), disk, "SET stock:1 5")
	rig.Eventually(t, "the commit waits", func() bool {
		return r.Number("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'COMMIT%'") > 0
	})
	p.Expect("100", "GET", "stock:1")
	disk.Resume()
	writer.Reads(rig.OK)
}
