package operate

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestCheckReportsEveryProblemAtOnce(t *testing.T) {
	s := newShop(t, products+`CREATE TABLE hidden (id int PRIMARY KEY, v int);
		CREATE VIEW by_price AS SELECT price, sum(stock) AS stock FROM products GROUP BY price;
		CREATE VIEW by_id AS SELECT id, stock FROM products`, "--maxmemory", "1gb")
	require.Equal(t, "OK", rig.DoLine(t, s.Redis.Client(), "ACL SETUSER proxy on >hunter2 ~* +@all -unlink -script|load"))
	out, code := rig.Run(t, "check", "--config", rig.Save(t, fmt.Sprintf(`admin: 0.0.0.0:0
cache: {url: "redis://proxy:hunter2@%s"}
database: {url: %q}
tls: {cert: no.crt, key: no.key}
mappings:
  - {key: "a:{id}", table: nosuch, value: v, mode: read-through}
  - {key: "b:{id}", table: products, value: stok, mode: read-through}
  - {key: "c:{price}", table: products, value: stock, mode: read-through}
  - {key: "d:{id}", table: products, value: price, mode: write-through, create: true, delete: true}
  - {key: "e:{id}", table: hidden, value: v, mode: read-through, db: 99}
  - {key: "f:{price}", table: by_price, value: stock, mode: read-through}
  - {key: "g:{id}", table: by_id, value: stock, mode: read-through}
`, s.Redis.Addr, roleWith(s, "GRANT SELECT ON products, by_price, by_id TO %[1]s"))))
	require.Equal(t, 1, code, out)
	for _, want := range []string{
		`error .*:6: .*no table or view "nosuch"`, `error .*:7: .*no column "stok"`, `error .*:8: .*no primary key or unique index`,
		`error .*:9: .*GRANT UPDATE, INSERT, DELETE ON public.products TO role_`, `warning .*:9: .*without a value for stock`,
		`error .*:10: .*GRANT SELECT ON public.hidden`, `warning .*:11: .*no index`, `warning .*:12: .*add depends_on`,
		`error .*no database 99`, `error .*ACL SETUSER proxy ~\* \+unlink \+script\|load\n`, `error .*no.crt`,
		`warning .*fsync off`, `warning .*triggers install`, `warning .*maxmemory-policy`, `warning .*admin is open`,
	} {
		assert.Regexp(t, want, out)
	}
	require.NotRegexp(t, `:12: .*no index|hunter2`, out)
}

func TestCheckStatesEachGuaranteeAndChangesNothing(t *testing.T) {
	s := newShop(t, products)
	path := s.Map(stock, `{key: "price:{id}", table: products, value: price, mode: read-through, ttl: 5m}`).Save()
	out, code := rig.Run(t, "check", "--config", path)
	require.Zero(t, code, out)
	require.Regexp(t, `stock:\{id\} is write-through: .*\n.*up to 1h,`, out)
	require.Regexp(t, `price:\{id\} is read-through: .*\n.*up to 5m,`, out)
	require.Equal(t, "0", s.Direct("DBSIZE"))

	out, code = rig.Run(t, "triggers", "install", "--config", path)
	require.Zero(t, code, out)
	out, code = rig.Run(t, "check", "--config", path)
	require.Zero(t, code, out)
	require.Contains(t, out, "within about 20ms")
	require.NotContains(t, out, "triggers install")

	s.Direct("SET", "stock:1", "3")
	out, code = rig.Run(t, "check", "--config", path, "--database", roleWith(s, "GRANT ALL ON products TO %[1]s"))
	require.Equal(t, 1, code, out)
	require.Contains(t, out, "SELECT and DELETE on lockstep_changes")
	out, code = rig.Run(t, "check", "--config", path)
	require.Equal(t, 1, code, out)
	require.Regexp(t, `error .*"stock:1".*audit --repair`, out)
}

func TestCheckNamesAStandbyAndARedisThatIsDown(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	db := primary.NewDatabase(t, products)
	standby := db.On(t, primary.StartStandby(t))
	out, code := rig.Run(t, "check", "--config", rig.Save(t, "mappings: ["+stock+"]"), "--database", standby.URL(), "--cache", "redis://"+testenv.FreeAddr(t))
	require.Equal(t, 1, code, out)
	require.Regexp(t, `error .*standby; point database.url at the primary`, out)
	require.Regexp(t, `error .*refused; check cache.url`, out)
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	s := newShop(t, products)
	nowhere := "redis://" + testenv.FreeAddr(t)
	path := rig.Save(t, fmt.Sprintf("cache: {url: %q}\nmappings: [%s]", nowhere, stock))
	check := func(cache string, flags ...string) (string, int) {
		cmd := rig.Lockstep(t, append([]string{"check"}, flags...)...)
		cmd.Env = append(cmd.Env, "LOCKSTEP_CONFIG="+path, "LOCKSTEP_DATABASE_URL="+s.Server.URL(), "LOCKSTEP_CACHE_URL="+cache)
		return rig.Finish(t, cmd).Combined()
	}
	out, code := check("")
	require.Equal(t, 1, code, out)
	out, code = check(s.Redis.URL())
	require.Zero(t, code, out)
	out, code = check(nowhere, "--cache", s.Redis.URL())
	require.Zero(t, code, out)

	out, _ = check("http://u:hunter2@host", "--listen", "a:b")
	require.Contains(t, out, "LOCKSTEP_CACHE_URL: this is not a Redis URL")
	require.Contains(t, out, `--listen: "a:b" is not an address`)
	require.NotContains(t, out, "hunter2")
}

func TestCheckGivesTheOneCommandThatARedisUserNeeds(t *testing.T) {
	s := newShop(t, products)
	path := s.Map(stock).Save()
	for _, rights := range []string{"+@connection", "~* +@all -@dangerous", "~* +@all -info", "~app:* +@all"} {
		require.Equal(t, "OK", rig.DoLine(t, s.Redis.Client(), "ACL SETUSER proxy reset on >hunter2 "+rights))
		args := []string{"check", "--config", path, "--cache", "redis://proxy:hunter2@" + s.Redis.Addr}
		out, code := rig.Run(t, args...)
		require.Equal(t, 1, code, out)
		require.Equal(t, "OK", rig.DoLine(t, s.Redis.Client(), regexp.MustCompile(`ACL SETUSER proxy .*`).FindString(out)), out)
		out, code = rig.Run(t, args...)
		require.Zero(t, code, out)
	}
}

func TestCheckAndInitNameTheFixForARefusedConnection(t *testing.T) {
	s := newShop(t, products)
	path := s.Map(stock).Save()
	for fix, database := range map[string]string{
		"add sslmode=disable":       strings.Replace(s.Server.URL(), "sslmode=disable", "", 1),
		"check the user":            strings.Replace(s.Server.URL(), "//postgres", "//nobody:hunter2", 1),
		"check the database's name": strings.Replace(s.Server.URL(), s.Server.Name, "nosuch", 1),
	} {
		out, _ := rig.Run(t, "check", "--config", path, "--database", database, "--cache", "redis://nobody:hunter2@"+s.Redis.Addr)
		require.Contains(t, out, fix)
		require.Contains(t, out, "check the login in cache.url")
		require.NotContains(t, out, "hunter2")
		out, _ = rig.Run(t, "init", "--config", path+".new", "--database", database)
		require.Contains(t, out, fix)
	}
}

func TestCheckNamesATakenPortAndPassesBesideTheProxy(t *testing.T) {
	s := newShop(t, products).Map(stock)
	out, _ := s.Run(1, "check", "--listen", s.Redis.Addr)
	require.Contains(t, out, "listen "+s.Redis.Addr+" is in use by another program")

	p := s.Start()
	out, _ = s.Run(0, "check", "--listen", p.Addr)
	require.Contains(t, out, "listen "+p.Addr+" is in use; unless that is this proxy")
}
