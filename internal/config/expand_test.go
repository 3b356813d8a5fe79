package config

import (
	"math/rand"
	"net/url"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tableOf(t *testing.T, text string, e env) string {
	t.Helper()
	c := mustParse(t, "mappings:\n  - key: s:{id}\n    value: v\n    mode: read-through\n    table: "+text+required, e)
	return c.Mappings[0].Table
}

func TestVariablesExpandInValues(t *testing.T) {
	e := env{"A": "a", "EMPTY": "", "NESTED": "${A}", "YAML": "x\nlisten: 1 # ]}'\""}
	for text, want := range map[string]string{
		"${A}_${A}":     "a_a",
		"'${A}'":        "a",
		"t${EMPTY}":     "t",
		"${A:-b}":       "a",
		"${EMPTY:-b}":   "b",
		"${ABSENT:-b}":  "b",
		"t${ABSENT:-}":  "t",
		"$${A}${A}":     "${A}a",
		"a$b$$c":        "a$b$$c",
		"t # ${ABSENT}": "t",
		"${NESTED}":     "${A}",
		"${YAML}":       e["YAML"],
	} {
		assert.Equal(t, want, tableOf(t, text, e), text)
	}
}

func TestVariablesServeEveryType(t *testing.T) {
	c := mustParse(t, "admin: ${ADMIN}\nqueue:\n  shards: ${N}\n  read_wait: ${N}ms\nlimits:\n  value_size: ${SIZE:-1KiB}"+required,
		env{"ADMIN": "off", "N": "3"})
	assert.Empty(t, c.Admin)
	assert.Equal(t, 3, c.Queue.Shards)
	assert.Equal(t, 3*time.Millisecond, c.Queue.ReadWait)
	assert.Equal(t, 1024, c.Limits.ValueSize)
}

func TestCredentialsReachTheDriversIntact(t *testing.T) {
	const text = `cache:
  url: redis://${USER}:${PASSWORD}@${HOST}/0
database:
  url: postgres://${USER}:${PASSWORD}@${HOST}/shop?application_name=${PASSWORD}&${OPTIONS}`
	rng, alphabet := rand.New(rand.NewSource(1)), []rune(`@/:#?% +&=${}'"\aZ0é`)
	random := func() string {
		runes := make([]rune, 1+rng.Intn(8))
		for i := range runes {
			runes[i] = alphabet[rng.Intn(len(alphabet))]
		}
		return string(runes)
	}
	for range 300 {
		user, password := random(), random()
		c := mustParse(t, text, env{"USER": user, "PASSWORD": password, "HOST": "db.test:7", "OPTIONS": "sslmode=disable"})

		r, err := redis.ParseURL(c.Cache.URL)
		require.NoError(t, err)
		require.Equal(t, []string{user, password, "db.test:7"}, []string{r.Username, r.Password, r.Addr})

		p, err := pq.NewConfig(c.Database.URL)
		require.NoError(t, err)
		require.Equal(t, []string{user, password, password, "db.test", "disable"},
			[]string{p.User, p.Password, p.ApplicationName, p.Host, string(p.SSLMode)})
	}
}

func TestURLsAreOtherwiseTakenAsTheyAre(t *testing.T) {
	for _, want := range []string{
		"postgres://u:p%40ss@h/shop?sslmode=disable",
		"postgresql://h:5432/shop?user=me@server&sslrootcert=system",
		"postgres:///shop?host=/run/postgresql",
		"sqlite:/data/my shop.db",
	} {
		c, err := Parse("etc/c.yaml", []byte("cache: {url: embedded}\ndatabase:\n  url: ${URL}"), env{"URL": want}.lookup)
		require.NoError(t, err)
		assert.Equal(t, want, c.Database.URL)
	}
}

func TestASocketURLTakesAPassword(t *testing.T) {
	c := mustParse(t, "cache:\n  url: unix://:${P}@${SOCKET}\ndatabase: {url: 'sqlite:a'}", env{"P": "a/b", "SOCKET": "/run/redis@1.sock"})
	u, err := url.Parse(c.Cache.URL)
	require.NoError(t, err)
	password, _ := u.User.Password()
	assert.Equal(t, []string{"a/b", "/run/redis@1.sock"}, []string{password, u.Path})
}
