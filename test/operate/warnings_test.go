package operate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
	"lockstep/test/testenv"
)

// requireWarnings checks which of the mappings, each given without its key, get a warning that matches.
func requireWarnings(s *rig.Rig, url, warning string, warned map[string]bool) {
	var order, mappings []string
	for mapping := range warned {
		mappings, order = append(mappings, fmt.Sprintf(`{key: "k%d:{id}", value: v, %s}`, len(order), mapping)), append(order, mapping)
	}
	out, code := rig.Run(s.T, "check", "--config", s.Map(mappings...).Save(), "--database", url)
	require.Zero(s.T, code, out)
	for i, mapping := range order {
		check := assert.NotRegexp
		if warned[mapping] {
			check = assert.Regexp
		}
		check(s.T, fmt.Sprintf(`warning .*"k%d:\{id\}": .*%s`, i, warning), out, mapping)
	}
}

func TestCheckWarnsThatCreateLeavesASequenceBehind(t *testing.T) {
	s := newShop(t, `CREATE TABLE ser (id serial PRIMARY KEY, v text); CREATE TABLE own (id int PRIMARY KEY, v text, n serial);
		CREATE TABLE always (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text)`)
	requireWarnings(s, s.Server.URL(), "sequence.*duplicate key; remove create", map[string]bool{
		"table: ser, mode: write-through, create: true":    true,
		"table: always, mode: write-through, create: true": true,
		"table: own, mode: write-through, create: true":    false,
		"table: ser, mode: write-through":                  false,
	})
}

func TestCheckWarnsOfInheritsButNotOfPartitions(t *testing.T) {
	s := newShop(t, `CREATE TABLE parts (id int PRIMARY KEY, v text); CREATE TABLE spares () INHERITS (parts);
		CREATE TABLE whole (id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE piece PARTITION OF whole DEFAULT`)
	requireWarnings(s, s.Server.URL(), "INHERITS children", map[string]bool{
		"table: parts, mode: write-through": true,
		"table: whole, mode: write-through": false,
	})
}

func TestCheckWarnsOfRowSecurityBehindAViewOrAQuery(t *testing.T) {
	s := newShop(t, `CREATE TABLE secrets (id int PRIMARY KEY, v text); ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
		CREATE VIEW exempt AS TABLE secrets; CREATE VIEW invoker WITH (security_invoker) AS TABLE secrets;
		CREATE VIEW owned AS TABLE secrets; CREATE VIEW nested AS TABLE owned`)
	url := roleWith(s, `CREATE ROLE %[1]s_owner; ALTER VIEW owned OWNER TO %[1]s_owner; GRANT SELECT ON ALL TABLES IN SCHEMA public TO %[1]s, %[1]s_owner`)
	requireWarnings(s, url, "row security applies", map[string]bool{
		"mode: read-through, table: secrets":                                     true,
		"mode: read-through, table: invoker":                                     true,
		"mode: read-through, table: owned":                                       true,
		"mode: read-through, table: nested":                                      true,
		"mode: read-through, table: exempt":                                      false,
		"mode: read-through, depends_on: [], query: 'SELECT id, v FROM secrets'": true,
		"mode: read-through, depends_on: [], query: 'SELECT id, v FROM exempt'":  false,
	})
}

func TestCheckWarnsOfAnAbsentSynchronousStandby(t *testing.T) {
	t.Parallel()
	db := testenv.StartPostgres(t).NewDatabase(t, products)
	s := tune(rig.New(rig.Postgres(t, db)))
	warns := func() bool {
		out, _ := rig.Run(t, "check", "--config", s.Map(stock).Save())
		return strings.Contains(out, "no standby is connected")
	}
	require.False(t, warns())
	db.DB.MustExec("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
	db.DB.MustExec("SELECT pg_reload_conf()")
	rig.Eventually(t, "check warns", warns)
}
