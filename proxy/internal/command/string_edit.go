package command

import (
	"lockstep/backend"
	"lockstep/internal/resp"
)

var stringEdits = []*Spec{
	{Name: "append", arity: 3, prepare: appendTo,
		doc: "Appends to the value, and replies with the length that the database stored."},
	{Name: "setrange", arity: 4, prepare: setrange,
		doc: "Overwrites part of the value, and replies as APPEND does. Pads with NUL, which PostgreSQL's text rejects."},
}

// maxString is Redis's default proto-max-bulk-len.
const maxString = 512 << 20

func appendTo(c call) (Plan, error) {
	target, err := c.editable(stringKind)
	if err != nil {
		return Plan{}, err
	}
	suffix := c.args[2]
	return editString(target, func(old string) (string, error) {
		if len(old)+len(suffix) > maxString {
			return "", errTooLong
		}
		return old + string(suffix), nil
	}), nil
}

func setrange(c call) (Plan, error) {
	offset, ok := parseInt(c.args[2])
	switch {
	case !ok:
		return Plan{}, errNotInteger
	case offset < 0:
		return Plan{}, errOffset
	}
	target, err := c.editable(stringKind)
	patch := c.args[3]
	switch {
	case err != nil:
		return Plan{}, err
	case len(patch) == 0: // Redis neither pads nor creates the key, at any offset.
		return strlen(c)
	case offset > int64(maxString-len(patch)):
		return Plan{}, errTooLong
	}
	return editString(target, func(old string) (string, error) {
		patched := make([]byte, max(len(old), int(offset)+len(patch)))
		copy(patched, old)
		copy(patched[offset:], patch)
		return string(patched), nil
	}), nil
}

func editString(target cell, edit func(old string) (string, error)) Plan {
	return Plan{Writes: true, Rereads: true, Run: func(rows backend.Rows, w *resp.Writer) error {
		edited, err := edit(target.get(rows).String)
		if err != nil {
			return err
		}
		if err := target.set(rows, edited); err != nil {
			return err
		}
		w.Int(int64(len(target.get(rows).String)))
		return nil
	}}
}
