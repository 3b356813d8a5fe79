package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/anishathalye/porcupine"
)

// null stands for a nil reply, which no state explains.
const null = "(nil)"

type kind string

const (
	read kind = "read"
	set  kind = "set"
	decr kind = "decr"
)

type request struct {
	kind  kind
	keys  []string
	value int64
}

type response struct {
	values    []string
	uncertain bool
}

// state is that of one key or group. Once written, a group's keys are equal.
type state struct {
	written bool
	value   int64
}

func model(initial map[string]int64) porcupine.Model {
	return porcupine.Model{
		Partition: byFirstKey,
		Init:      func() any { return state{} },
		Step: func(s, req, resp any) (bool, any) {
			return step(initial, s.(state), req.(request), resp.(response))
		},
		DescribeOperation: func(req, resp any) string { return fmt.Sprintf("%v -> %+v", req, resp) },
	}
}

func step(initial map[string]int64, s state, req request, resp response) (legal bool, next state) {
	current := func(key string) int64 {
		if s.written {
			return s.value
		}
		return initial[key]
	}
	switch req.kind {
	case set:
		return true, state{written: true, value: req.value}
	case decr:
		next = state{written: true, value: current(req.keys[0]) - 1}
		return resp.uncertain || resp.values[0] == strconv.FormatInt(next.value, 10), next
	default:
		return slices.EqualFunc(req.keys, resp.values, func(key, seen string) bool {
			return seen == strconv.FormatInt(current(key), 10)
		}), s
	}
}

func byFirstKey(ops []porcupine.Operation) [][]porcupine.Operation {
	parts := map[string][]porcupine.Operation{}
	for _, op := range withoutImpliedReads(ops) {
		key := slices.Min(op.Input.(request).keys)
		parts[key] = append(parts[key], op)
	}
	return slices.Collect(maps.Values(parts))
}

// withoutImpliedReads drops each read during which another ran from start to end, and saw the same. It can take effect
// beside that one, so the verdict stays. The search doubles with each read under way, and a stall leaves dozens.
func withoutImpliedReads(ops []porcupine.Operation) (kept []porcupine.Operation) {
	lastCall := map[string]int64{} // by keys and values, of the reads that have returned
	for _, op := range slices.SortedFunc(slices.Values(ops), func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) }) {
		if req := op.Input.(request); req.kind == read {
			seen := fmt.Sprintf("%q %q", req.keys, op.Output.(response).values)
			if call, found := lastCall[seen]; found && call >= op.Call {
				continue
			}
			lastCall[seen] = op.Call
		}
		kept = append(kept, op)
	}
	return kept
}
