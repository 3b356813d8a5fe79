package core_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/ops/demo"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// startDemo runs the demo in dir, and returns the commands that it suggests.
func startDemo(t *testing.T, dir string) (conn *rig.Conn, suggested [][]string, stop func()) {
	addr := testenv.FreeAddr(t)
	// The built-in configuration, but for the addresses and the timeouts.
	builtIn, err := os.ReadFile(filepath.Join("..", "..", "config.yaml"))
	require.NoError(t, err)
	config := strings.NewReplacer("admin: 127.0.0.1:6381", "admin: off", "# timeout: 500ms", "timeout: 60s").Replace(string(builtIn))
	config += "queue: {read_timeout: 60s, write_timeout: 60s}\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))

	cmd := rig.Lockstep(t, "demo", "--config", "config.yaml", "--listen", addr)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		if command, _, _ := strings.Cut(lines.Text(), "#"); strings.Contains(command, "redis-cli") {
			suggested = append(suggested, strings.Fields(command)[3:])
		}
	}
	return rig.Dial(t, addr), suggested, func() {
		require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		require.NoError(t, cmd.Wait())
	}
}

func TestDemoDoesWhatItSuggestsAndKeepsItsRows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	conn, suggested, stop := startDemo(t, dir)
	replies := []string{rig.Bulk("100"), ":99\r\n", "*6\r\n", "-REJECTED", rig.OK, rig.OK, rig.Bulk("25-left"), ":24\r\n", rig.Null}
	require.Len(t, suggested, len(replies))
	for i, command := range suggested {
		rig.RequirePrefix(t, replies[i], conn.Do(command...), command[0])
	}
	stop()

	conn, _, _ = startDemo(t, dir)
	converse(t, conn, []exchange{{"GET stock:1", rig.Bulk("99")}, {"GET greeting", rig.Null}})
}

func TestDemoServesItsCacheAsideKeyFromAShopMadeWithoutIt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.NoError(t, demo.Prepare(t.Context(), filepath.Join(dir, "shop.db")))
	shop := rig.OnCache(rig.SQLite(t, filepath.Join(dir, "shop.db")), "embedded")
	shop.Map(stock).InstallTriggers()
	shop.Exec("UPDATE products SET stock = 7")

	conn, _, _ := startDemo(t, dir)
	require.Contains(t, conn.Text("INFO lockstep"), "fills_dropped:0\r\n")
	converse(t, conn, []exchange{{"GET page:1", rig.Null}, {"SET page:1 7-left", rig.OK}, {"GET page:1", rig.Bulk("7-left")}})
	left, _ := strconv.Atoi(conn.Text("TTL page:1"))
	require.Greater(t, left, 1, "the window of the earlier change is over, and does not cut the value's life short")
	shop.Exec("UPDATE products SET stock = 6")
	converse(t, conn, []exchange{{"LOCKSTEP SYNC", rig.OK}, {"GET page:1", rig.Null}})
}

func TestEmbeddedCacheFillsAndExpires(t *testing.T) {
	t.Parallel()
	s := rig.OnSQLite(t, products)
	s.CacheURL = "embedded"
	conn := connect(s, stock, `{key: "brief:{id}", table: products, value: stock, mode: write-through, ttl: 100ms}`)
	converse(t, conn, []exchange{{"GET stock:1", rig.Bulk("100")}, {"GET brief:1", rig.Bulk("100")}})
	s.Exec("UPDATE products SET stock = 7")
	rig.Eventually(t, "the copy expires", func() bool { return conn.Do("GET", "brief:1") == rig.Bulk("7") })
	require.Equal(t, rig.Bulk("100"), conn.Do("GET", "stock:1"))
}

// With no command on its line, redis-cli first asks for COMMAND DOCS.
func TestRedisCLIOpensOnTheEmbeddedCache(t *testing.T) {
	t.Parallel()
	s := rig.OnSQLite(t, products)
	s.CacheURL = "embedded"
	cli := exec.CommandContext(t.Context(), "redis-cli", "-u", "redis://"+s.Map(stock).Start().Addr)
	cli.Stdin = strings.NewReader("DECR stock:1\nGET stock:1\n")
	out, err := cli.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "99\n99\n", string(out))
}

func TestEmbeddedCacheSurvivesACommandThatItPanicsOn(t *testing.T) {
	t.Parallel()
	s := rig.OnSQLite(t, products)
	s.CacheURL = "embedded"
	conn := connect(s, stock)
	require.Equal(t, ":1\r\n", conn.Do("ZADD", "z", "1", "a"))
	rig.RequirePrefix(t, "-ERR the embedded cache cannot run ZSCAN", conn.Do("ZSCAN", "z", "-1"), "a negative cursor")
	converse(t, conn, []exchange{{"ZCARD z", ":1\r\n"}, {"DECR stock:1", ":99\r\n"}})
}

func TestSecondProxyOnASQLiteFileIsRefused(t *testing.T) {
	t.Parallel()
	s := rig.OnSQLite(t, products)
	first := s.Map(stock).Start()
	second := s.Map(stock).Launch()
	require.NotZero(t, second.Wait())
	require.Contains(t, second.Log(), "another proxy is serving")
	first.Kill()
	second.Restart()
}
