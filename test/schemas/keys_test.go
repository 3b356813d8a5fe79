package schemas

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/test/internal/rig"
)

type keyColumn struct{ declared, pattern, stored, canonical, other string }

func (k keyColumn) schema() string {
	return fmt.Sprintf("CREATE TABLE a (id %s PRIMARY KEY, v int); INSERT INTO a VALUES ('%s', 1);", k.declared, k.stored)
}

func (k keyColumn) mappings() []string {
	return []string{
		`{key: "a:` + k.pattern + `", table: a, value: v, mode: write-through, create: true, delete: true, missing_ttl: 1h}`,
		`{key: "q:` + k.pattern + `", query: "SELECT id, v FROM a", value: v, mode: read-through, depends_on: [{table: a, key: {id: id}}]}`,
		`{key: "o:` + k.pattern + `", table: a, mode: cache-aside, fill_wait: 0}`,
	}
}

func (k keyColumn) run(p *rig.Proxy) {
	key, other := "a:"+k.canonical, "a:"+k.other
	warm := func(want string) {
		p.Expect(want, "GET", other)
		p.Warm(key, want)
	}
	warm("1")
	p.Warm("q:"+k.canonical, "1")
	p.Direct("SET", "o:"+k.canonical, "object")
	p.Expect("object", "GET", "o:"+k.other)
	p.Expect("2", "INCR", other)
	warm("2")
	p.Expect(rig.Nil, "GET", "o:"+k.other)
	if p.Server != nil {
		p.Exec("SET LOCAL DateStyle = 'German'; UPDATE a SET v = 3")
	} else {
		p.Exec("UPDATE a SET v = 3")
	}
	p.Sync()
	warm("3")
	p.Expect("3", "GET", "q:"+k.other)
	p.Expect("1", "DEL", other)
	warm(rig.Nil)
	p.Expect("OK", "SET", other, 4)
	warm("4")
	p.Run(0, "audit")
}

func TestEachKeyTypeHasOneKeyForARow(t *testing.T) {
	t.Parallel()
	const types = "CREATE EXTENSION citext; CREATE DOMAIN code AS varchar(8); CREATE TYPE state AS ENUM ('new');"
	for _, k := range []keyColumn{
		{"citext", "{id}", "Ann@Example.org", "ann@example.org", "ann@example.ORG"},
		{"char(8)", "{id}", "AB12", "AB12", "AB12    "},
		{"date", "{id}", "2026-03-01", "2026-03-01", "2026-03-01"},
		{"inet", "{id...}", "2001:db8::1", "2001:db8::1", "2001:DB8:0::1"},
		{"cidr", "{id}", "10.0.0.0/8", "10.0.0.0/8", "10.0.0.0/8"},
		{"text", "{id...}", "urn:isbn:1", "urn:isbn:1", "urn:isbn:1"},
		{"numeric(20)", "{id}", "18446744073709551615", "18446744073709551615", "018446744073709551615"},
		{"numeric(9,2)", "{id}", "1.5", "1.5", "1.500"},
		{"code", "{id}", "A-1", "A-1", "A-1"},
		{"state", "{id}", "new", "new", "new"},
		{"boolean", "{id}", "t", "true", "1"},
	} {
		t.Run(k.declared, func(t *testing.T) {
			p := onPostgres(t, types+k.schema(), k.mappings()...)
			p.Run(0, "check")
			k.run(p)
			p.Expect("[4 nil]", "MGET", "a:"+k.other, "a:nothing")
		})
	}
	for _, k := range []keyColumn{
		{"text COLLATE NOCASE", "{id}", "Ann", "ann", "ANN"},
		{"date", "{id}", "2026-03-01", "2026-03-01", "2026-03-01"},
	} {
		t.Run("SQLite's "+k.declared, func(t *testing.T) {
			t.Parallel()
			k.run(serve(tune(rig.OnSQLite(t, bystanders+k.schema()), k.mappings()...)))
		})
	}
}

func TestUnderANondeterministicCollationOnlyTheStoredSpellingIsServed(t *testing.T) {
	p := onPostgres(t, `CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
		CREATE TABLE a (id text COLLATE loose PRIMARY KEY, v int); INSERT INTO a VALUES ('José', 1)`, byID)
	p.Warm("a:José", "1")
	c := p.Dial(t)
	c.Like("GET a:jose", "-REJECTED *spells the key otherwise")
	c.Fails("SET a:jose 2", "REJECTED")
	c.Like("MGET a:José a:Ann", "[1 nil]")
	require.Equal(t, 1, p.Number("SELECT v FROM a"))

	aside := p.Map(`{key: "o:{id}", table: a, mode: cache-aside}`)
	aside.InstallTriggers()
	out, _ := aside.Run(0, "check")
	require.Contains(t, out, "a change of any row invalidates the keys of every {id}")
}
