package config

import (
	"fmt"
	"regexp"
	"strings"
)

// piece is a stretch of a value: text from the file, or what a variable gave.
type piece struct {
	text       string
	isVariable bool
}

var variablePattern = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// expand looks up the ${NAME} and ${NAME:-default} in s. What a variable gives is
// never scanned again.
func expand(s string, lookupEnv func(string) (string, bool)) (pieces []piece, problems []string) {
	for {
		start := strings.Index(s, "${")
		if start < 0 {
			return append(pieces, piece{text: s}), problems
		}
		if start > 0 && s[start-1] == '$' {
			pieces, s = append(pieces, piece{text: s[:start] + "{"}), s[start+len("${"):]
			continue
		}
		pieces, s = append(pieces, piece{text: s[:start]}), s[start:]

		match := variablePattern.FindStringSubmatch(s)
		if match == nil || !strings.HasPrefix(s, match[0]) || strings.Contains(match[2], "${") {
			return nil, append(problems, `a "${" starts no variable; write ${NAME} or ${NAME:-default}, not nested, or "$${" for a literal "${"`)
		}
		name := match[1]
		text, found := lookupEnv(name)
		if fallback, ok := strings.CutPrefix(match[2], ":-"); ok && text == "" {
			text = fallback
		} else if !found {
			problems = append(problems, fmt.Sprintf("the environment variable %s is not set; set it, or write ${%[1]s:-default}", name))
		}
		pieces, s = append(pieces, piece{text: text, isVariable: true}), s[len(match[0]):]
	}
}

func join(pieces []piece) string {
	var b strings.Builder
	for _, p := range pieces {
		b.WriteString(p.text)
	}
	return strings.TrimSpace(b.String())
}
