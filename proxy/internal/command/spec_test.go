package command

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func TestLookupIgnoresOnlyASCIICase(t *testing.T) {
	for _, s := range All() {
		assert.Same(t, s, Lookup([]byte(s.Name)))
		assert.Same(t, s, Lookup([]byte(strings.ToUpper(s.Name))))
	}
	for _, name := range []string{"", "ge", "get\x00", "\x07et", "lpush", "unlin\u212a", strings.Repeat("get", 20)} {
		assert.Nil(t, Lookup([]byte(name)), name)
	}
}

func TestTheHitPathDoesNotAllocate(t *testing.T) {
	for line, text := range map[string]string{
		"GET k":     "$1\r\nv\r\n",
		"MGET k l":  "*2\r\n$1\r\nv\r\n$0\r\n\r\n",
		"HGET k f":  "$1\r\nv\r\n",
		"HGETALL k": "%1\r\n$1\r\nf\r\n$1\r\nv\r\n",
	} {
		args, reply, keys, hit := words(line), []byte(text), make([]int, 0, 2), false
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			s := Lookup(args[0])
			hit = s.Accepts(len(args)) && len(s.Keys(keys, args)) > 0 && s.Hit(args, reply)
		}), line)
		assert.True(t, hit, line)
	}
}

func TestACachedCopysTTLIsNeverRelayed(t *testing.T) {
	for _, s := range append([]*Spec{Lookup([]byte("getex"))}, expiryCommands...) {
		assert.False(t, s.Relays(), s.Name)
		assert.False(t, s.Hit(toArgs(s.Name, "k"), []byte(":1\r\n")), s.Name)
	}
}

func TestAnOddMSETIsRefusedWhole(t *testing.T) {
	args := words("MSET s:1 v plain")
	s := Lookup(args[0])
	ours, theirs := s.Split(args, []bool{true, false})
	assert.Nil(t, theirs)
	_, err := s.Prepare(ours, nil)
	assert.Equal(t, WrongArity("mset"), err)
}

func TestMergeSpeaksTheClientsProtocol(t *testing.T) {
	out := resp.Writer{RESP3: true}
	Lookup([]byte("mget")).Merge(&out, []bool{false, true}, []byte("*1\r\n$1\r\nv\r\n"), []byte("*1\r\n$-1\r\n"))
	assert.Equal(t, "*2\r\n_\r\n$1\r\nv\r\n", string(out.Buf))
}

func FuzzEveryCommandGivesOneReply(f *testing.F) {
	g := newGenerator(4)
	for _, s := range All() {
		f.Add(bytes.Join(g.command(s), []byte(" ")), uint64(len(s.Name)))
	}
	w := newWorld(f)
	f.Fuzz(func(t *testing.T, line []byte, seed uint64) {
		args := bytes.Split(line, []byte(" "))
		s := Lookup(args[0])
		if s == nil || s.Name == "setrange" && len(args) > 2 && len(args[2]) > 5 && len(args[2]) < 10 {
			return // Such an offset is valid, and pads with up to 512 MB.
		}
		g := newGenerator(seed)
		for _, i := range s.Keys(nil, args) {
			args[i] = []byte(g.draw("key")[0])
		}
		w.t = t
		g.scramble(w, w.keys(args))
		_, rest := resp.Cut([]byte(w.do(args)))
		require.Empty(t, rest)
	})
}
