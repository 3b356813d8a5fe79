package command

import "lockstep/internal/resp"

type mergeFunc func(w *resp.Writer, mapped []bool, ours, theirs []byte)

// Splits reports whether the command takes mapped and unmapped keys together.
func (s *Spec) Splits() bool { return s.merge != nil }

// Split makes one command for the mapped keys and one for the rest. mapped is parallel to Keys.
// A side with no keys is nil. An MSET that lacks its last value stays whole as ours, for Prepare to refuse:
// split, its sound half would take effect.
func (s *Spec) Split(args [][]byte, mapped []bool) (ours, theirs [][]byte) {
	if s.dangles(args) {
		return args, nil
	}
	for i, isMapped := range mapped {
		side := &theirs
		if isMapped {
			side = &ours
		}
		if *side == nil {
			*side = [][]byte{args[0]}
		}
		*side = append(*side, args[1+i*s.stride:][:s.stride]...)
	}
	return ours, theirs
}

// Merge writes the reply to a command that was split, given the successful replies to both of its parts.
func (s *Spec) Merge(w *resp.Writer, mapped []bool, ours, theirs []byte) {
	s.merge(w, mapped, ours, theirs)
}

func mergeOK(w *resp.Writer, _ []bool, _, _ []byte) { w.Status("OK") }

func mergeCounts(w *resp.Writer, _ []bool, ours, theirs []byte) {
	w.Int(int64(resp.Int(ours) + resp.Int(theirs)))
}

func mergeValues(w *resp.Writer, mapped []bool, ours, theirs []byte) {
	ours, theirs = inside(ours), inside(theirs)
	w.Array(len(mapped))
	for _, isMapped := range mapped {
		var value []byte
		if isMapped {
			value, ours = resp.Cut(ours)
		} else {
			value, theirs = resp.Cut(theirs)
		}
		if resp.IsNull(value) {
			w.Null() // The part may have come in the other protocol.
		} else {
			w.Raw(value)
		}
	}
}
