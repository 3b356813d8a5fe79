package rig

import (
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // Registers the sqlite driver.

	"lockstep/test/testenv"
)

// StockMapping is the mapping of most tests, whose schemas all have products (id, stock).
const StockMapping = `{key: "stock:{id}", table: products, value: stock, mode: write-through}`

// StockKey is a row's key under StockMapping.
func StockKey(id int) string { return "stock:" + strconv.Itoa(id) }

// Database is a test's database, as reached around the proxies.
type Database struct {
	T      *testing.T
	DB     *sqlx.DB
	Server *testenv.Database // nil on SQLite

	url string
}

// Postgres uses a database that testenv has created, such as one on a private server.
func Postgres(t *testing.T, database *testenv.Database) Database {
	return Database{T: t, DB: database.DB, Server: database, url: database.URL()}
}

// MySQL is Postgres for MariaDB or MySQL.
func MySQL(t *testing.T, database *testenv.Database) Database { return Postgres(t, database) }

// IsMySQL is true of MariaDB too.
func (d Database) IsMySQL() bool { return d.Server != nil && d.Server.IsMySQL }

// Bind puts arguments $1, $2 and so on into the database's own form. Each must be used once, in order.
func (d Database) Bind(query string) string {
	if !d.IsMySQL() {
		return query
	}
	return numbered.ReplaceAllString(query, "?")
}

var numbered = regexp.MustCompile(`\$[0-9]\b`)

// SQLite opens or creates a file, and puts it in WAL mode.
func SQLite(t *testing.T, path string) Database {
	db, err := sqlx.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=foreign_keys(ON)&_txlock=immediate")
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return Database{T: t, DB: db, url: "sqlite:" + path}
}

// Exec runs statements that must succeed.
func (d Database) Exec(statements string, args ...any) {
	d.T.Helper()
	_, err := d.DB.Exec(d.Bind(statements), args...)
	require.NoError(d.T, err, statements)
}

// Script gives a script to MySQL's command-line client, as a DBA would.
func (d Database) Script(script string) {
	d.T.Helper()
	host, port, _ := strings.Cut(d.Server.Addr, ":")
	client := Command(d.T, "", "mariadb", "--no-defaults", "--host="+host, "--port="+port, "--user=root", d.Server.Name)
	client.Stdin = strings.NewReader(script)
	Output(d.T, client)
}

// Scalar runs a query whose result is one value.
func (d Database) Scalar(query string, args ...any) (value string) {
	d.T.Helper()
	require.NoError(d.T, d.DB.Get(&value, d.Bind(query), args...), query)
	return value
}

// Number runs a query whose result is one integer.
func (d Database) Number(query string, args ...any) (n int) {
	d.T.Helper()
	require.NoError(d.T, d.DB.Get(&n, d.Bind(query), args...), query)
	return n
}

// Stock returns a product's stock as text, which is Nil for NULL or no row.
func (d Database) Stock(id int) string {
	d.T.Helper()
	var stock sql.NullString
	require.NoError(d.T, d.DB.Get(&stock, d.Bind("SELECT (SELECT stock FROM products WHERE id = $1)"), id))
	if !stock.Valid {
		return Nil
	}
	return stock.String
}

// Role creates a PostgreSQL role with no rights. Its name ends with the database's, since tests share the server's roles.
func (d Database) Role(prefix string) (name, url string) {
	d.T.Helper()
	name = prefix + "_" + d.Server.Name
	d.Exec("CREATE ROLE " + name + " LOGIN")
	return name, strings.Replace(d.url, "//postgres@", "//"+name+"@", 1)
}
