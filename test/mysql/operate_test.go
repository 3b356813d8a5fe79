//go:build mysql

package mysql

import (
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

func TestCheckNamesEachMissingRight(t *testing.T) {
	r := shared(t, products+"CREATE VIEW shelf AS SELECT * FROM products", stock)
	says(as(r, "SELECT ON DB.*"), 1, "*GRANT PROCESS*", "check")
	says(as(r, "PROCESS ON *.*"), 1, "*GRANT UPDATE*GRANT INSERT*GRANT DELETE*GRANT TRIGGER*", "check")
	view := as(r).Map(`{key: "shelf:{id}", table: shelf, value: stock, mode: read-through, depends_on: [{table: products}]}`)
	says(view, 0, "*SHOW VIEW*", "check")
	role := as(r, "INSERT, UPDATE, DELETE, TRIGGER, CREATE ON DB.*")
	p := serve(role)
	says(role, 0, "*never stale*", "check")
	p.Expect("99", "DECR", "stock:1")
}

func TestInitNamesAMissingRight(t *testing.T) {
	r := as(shared(t, products, stock), "SELECT ON DB.*")
	r.Direct("SET", "stock:1", "100")
	out, _ := rig.Run(t, "init", "--database", r.DatabaseURL, "--cache", r.CacheURL, "--config", filepath.Join(t.TempDir(), "lockstep.yaml"))
	assert.Regexp(t, `warning: no table can be mapped.*GRANT PROCESS`, out)
}

func TestADBAInstallsTheTriggersUnderBinaryLogging(t *testing.T) {
	r, _ := private(t, products, "--log-bin=binlog")
	role := as(r, "PROCESS ON *.*", "SELECT, INSERT, UPDATE, DELETE ON DB.products", "CREATE, TRIGGER ON DB.*")
	says(role, 1, "*SUPER*log_bin_trust_function_creators*triggers print*", "triggers", "install")

	script, _ := role.Run(0, "triggers", "print")
	r.Script(script)
	r.Script(script)
	p := role.Start()
	p.Sync()
	p.Warm("stock:1", "100")
	r.Exec("UPDATE products SET stock = 1")
	p.Sync()
	p.Expect("1", "GET", "stock:1")
}

func TestRemovingTriggersSparesOtherDatabases(t *testing.T) {
	r := shared(t, products, stock)
	other := tune(rig.OnMySQL(t, products), stock)
	r.InstallTriggers()
	other.InstallTriggers()
	r.Run(0, "triggers", "remove")
	const count = "SELECT count(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE()"
	require.Equal(t, []int{0, 3}, []int{r.Number(count), other.Number(count)})
}

func TestCheckRefusesWhatCannotKeepThePromise(t *testing.T) {
	r, server := private(t, products+"CREATE TABLE loose (id int PRIMARY KEY, v int) ENGINE = MyISAM", "--log-bin=binlog", "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0")
	says(r, 0, "*innodb_flush_log_at_trx_commit*sync_binlog*", "check")
	says(r.Map(`{key: "a:{id}", table: loose, value: v, mode: read-through}`), 1, "*MyISAM*ENGINE = InnoDB*", "check")
	says(r.Map(`{key: "a:{id}", table: loose, mode: cache-aside}`), 1, "*MyISAM*ENGINE = InnoDB*", "check")
	server.Exec("SET GLOBAL binlog_format = STATEMENT")
	says(r, 1, "*binlog_format*ROW*", "check")
}

func TestCheckNamesAFaultInTheURL(t *testing.T) {
	r := shared(t, products, stock)
	url := as(r, "SELECT ON DB.*").DatabaseURL
	for bad, want := range map[string]string{
		strings.Replace(url, "%40t", "x", 1):          "*the user and password*",
		strings.Replace(url, "/test_", "/absent_", 1): "*the database's name*",
		url + "&sslcipher=x":                          `*unknown option "sslcipher"*`,
		strings.Replace(url, "DISABLED", "maybe", 1):  "*ssl-mode*VERIFY_IDENTITY*",
		"mysql://root:s3cr@" + r.Server.Addr:          "*names no database*",
	} {
		says(r.With(rig.Settings{DatabaseURL: bad}), 1, want, "check")
	}
}

func TestTLS(t *testing.T) {
	certificates, stranger := testenv.NewCertificates(t), testenv.NewCertificates(t)
	r, _ := private(t, products, certificates.MySQLOptions()...)
	url, _, _ := strings.Cut(as(r, "ALL ON DB.*", "PROCESS ON *.*").DatabaseURL, "?")
	with := func(options string) *rig.Rig { return r.With(rig.Settings{DatabaseURL: url + "?" + options}) }
	r.Exec("ALTER USER proxy_" + r.Server.Name + " REQUIRE SSL")
	says(with("ssl-mode=DISABLED"), 1, "*Access denied*", "check")
	with("").Run(0, "check")
	with("tls=skip-verify").Run(0, "check")
	for _, mode := range []string{"VERIFY_CA", "VERIFY_IDENTITY"} {
		says(with("ssl-mode="+mode+"&ssl-ca="+stranger.CA), 1, "*x509*ssl-ca*", "check")
		with("ssl-mode="+mode+"&ssl-ca="+certificates.CA).Run(0, "check")
	}
	r.Exec("ALTER USER proxy_" + r.Server.Name + " REQUIRE X509")
	says(with("ssl-mode=REQUIRED"), 1, "*Access denied*", "check")
	with("ssl-ca="+certificates.CA+"&ssl-cert="+certificates.ClientCert+"&ssl-key="+certificates.ClientKey).Start().Expect("99", "DECR", "stock:1")
}

func TestWorkWaitsAtTheRolesConnectionLimit(t *testing.T) {
	r := as(shared(t, products, stock), "ALL ON DB.*", "PROCESS ON *.*")
	r.Exec("ALTER USER proxy_" + r.Server.Name + " WITH MAX_USER_CONNECTIONS 3")
	says(r, 0, "*MAX_USER_CONNECTIONS is 3*", "check")
	p := r.Start()
	var clients sync.WaitGroup
	for id := range 100 {
		clients.Go(func() { assert.Equal(t, "OK", p.Do("SET", rig.StockKey(100+id), id)) })
	}
	clients.Wait()
}

func TestTheFirstDay(t *testing.T) {
	r := shared(t, products)
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	run := func(args ...string) string {
		t.Helper()
		out, code := rig.Run(t, append(args, "--config", path)...)
		require.Zero(t, code, out)
		return out
	}
	run("init", "--database", r.DatabaseURL, "--cache", r.CacheURL)
	run("triggers", "install")
	rig.Like(t, "*products:{id}*", run("check", "--listen", testenv.FreeAddr(t)))

	p := serve(r.Map(stock))
	p.Run(0, "warm")
	require.Equal(t, "[100 100 7]", p.Direct("MGET", "stock:1", "stock:2", "stock:20"))
	p.Run(0, "audit")
	out, code := rig.Run(t, "bench", "-c", p.ConfigPath, "--reads", "100", "--writes", "20", "--keys", "300", "--duration", "1s", "--connections", "2")
	require.Zero(t, code, out)
	require.Equal(t, 3, r.Number("SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE()"), "bench must drop its table")
}
