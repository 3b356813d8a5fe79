package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// slip is a mistake that shows in the text of one line.
type slip struct {
	pattern *regexp.Regexp
	message string
}

// lookalikes are sought before parsing, since YAML takes them for ordinary text.
var lookalikes = []slip{
	{regexp.MustCompile(`[^\P{Zs} ]`), "this line has a non-breaking or other special space; replace it with a plain space"},
	{regexp.MustCompile(`\p{Cf}`), "this line has an invisible character, such as a zero-width space; retype the line"},
	{regexp.MustCompile(`(^|[\s\[{,])[‘’‚“”„«»]|[’”]\s*$`), `this line has curly quotes; replace them with straight ones (")`},
	{regexp.MustCompile(`^\s*[–—−•]`), `this line starts with a typographic dash or bullet; replace it with "-"`},
	{regexp.MustCompile(`\x{FFFD}`), "this line is not valid UTF-8; save the file as UTF-8"},
}

// syntaxSlips explain a line on which the parser failed.
var syntaxSlips = []slip{
	{regexp.MustCompile(`^[ -]*\t`), "this line is indented with a tab; use spaces"},
	{regexp.MustCompile(`\w:\s+\{[^:]*\}\s*[^\s,}\]]`), `YAML reads a value that starts with "{" as a section; put the value in quotes`},
	{regexp.MustCompile(`\s[\[{].*[\w$:]\{`), `a value with braces is inside [...] or {...}; put the value in quotes`},
	{unspacedKey, needsSpace},
	{regexp.MustCompile("^```"), "this line is a Markdown code fence; remove it, and the closing one"},
	{regexp.MustCompile(`"[^"]*\\`), `a backslash starts an escape inside double quotes; use single quotes`},
}

const needsSpace = `a key runs into its value; write "key: value", with a space after the colon`

var (
	unspacedKey  = regexp.MustCompile(`^[\s-]*\w+:\S`)
	lineEnd      = regexp.MustCompile(`[ \t]*(\r\n?|\n|$)`) // YAML refuses a tab even on a blank line
	comment      = regexp.MustCompile(`(^|[ \t])#.*`)
	control      = regexp.MustCompile(`[^\P{Cc}\t]|[\p{Zl}\p{Zp}]`)
	parserPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// parseYAML returns the root of the file's one document, or nil after noting why
// there is none.
func (f *file) parseYAML(data []byte) *yaml.Node {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		f.fail(1, "the file is not text; save it as UTF-8")
		return nil
	}
	lines := strings.Split(lineEnd.ReplaceAllString(string(data), "\n"), "\n")
	for i, line := range lines {
		if control.MatchString(line) {
			f.fail(i+1, fmt.Sprintf("this line has the control character %+q; remove it, and save the file as UTF-8", control.FindString(line)))
			return nil
		}
		if message, ok := findSlip(lookalikes, line); ok {
			f.fail(i+1, message)
		}
	}
	if len(f.problems) > 0 {
		return nil
	}

	roots, err := decode(lines)
	switch {
	case err != nil:
		f.explainSyntax(lines, err)
		return nil
	case len(roots) == 0:
		f.fail(1, "the file has no settings; it needs at least cache.url and database.url")
		return nil
	case len(roots) > 1:
		f.fail(roots[1].Line, `a second YAML document starts here; remove the "---" before it`)
	}
	return roots[0]
}

// decode returns the roots of the documents that are not empty.
func decode(lines []string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n") + "\n"))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}

func (f *file) explainSyntax(lines []string, err error) {
	// The parser names the line where the enclosing block starts, or none. The one
	// at fault ends the shortest part of the file that fails in the same way.
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partErr := decode(lines[:i+1])
		return partErr != nil && partErr.Error() == err.Error()
	})
	// "key:value" is valid as text, so the parser stumbles only on the next key.
	if at > 0 && unspacedKey.MatchString(lines[at-1]) {
		at--
	}
	message, ok := findSlip(syntaxSlips, lines[at])
	if !ok {
		message = "not valid YAML (" + parserPrefix.ReplaceAllString(err.Error(), "") +
			"); check the indentation, colons, quotes and brackets on this line and the one before"
	}
	f.fail(at+1, message)
}

func findSlip(slips []slip, line string) (message string, ok bool) {
	line = comment.ReplaceAllString(line, "")
	for _, s := range slips {
		if s.pattern.MatchString(line) {
			return s.message, true
		}
	}
	return "", false
}
