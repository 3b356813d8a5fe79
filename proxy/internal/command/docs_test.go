package command

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table in docs/commands.md")

func TestTheDocsShowTheTable(t *testing.T) {
	const path, begin, end = "../../../docs/commands.md", "<!-- table -->\n", "<!-- /table -->\n"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	head, rest, _ := strings.Cut(string(page), begin)
	got, tail, found := strings.Cut(rest, end)
	require.True(t, found, "the page has lost its markers")

	var want strings.Builder
	want.WriteString("| Command | On a mapped key |\n|---|---|\n")
	for _, s := range All() {
		require.NotEmpty(t, s.doc, s.Name)
		doc := s.doc
		if s.Splits() {
			doc += " Takes unmapped keys too."
		}
		fmt.Fprintf(&want, "| `%s` | %s |\n", strings.ToUpper(s.Name), doc)
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(head+begin+want.String()+end+tail), 0o644))
		return
	}
	require.Equal(t, want.String(), got, "run: go test ./proxy/internal/command -run Docs -update")
}
