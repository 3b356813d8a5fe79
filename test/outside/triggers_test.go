package outside

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// countObjects counts what the triggers add to the schema.
func countObjects(s *rig.Rig) string {
	if s.IsMySQL() {
		return s.Scalar(`SELECT (SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE())
			+ (SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name LIKE 'lockstep%')`)
	}
	if s.Server == nil {
		return s.Scalar("SELECT count(*) FROM sqlite_schema WHERE name LIKE 'lockstep%'")
	}
	return s.Scalar(`SELECT count(*) FROM (SELECT tgname FROM pg_trigger UNION ALL SELECT proname FROM pg_proc
		UNION ALL SELECT relname FROM pg_class) o(name) WHERE name LIKE 'lockstep%'`)
}

func TestTriggersArePrintedInstalledTwiceAndRemoved(t *testing.T) {
	onEach(t, products, []string{stock}, func(t *testing.T, s *rig.Rig) {
		p := s.Start()
		statements, _ := s.Run(0, "triggers", "print")
		require.Equal(t, "0", countObjects(s))
		require.Regexp(t, "^-UNSUPPORTED .*triggers install", p.Do("LOCKSTEP", "SYNC"))

		if s.IsMySQL() {
			s.Script(statements)
		} else {
			s.Exec("BEGIN;" + statements + "COMMIT")
		}
		showsSQL(p, "UPDATE products SET stock = 1", change{"stock:1", "100", "1"})
		p.Warm("stock:1", "1")
		objects := countObjects(s)
		s.InstallTriggers()
		p.Sync()
		require.Equal(t, objects, countObjects(s))
		require.Equal(t, "1", s.Direct("GET", "stock:1"), "installing again swept the cache")
		showsSQL(p, "UPDATE products SET stock = 2", change{"stock:1", "1", "2"})

		for range 2 {
			s.Run(0, "triggers", "remove")
			require.Regexp(t, "^-UNSUPPORTED ", p.Do("LOCKSTEP", "SYNC"))
		}
		require.Equal(t, "0", countObjects(s))
		s.Exec("UPDATE products SET stock = 3")
		p.Expect("2", "DECR", "stock:1")
		p.WaitReady()
	})
}

func TestSyncIsRefusedUntilAReplacedTableHasTriggersAgain(t *testing.T) {
	onEach(t, products, []string{stock}, func(t *testing.T, s *rig.Rig) {
		p := installAndServe(s)
		p.Sync()
		p.Warm("stock:1", "100")
		s.Exec(`ALTER TABLE products RENAME TO former;
			CREATE TABLE products (id integer PRIMARY KEY, stock integer); INSERT INTO products VALUES (1, 1)`)
		rig.Eventually(t, "SYNC is refused", func() bool { return strings.HasPrefix(p.Do("LOCKSTEP", "SYNC"), "-UNSUPPORTED") })
		s.InstallTriggers()
		showsSQL(p, "UPDATE products SET stock = 2", change{"stock:1", "1", "2"})
		require.Regexp(t, "^-ERR .*LOCKSTEP HELP", p.Do("LOCKSTEP", "SYNC", "now"))
	})
}

func TestAlteringAKeyColumnDoesNotBreakWrites(t *testing.T) {
	s := onPostgres(t, products, stock)
	p := installAndServe(s)
	p.DB = connect(s, s.DatabaseURL) // One session, which keeps its plans.
	showsSQL(p, "UPDATE products SET stock = 1; INSERT INTO products VALUES (4, 'd', 4)", change{"stock:1", "100", "1"})
	p.Exec("ALTER TABLE products ALTER id TYPE bigint")
	p.Sync()
	p.Warm("stock:3", "1")
	showsSQL(p, "UPDATE products SET stock = 2 WHERE id = 1; INSERT INTO products VALUES (5, 'e', 5); DELETE FROM products WHERE id = 2",
		change{"stock:1", "1", "2"}, change{"stock:5", rig.Nil, "5"}, change{"stock:2", "1", rig.Nil})
	require.Equal(t, "1", s.Direct("GET", "stock:3"), "an untouched row lost its key")

	p.Exec("ALTER TABLE products RENAME id TO number")
	p.Exec("UPDATE products SET stock = 3; INSERT INTO products VALUES (6, 'f', 6)")
	rig.Await(t, s.Redis.Client(), rig.Nil, "GET", "stock:3")
}

func TestRolesNeedOnlyTheDocumentedGrants(t *testing.T) {
	s := onPostgres(t, products, stock)
	writer, writerURL := s.Role("writer")
	role, url := s.Role("proxy")
	s.Exec("GRANT SELECT, UPDATE (stock) ON products TO " + writer + ", " + role)
	s.DatabaseURL, s.MaxLag = url, 200*time.Millisecond
	_, complaint := s.Run(1, "triggers", "install")
	require.Contains(t, complaint, "--as")
	require.Equal(t, "0", countObjects(s))
	s.Run(0, "triggers", "install", "--as", s.Server.URL())

	p, db := s.Start(), connect(s, writerURL)
	_, err := db.Exec("SELECT FROM lockstep_changes")
	require.ErrorContains(t, err, "permission denied")
	shows(p, func() { db.MustExec("UPDATE products SET stock = 5") }, change{"stock:1", "100", "5"})
	p.Expect("4", "DECR", "stock:2")

	p.Warm("stock:1", "5")
	s.Exec("REVOKE ALL ON lockstep_changes FROM " + role)
	db.MustExec("UPDATE products SET stock = 6")
	require.Regexp(t, "^-UNAVAILABLE .*needs SELECT and DELETE", p.Do("LOCKSTEP", "SYNC"))
	rig.Eventually(t, "reads bypass the cache", func() bool { return !p.Ready() && p.Do("GET", "stock:1") == "6" })
	s.Exec("GRANT SELECT, DELETE ON lockstep_changes TO " + role)
	p.WaitReady()
	p.Warm("stock:1", "6")

	s.Run(0, "triggers", "remove", "--as", s.Server.URL())
	require.Equal(t, "0", countObjects(s))
}

func TestDemoHasTriggers(t *testing.T) {
	t.Parallel()
	dir, addr := t.TempDir(), testenv.FreeAddr(t)
	config := "admin: off\ncache: {url: embedded, timeout: 60s}\ndatabase: {url: \"sqlite:shop.db\"}\naudit: {interval: 0}\n" +
		"queue: {read_wait: 50s}\nmappings: [" + stock + "]\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	cmd := rig.Lockstep(t, "demo", "--config", "config.yaml", "--listen", addr)
	cmd.Dir = dir
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.True(t, bufio.NewScanner(out).Scan())

	client := rig.Connect(t, &redis.Options{Addr: addr})
	require.Equal(t, "100", rig.Do(t, client, "GET", "stock:1"))
	rig.SQLite(t, filepath.Join(dir, "shop.db")).Exec("UPDATE products SET stock = 7")
	require.Equal(t, "OK", rig.Do(t, client, "LOCKSTEP", "SYNC"))
	require.Equal(t, "7", rig.Do(t, client, "GET", "stock:1"))
}

func TestSecondProxyIsRefusedThroughALinkToTheSQLiteFile(t *testing.T) {
	s := onSQLite(t, products, stock)
	s.Start()
	link := filepath.Join(t.TempDir(), "link.db")
	require.NoError(t, os.Symlink(strings.TrimPrefix(s.DatabaseURL, "sqlite:"), link))
	s.DatabaseURL = "sqlite:" + link
	second := s.Launch()
	require.Contains(t, second.Log(), "another proxy is serving")
	require.NotZero(t, second.Wait())
}
