package command

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func TestRepliesAndEffectsAreThoseOfRedis(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *world, redis *server) {
		g := newGenerator(1)
		later := !strings.Contains(string(redis.do(words("INFO server"))), "redis_version:7.0.")
		for _, s := range All() {
			require.Contains(t, shapes, s.Name)
			if strings.HasSuffix(s.Name, "float") && runtime.GOARCH != "amd64" {
				continue // Redis's long double has another width there.
			}
			served := 0
			for range 150 * len(strings.Fields(shapes[s.Name])) {
				args := g.command(s)
				keys := w.keys(args)
				g.scramble(w, keys)
				load, before := cache(w, keys), maps.Clone(w.rows)
				got := w.do(args)
				if differsByDesign(w, args, got) {
					continue
				}
				want := string(redis.do(append(load, args)...))
				if later && changedAfter70(args, want) {
					continue
				}
				require.Equal(t, want, got, "%q on %v", args, before)
				for _, key := range keys {
					if held := redis.holds(key); len(held) > 0 || !mayExpire(args) {
						require.Equal(t, held, maps.Collect(contents(w, key)), "%q on %v", args, before)
					}
				}
				if got[0] != '-' {
					served++
				}
			}
			require.Greater(t, served, 30, s.Name)
		}
	})
}

// differsByDesign recognizes the writes that only a mapping's fixed type and fields forbid.
func differsByDesign(w *world, args [][]byte, reply string) bool {
	name := string(args[0])
	if strings.HasPrefix(reply, "-REJECTED") {
		return slices.ContainsFunc(args, func(arg []byte) bool { return string(arg) == "Name" || string(arg) == "other" })
	}
	if _, err := w.prepare(args); !errors.Is(err, errWrongType) {
		return false
	}
	ignoresType := slices.Contains([]string{"set", "setex", "psetex", "setnx", "mset", "msetnx"}, name)
	return slices.ContainsFunc(w.keys(args), func(key Key) bool {
		return key.Mapping().Hash != (name[0] == 'h') && (ignoresType || !w.rows[key].Exists())
	})
}

// changedAfter70 recognizes the malformed commands that later servers judge differently: they parse
// cursors another way, and Valkey checks GETEX's expiry before it looks at the key.
func changedAfter70(args [][]byte, reply string) bool {
	switch string(args[0]) {
	case "hscan":
		return len(args) > 2 && slices.Contains([]string{"", "-1", "\t1"}, string(args[2]))
	case "getex":
		return strings.HasPrefix(reply, "-ERR invalid expire time") || strings.HasPrefix(reply, "-ERR value is not an integer")
	}
	return false
}

func mayExpire(args [][]byte) bool {
	return strings.Contains(shapes[string(args[0])], "time") || slices.ContainsFunc(args, func(arg []byte) bool {
		_, timed := timeUnits[option(arg)]
		return timed
	})
}

func TestAHitIsTheRightAnswerWhateverIsCached(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *world, redis *server) {
		g := newGenerator(2)
		for _, s := range slices.DeleteFunc(All(), func(s *Spec) bool { return !s.Relays() }) {
			hits := 0
			for range 300 {
				args := g.command(s)
				keys := w.keys(args)
				g.scramble(w, keys)
				evicted := w.keyOf([]byte(g.draw("key")[0]))
				cached := slices.DeleteFunc(slices.Clone(keys), func(k Key) bool { return k == evicted || !w.rows[k].Exists() })
				reply := redis.do(append(cache(w, cached), args)...)
				if s.Hit(args, reply) {
					hits++
					require.Len(t, cached, len(keys), "%q: %q", args, reply)
					require.False(t, resp.IsError(reply))
					require.Equal(t, w.do(args), string(reply), "%q", args)
					require.False(t, w.plan.Writes)
				}
			}
			require.Greater(t, hits, 10, s.Name)
		}
	})
}

func TestSplitAndMergeAnswerAsTheWholeCommand(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, w *world, redis *server) {
		g := newGenerator(3)
		for _, s := range slices.DeleteFunc(All(), func(s *Spec) bool { return !s.Splits() }) {
			for range 300 {
				args := g.command(s)
				keys := w.keys(args)
				var mapped []bool
				for _, key := range keys {
					mapped = append(mapped, strings.HasSuffix(key.Name(), "1"))
				}
				ours, theirs := s.Split(args, mapped)
				require.Equal(t, slices.Contains(mapped, true) || s.dangles(args), ours != nil, "%q", args)
				if ours == nil || theirs == nil {
					continue
				}
				g.scramble(w, keys)
				load := cache(w, keys)
				want := redis.do(append(load, args)...)
				wantAfter := redis.do(words("MGET s:1 s:2 s:3 h:1 h:2"))
				out := resp.Writer{RESP3: w.resp3}
				s.Merge(&out, mapped, redis.do(append(load, ours)...), redis.do(theirs))
				require.Equal(t, string(want), string(out.Buf), "%q", args)
				require.Equal(t, wantAfter, redis.do(words("MGET s:1 s:2 s:3 h:1 h:2")), "%q", args)
			}
		}
	})
}

func TestArityAndKeysAgreeWithCOMMAND(t *testing.T) {
	redis := startServer(t, false)
	for _, s := range All() {
		info := resp.Elements(resp.Elements(redis.do(toArgs("COMMAND", "INFO", s.Name)))[0])
		require.Equal(t, resp.Int(info[1]), s.arity, s.Name)
		require.False(t, s.Relays() && !strings.Contains(string(info[2]), "readonly"), s.Name)
		args := toArgs(s.Name)
		for _, word := range words("a b c d e f") {
			if args = append(args, word); !s.Accepts(len(args)) || s.dangles(args) {
				continue
			}
			var want, got []string
			for _, key := range resp.Elements(redis.do(append(words("COMMAND GETKEYS"), args...))) {
				want = append(want, string(resp.Text(key)))
			}
			for _, i := range s.Keys(nil, args) {
				got = append(got, string(args[i]))
			}
			require.Equal(t, want, got, "%q", args)
		}
	}
}
