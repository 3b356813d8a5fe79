package operate

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/config"
	"lockstep/internal/ops/demo"
	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

const oddTables = `
	CREATE TABLE users (id uuid PRIMARY KEY, email text UNIQUE, password_hash text, "null" int, "a, b: ${C}" text);
	CREATE SCHEMA sales;
	CREATE TABLE sales."Order Lines" (line int, "Order" int, quantity int, PRIMARY KEY ("Order", line));
	INSERT INTO sales."Order Lines" VALUES (2, 7, 5);
	CREATE TABLE "a:b" (id int PRIMARY KEY); CREATE TABLE a_b (id int PRIMARY KEY);
	CREATE TABLE "new
	line “x” {y}" (code text UNIQUE, v int);
	CREATE TABLE lockstep (id int PRIMARY KEY);
	CREATE TABLE events (at timestamptz PRIMARY KEY);
	CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id);
	CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0);`

func TestInitCheckAndServeAreEnough(t *testing.T) {
	s := newShop(t, products+oddTables)
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	out, code := rig.Run(t, "init", "--database", s.Server.URL(), "--cache", s.Redis.URL(), "--config", path)
	require.Zero(t, code, out)
	require.Contains(t, out, "6 read-through mappings; its comments say why 4 tables are left out")
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, comment := range []string{"events is left out: it has no primary key", "scratch is left out: it is unlogged", "may be secrets: password_hash"} {
		require.Contains(t, string(written), comment)
	}
	require.NotContains(t, string(written), "parts_0")

	out, code = rig.Run(t, "check", "--config", path)
	require.Zero(t, code, out)
	p := testenv.StartProxy(t, regexp.MustCompile(`(?m)^(listen|admin):.*`).ReplaceAllString(string(written), ""))
	require.Equal(t, "100", rig.DoLine(t, p.Client(), "HGET products:3 stock"))
	require.Equal(t, "5", p.Client().HGet(t.Context(), "sales.Order Lines:7:2", "quantity").Val())
	rig.DoLine(t, p.Client(), "HSET products:3 stock 1")
	require.Equal(t, "100", rig.DoLine(t, p.Client(), "HGET products:3 stock"), "no row is written")

	out, code = rig.Run(t, "init", "--database", s.Server.URL(), "--config", path)
	require.Equal(t, 1, code)
	require.Contains(t, out, "never overwrites")
	again, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, written, again)
}

func TestInitKeepsPasswordsPrivate(t *testing.T) {
	s := newShop(t, products)
	u, err := url.Parse(s.Server.URL())
	require.NoError(t, err)
	withPassword := func(password string) string { return "postgres://postgres:" + password + "@" + u.Host + u.RequestURI() }
	run := func(database string) (string, os.FileMode) {
		cmd := rig.Lockstep(t, "init", "--database", database)
		cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "DB_PASSWORD=hunter2 @/#")
		out, code := rig.Finish(t, cmd).Combined()
		require.Zero(t, code, out)
		require.NotContains(t, out, "hunter2")
		written, err := os.ReadFile(filepath.Join(cmd.Dir, "config.yaml"))
		require.NoError(t, err)
		info, err := os.Stat(filepath.Join(cmd.Dir, "config.yaml"))
		require.NoError(t, err)
		return string(written), info.Mode()
	}
	written, _ := run(withPassword("${DB_PASSWORD}"))
	require.Contains(t, written, withPassword("${DB_PASSWORD}"))
	_, mode := run(withPassword("hunter2"))
	require.Equal(t, os.FileMode(0o600), mode)
}

func TestInitReadsSQLiteAndLeavesNoFileOnFailure(t *testing.T) {
	t.Parallel()
	dir, path := t.TempDir(), filepath.Join(t.TempDir(), "lockstep.yaml")
	run := func() (string, int) {
		cmd := rig.Lockstep(t, "init", "--database", "sqlite:shop.db", "--config", path)
		cmd.Dir = dir
		return rig.Finish(t, cmd).Combined()
	}
	out, code := run()
	require.Equal(t, 1, code, out)
	require.NoFileExists(t, path)

	require.NoError(t, demo.Prepare(t.Context(), filepath.Join(dir, "shop.db")))
	out, code = run()
	require.Zero(t, code, out)
	c, err := config.Load(path)
	require.NoError(t, err)
	require.Equal(t, "products:{id}", c.Mappings[0].Key)
	out, code = rig.Run(t, "check", "--config", path, "--cache", "embedded")
	require.Zero(t, code, out)
}

func TestAMisplacedURLKeepsItsPassword(t *testing.T) {
	t.Parallel()
	host := testenv.FreeAddr(t)
	path := rig.Save(t, `{cache: {url: embedded}, database: {url: "postgres://`+host+`/shop"}}`)
	for _, database := range []string{`postgres://shop:hunter2@"x@` + host + "/shop", "postgres://" + host + "/shop?password=hunter2"} {
		for _, args := range [][]string{{"init", database}, {"init", "-database=" + database}, {"check", "-c", database}, {"check", "-c", path, "--listen", database}} {
			out, code := rig.Run(t, args...)
			require.Equal(t, 1, code, out)
			require.NotContains(t, out, "hunter2")
		}
	}
}

func TestTheOwnersURLIsReadLikeAnyOther(t *testing.T) {
	s := newShop(t, products)
	install := func(owner string) (string, int) {
		cmd := rig.Lockstep(t, "triggers", "install", "--config", s.Map(stock).Save(), "--as", owner)
		cmd.Env = append(cmd.Env, "OWNER_URL="+s.Server.URL())
		return rig.Finish(t, cmd).Combined()
	}
	out, code := install("postgres://owner:hunter#2@" + testenv.FreeAddr(t))
	require.Equal(t, 1, code, out)
	require.Contains(t, out, "--as: the URL is malformed")
	out, code = install("${OWNER_URL}")
	require.Zero(t, code, out)
}

func TestInitWritesNamesInTheirOwnLetters(t *testing.T) {
	s := newShop(t, "CREATE TABLE 商品 (id int PRIMARY KEY, größe int, \"a\u00a0“b”\" int)")
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	out, code := rig.Run(t, "init", "--database", s.Server.URL(), "--cache", s.Redis.URL(), "--config", path)
	require.Zero(t, code, out)
	written, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Regexp(t, `(?s)"商品:\{id\}".*"größe"`, string(written))
	out, code = rig.Run(t, "check", "--config", path)
	require.Zero(t, code, out)
}
