package command

import (
	"slices"
	"strconv"

	"lockstep/backend"
	"lockstep/internal/resp"
)

// hscan answers in one step, as Redis does for a small hash.
func hscan(c call) (Plan, error) {
	if !isCursor(c.args[2]) {
		return Plan{}, errCursor
	}
	opts, invalid := parseScanOptions(c.args[3:])
	names := c.keys[0].Mapping().Columns
	// Match here, so that a long pattern costs its own client time, and not a shared worker.
	matches := make([]bool, len(names))
	for column, name := range names {
		matches[column] = invalid == nil && matchGlob(opts.pattern, name)
	}
	return c.read(hashKind, func(v backend.Value, w *resp.Writer) error {
		if v != nil && invalid != nil { // Redis looks at the options only once it has found the key.
			return invalid
		}
		columns := slices.DeleteFunc(present(v), func(column int) bool { return !matches[column] })
		w.Array(2)
		w.Bulk("0")
		if opts.noValues {
			w.Array(len(columns))
		} else {
			w.Array(2 * len(columns))
		}
		for _, column := range columns {
			w.Bulk(names[column])
			if !opts.noValues {
				w.Bulk(v[column].String)
			}
		}
		return nil
	})
}

// isCursor follows C's strtoul, which takes a sign, and takes an empty string for 0.
func isCursor(arg []byte) bool {
	if arg = beforeNUL(arg); len(arg) == 0 {
		return true
	}
	if arg[0] == '+' || arg[0] == '-' {
		arg = arg[1:]
	}
	_, err := strconv.ParseUint(string(arg), 10, 64)
	return err == nil
}

type scanOptions struct {
	pattern  []byte
	noValues bool
}

func parseScanOptions(args [][]byte) (scanOptions, error) {
	opts := scanOptions{pattern: []byte("*")}
	for len(args) > 0 {
		switch word := option(args[0]); {
		case word == "novalues":
			opts.noValues, args = true, args[1:]
		case word == "match" && len(args) > 1:
			opts.pattern, args = args[1], args[2:]
		case word == "count" && len(args) > 1:
			count, ok := parseInt(args[1])
			if !ok {
				return opts, errNotInteger
			}
			if count < 1 {
				return opts, ErrSyntax
			}
			args = args[2:]
		default:
			return opts, ErrSyntax
		}
	}
	return opts, nil
}
