package lua

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"
)

const (
	chunkName = "user_script"
	// maxTokens bounds the parser's stack and the tree, which cost some hundred bytes a token.
	maxTokens = 100_000
)

// cutShebang removes a "#!" line but not its line break, so that line numbers stay right.
func cutShebang(source []byte) (body []byte, noWrites bool, err error) {
	if !bytes.HasPrefix(source, []byte("#!")) {
		return source, false, nil
	}
	end := bytes.IndexByte(source, '\n')
	if end < 0 {
		return nil, false, Error("ERR Invalid script shebang")
	}
	first := true
	for word := range strings.FieldsSeq(string(source[:end])) {
		flags, isFlags := strings.CutPrefix(word, "flags=")
		switch {
		case first && word != "#!lua":
			return nil, false, Error("ERR Unexpected engine in script shebang: " + word)
		case !first && !isFlags:
			return nil, false, Error("ERR Unknown lua shebang option: " + word)
		case !first && flags != "":
			for flag := range strings.SplitSeq(flags, ",") {
				switch flag {
				case "no-writes":
					noWrites = true
				case "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
				default:
					return nil, false, Error("ERR Unexpected flag in script shebang: " + flag)
				}
			}
		}
		first = false
	}
	return source[end:], noWrites, nil
}

type syntaxError struct {
	line int
	text string
}

func (e syntaxError) Error() string { return fmt.Sprintf("%s:%d: %s", chunkName, e.line, e.text) }

func parseChunk(source []byte) ([]ast.Stmt, error) {
	if len(source) > maxTokens && hasTooManyTokens(source) {
		return nil, syntaxError{1, fmt.Sprintf("script has more than %d tokens", maxTokens)}
	}
	chunk, err := parse.Parse(bytes.NewReader(source), chunkName)
	var e *parse.Error
	switch {
	case !errors.As(err, &e):
		return chunk, err
	case e.Pos.Line == parse.EOF:
		return nil, syntaxError{1 + bytes.Count(source, []byte("\n")), e.Message + " near '<eof>'"}
	}
	return nil, syntaxError{e.Pos.Line, fmt.Sprintf("%s near '%s'", e.Message, replyLine(str(e.Token[:min(len(e.Token), 80)])))}
}

func hasTooManyTokens(source []byte) bool {
	scanner, lexer := parse.NewScanner(bytes.NewReader(source), chunkName), &parse.Lexer{}
	for range maxTokens + 1 {
		if token, err := scanner.Scan(lexer); err != nil || token.Type == parse.EOF {
			return false
		}
	}
	return true
}
