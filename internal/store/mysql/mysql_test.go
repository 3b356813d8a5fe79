package mysql_test

import (
	"context"
	"database/sql"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/store"
	"lockstep/internal/store/mysql"
	"lockstep/internal/store/storetest"
	"lockstep/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSuite(t *testing.T) {
	exact, uuid := "utf8mb4_0900_bin", "char(36)"
	if testenv.IsMariaDB(t) {
		exact, uuid = "utf8mb4_nopad_bin", "uuid"
	}
	text := " varchar(99) COLLATE " + exact
	words := strings.NewReplacer("\"", "`", " text", text, "varchar(9)", text, " uuid", " "+uuid, "random()", "rand()", " lines", " `lines`",
		"RENAME name", "RENAME COLUMN name", " REFERENCES items DEFERRABLE INITIALLY DEFERRED", ", FOREIGN KEY (item) REFERENCES items (id)")
	partial := regexp.MustCompile(`CREATE (UNIQUE )?INDEX [^;]* WHERE [^;]*`)
	storetest.Run(t, storetest.Target{
		Driver: mysql.Driver{}, NewGate: newGate, BinaryType: "blob", CaselessType: "varchar(20)", NoPartialIndexes: true,
		Create: func(t *testing.T) (string, *sql.DB) {
			database := testenv.NewMySQLDatabase(t, "")
			return database.URL(), database.DB.DB
		},
		Rewrite: func(statements string) string { return words.Replace(partial.ReplaceAllString(statements, "DO 0")) },
	})
}

func newGate(t *testing.T, app *sql.DB) storetest.Gate {
	_, err := app.Exec(`CREATE FUNCTION gate() RETURNS int NO SQL RETURN GET_LOCK(DATABASE(), 60) - RELEASE_LOCK(DATABASE())`)
	require.NoError(t, err)
	holder, err := app.Conn(t.Context())
	require.NoError(t, err)
	_, err = holder.ExecContext(t.Context(), "DO GET_LOCK(DATABASE(), 0)")
	require.NoError(t, err)
	waits := func() (found bool) {
		return app.QueryRow("SELECT true FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'").Scan(&found) == nil
	}
	return storetest.Gate{
		SQL:   "gate()",
		Await: func() { require.Eventually(t, waits, time.Minute, 2*time.Millisecond) },
		Open: sync.OnceFunc(func() {
			_, err := holder.ExecContext(t.Context(), "DO RELEASE_ALL_LOCKS()")
			require.NoError(t, err)
			require.NoError(t, holder.Close())
		}),
	}
}

// MariaDB keeps a trigger half parsed if a statement's time runs out while it opens the table.
func TestAScanThatRunsOutOfTimeLeavesItsTableWritable(t *testing.T) {
	database := testenv.NewMySQLDatabase(t, `CREATE TABLE a (id int PRIMARY KEY, v int); INSERT INTO a VALUES (1, 1);
		CREATE TRIGGER long_to_parse AFTER UPDATE ON a FOR EACH ROW IF FALSE THEN `+strings.Repeat("DO "+strings.Repeat("1,", 500)+"1;", 1000)+" END IF")
	db, err := mysql.Driver{}.Open(database.URL(), 8, func(string) {})
	require.NoError(t, err)
	defer db.Close()
	bounded, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	a, err := db.Inspect(bounded, "a")
	require.NoError(t, err)
	id := a.Columns[:1]
	for _, scan := range []func(context.Context) ([][]string, error){
		func(ctx context.Context) ([][]string, error) { return db.List(ctx, a, id, nil, 10, "") },
		func(ctx context.Context) ([][]string, error) {
			return db.Related(ctx, a, id, [][]string{{"1"}}, id, nil, 10)
		},
	} {
		ids, err := scan(bounded)
		require.NoError(t, err)
		require.Equal(t, [][]string{{"1"}}, ids)
		database.DB.MustExec("FLUSH TABLES a")
		short, cancel := context.WithTimeout(t.Context(), store.LockWait)
		_, _ = scan(short)
		cancel()
		_, err = database.DB.Exec("UPDATE a SET v = v + 1")
		require.NoError(t, err)
	}
}
