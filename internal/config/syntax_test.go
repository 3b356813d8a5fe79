package config

import (
	"math/rand"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestHowAFileIsSavedMakesNoDifference(t *testing.T) {
	clean := readFile(t, "testdata/full.yaml")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"trailing blanks":  strings.ReplaceAll(clean, "\n", " \t\n"),
		"no final newline": strings.TrimSpace(clean),
		"single quotes":    strings.ReplaceAll(clean, `"`, "'"),
		"no quotes":        strings.ReplaceAll(clean, `"`, ""),
		"quoted scalars":   strings.NewReplacer(": true", `: "true"`, "pool: 5", `pool: "5"`).Replace(clean),
		"yes and no":       strings.NewReplacer("true", "Yes", "false", "no", "off", "OFF").Replace(clean),
		"document marks":   "--- " + clean + "---\n",
		"odd comments":     "# “caf\xe9”\u00a0" + clean,
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, mustParse(t, clean, nil), mustParse(t, text, nil))
		})
	}
}

func checkUsableOrExplained(t *testing.T, text string) {
	t.Helper()
	c, err := parse(text, env{"A": "a"})
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			require.Regexp(t, `^c\.yaml:[1-9]\d*: \S`, line, text)
		}
		return
	}
	require.NotContains(t, []string{c.Listen, c.Cache.URL, c.Database.URL}, "", text)
	require.Greater(t, c.Queue.ReadTimeout, c.Queue.ReadWait, text)
	for _, m := range c.Mappings {
		require.NotContains(t, []string{m.Key, m.Table + m.Query, string(m.Mode)}, "", text)
		require.NotEqual(t, m.Value == "", m.Fields == nil, text)
		require.Positive(t, m.TTL, text)
	}
}

func TestADamagedFileIsUsableOrExplained(t *testing.T) {
	clean := readFile(t, "testdata/full.yaml")
	rng := rand.New(rand.NewSource(1))
	scraps := []string{"", " ", "\n", "\t", ":", "- ", "#", "{", "]", `"`, "&a ", "*a", "<<: ", "${A}", "~", "!", "0", "\xff"}
	for range 1000 {
		data := []byte(clean)
		for range 1 + rng.Intn(2) {
			at := rng.Intn(len(data) - 8)
			data = slices.Replace(data, at, at+rng.Intn(8), []byte(scraps[rng.Intn(len(scraps))])...)
		}
		checkUsableOrExplained(t, string(data))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(readFile(f, "testdata/full.yaml"))
	f.Add("x-a: &a {<<: *a, depth: '${A:-1}'}\nqueue: *a" + required)
	f.Fuzz(checkUsableOrExplained)
}
