//go:build mysql

package mysql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// MariaDB keeps a trigger half parsed if a statement's time runs out while it opens the table.
func TestATableThatIsSlowToOpenStaysWritable(t *testing.T) {
	r := shared(t, products+"CREATE TRIGGER long_to_parse AFTER UPDATE ON products FOR EACH ROW IF FALSE THEN "+
		strings.Repeat("DO "+strings.Repeat("1,", 500)+"1;", 1000)+" END IF", stock)
	p := r.Start()
	for range 3 {
		r.Exec("FLUSH TABLES products")
		require.NotRegexp(t, "^-", p.Do("INCR", "stock:1"))
		r.Exec("UPDATE products SET stock = stock + 1 WHERE id = 2")
	}
	require.Equal(t, "103", r.Stock(1))
}

func TestARowThatATriggerWaitsForHoldsUpOnlyItsOwnWrite(t *testing.T) {
	r := shared(t, products+`CREATE TABLE sales (id int PRIMARY KEY, n int); INSERT INTO sales VALUES (1, 0), (2, 0);
		CREATE TRIGGER sold AFTER UPDATE ON products FOR EACH ROW UPDATE sales SET n = n + 1 WHERE id = NEW.id`, stock)
	p := r.Start()
	app := r.DB.MustBegin()
	app.MustExec("UPDATE sales SET n = 10 WHERE id = 1")
	held := make(chan string)
	go func() { held <- p.Do("DECR", "stock:1") }()
	for range 20 {
		require.NotRegexp(t, "^-", p.Do("DECR", "stock:2"))
	}
	require.NoError(t, app.Commit())
	require.NotRegexp(t, "^-", <-held)
	require.Equal(t, 31, r.Number("SELECT sum(n) FROM sales"))
}

func TestADumpsTriggersCanBeRestoredUnderAnotherName(t *testing.T) {
	r := shared(t, products, stock)
	r.InstallTriggers()
	name := r.Scalar("SELECT min(trigger_name) FROM information_schema.triggers WHERE trigger_schema = DATABASE()")
	dumped, err := r.DB.QueryRowx("SHOW CREATE TRIGGER " + name).SliceScan()
	require.NoError(t, err)
	head, _, found := strings.Cut(string(dumped[2].([]byte)), "FOR EACH ROW")
	require.True(t, found)
	require.NotContains(t, head, r.Server.Name)
}
