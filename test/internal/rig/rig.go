// Package rig is what the end-to-end tests share: a Redis, a database, the settings that lead to
// them, and the proxies and commands that run on those settings. Package testenv starts the processes.
//
//	r := rig.OnPostgres(t, schema).Map(rig.StockMapping)
//	p := r.Relayed().With(rig.Settings{WriteTimeout: time.Second}).Start()
//	p.Warm("stock:1", "100")
//	p.ToDatabase.Stall()
//	p.Dial(t).Fails("DECR stock:1", "UNAVAILABLE")
//
// A reply is either a frame, as on the wire, or text, as Show gives it. Helpers fail the test instead
// of returning errors.
package rig

import (
	"path/filepath"
	"testing"

	"lockstep/test/testenv"
)

// Rig is a Redis deployment, a database, and the settings that its proxies and commands get.
// Map, With, Untuned, Relayed and Using return a copy on the same servers.
type Rig struct {
	Database
	Settings
	Redis               *testenv.Redis // nil after OnCache
	ToRedis, ToDatabase *testenv.Relay // nil before Relayed

	binary string // empty for the current one
}

// OnCache uses a cache that the rig does not start: "embedded", or the URL of a Redis, its Sentinels or a Cluster.
func OnCache(db Database, cacheURL string) *Rig {
	return &Rig{Database: db, Settings: testDefaults.with(Settings{CacheURL: cacheURL, DatabaseURL: db.url})}
}

// New starts a standalone Redis beside a database.
func New(db Database, redisArgs ...string) *Rig {
	server := testenv.StartRedis(db.T, redisArgs...)
	r := OnCache(db, server.URL())
	r.Redis = server
	return r
}

// OnPostgres is New with a fresh database on the shared PostgreSQL.
func OnPostgres(t *testing.T, schema string, redisArgs ...string) *Rig {
	return New(Postgres(t, testenv.NewDatabase(t, schema)), redisArgs...)
}

// OnMySQL is New with a fresh database on the shared MariaDB or MySQL.
func OnMySQL(t *testing.T, schema string) *Rig {
	return New(MySQL(t, testenv.NewMySQLDatabase(t, schema)))
}

// OnSQLite is New with a fresh SQLite file.
func OnSQLite(t *testing.T, schema string) *Rig {
	db := SQLite(t, filepath.Join(t.TempDir(), "shop.db"))
	db.Exec(schema)
	return New(db)
}

// OnEachDatabase runs a parallel subtest on PostgreSQL and on SQLite or, under the build tag mysql, on MariaDB or MySQL.
func OnEachDatabase(t *testing.T, schema string, test func(*testing.T, *Rig)) {
	if mysqlTag {
		t.Run("mysql", func(t *testing.T) { t.Parallel(); test(t, OnMySQL(t, inMySQL(schema))) })
		return
	}
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, OnPostgres(t, schema)) })
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, OnSQLite(t, schema)) })
}

// Map replaces the mappings.
func (r Rig) Map(mappings ...string) *Rig {
	r.Mappings = mappings
	return &r
}

// With replaces each setting that is not zero in changes.
func (r Rig) With(changes Settings) *Rig {
	r.Settings = r.with(changes)
	return &r
}

// Relayed leads the URLs through new relays to the standalone Redis and to the database.
func (r Rig) Relayed() *Rig {
	r.ToRedis, r.ToDatabase = testenv.StartRelay(r.T, r.Redis.Addr), testenv.StartRelay(r.T, r.Server.Addr)
	r.CacheURL, r.DatabaseURL = "redis://"+r.ToRedis.Addr, r.Server.URLVia(r.ToDatabase.Addr)
	return &r
}

// Using runs another lockstep binary, such as an earlier release's.
func (r Rig) Using(binary string) *Rig {
	r.binary = binary
	return &r
}

// Untuned drops testDefaults, and leaves the URLs and the mappings.
func (r Rig) Untuned() *Rig {
	r.Settings = Settings{CacheURL: r.CacheURL, DatabaseURL: r.DatabaseURL, Mappings: r.Mappings}
	return &r
}

func (r *Rig) program() string {
	if r.binary != "" {
		return r.binary
	}
	return testenv.Binary(r.T)
}

// Direct is Do on Redis, around the proxies.
func (r *Rig) Direct(args ...any) string { return Do(r.T, r.Redis.Client(), args...) }

// DialRedis is Dial around the proxies.
func (r *Rig) DialRedis(t *testing.T, commands ...string) *Conn {
	t.Helper()
	return Dial(t, r.Redis.Addr, commands...)
}

// RedisStatistic returns a number from Redis's own INFO.
func (r *Rig) RedisStatistic(field string) int {
	r.T.Helper()
	return statistic(r.T, r.Direct("INFO"), field)
}
