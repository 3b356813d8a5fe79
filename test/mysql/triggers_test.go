//go:build mysql

package mysql

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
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

func TestASlowTriggersLocksEndWithItsWrite(t *testing.T) {
	r := shared(t, products+"CREATE TRIGGER slow BEFORE UPDATE ON products FOR EACH ROW WHILE NEW.stock = 5 DO DO SLEEP(0.01); END WHILE", stock)
	p := r.With(rig.Settings{WriteTimeout: time.Second}).Start()
	rig.Like(t, "-UNAVAILABLE *", p.Do("MSET", "stock:1", 5, "stock:2", 6))
	r.Exec("UPDATE products SET stock = stock + 1 WHERE id = 1")
	rig.Await(t, p.Client(), "OK", "SET", "stock:2", 8)
	require.Equal(t, "101", r.Stock(1))
}

func TestTheTriggerScriptEndsInTheURLsDatabase(t *testing.T) {
	r := shared(t, "")
	other := r.Server.Name + "_other"
	r.Exec("CREATE DATABASE " + other + "; CREATE TABLE " + other + ".a (id int PRIMARY KEY, v int)")
	script, _ := r.Map(`{key: "a:{id}", table: `+other+`.a, value: v, mode: read-through}`).Run(0, "triggers", "print")
	require.Contains(t, script, "USE `"+other+"`;")
	require.True(t, strings.HasPrefix(script[strings.LastIndex(script, "USE "):], "USE `"+r.Server.Name+"`;"), script)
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
