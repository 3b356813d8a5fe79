package lua

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/internal/resp"
)

func answering(frame string) func([][]byte, bool) ([]byte, error) {
	return func([][]byte, bool) ([]byte, error) { return []byte(frame), nil }
}

func generous() Call {
	return Call{Command: answering("$3\r\n100\r\n"), Timeout: time.Minute, Memory: 64 << 20}
}

func run(t *testing.T, source string, call Call) (string, error) {
	t.Helper()
	script, err := Compile([]byte(source))
	require.NoError(t, err, source)
	var w resp.Writer
	err = script.Run(call, &w)
	return string(w.Buf), err
}

func TestCommandErrorPassesEveryHandler(t *testing.T) {
	lost, calls, call := errors.New("lost"), 0, generous()
	call.Command = func([][]byte, bool) ([]byte, error) {
		calls++
		return nil, lost
	}
	_, err := run(t, `pcall(xpcall, function() redis.pcall('A') end, function() redis.call('B') end) redis.call('C')`, call)
	assert.Same(t, lost, err)
	assert.Equal(t, 1, calls)
}

func TestPanicBecomesAnErrorThatPcallCannotHide(t *testing.T) {
	call := generous()
	call.Command = func([][]byte, bool) ([]byte, error) { panic("broken") }
	_, err := run(t, `pcall(redis.call, 'A') return 1`, call)
	assert.IsType(t, Error(""), err)
	assert.ErrorContains(t, err, "broken")
}

func TestFailedRunKeepsEarlierReplies(t *testing.T) {
	for _, source := range []string{`return {err = 'NO way'}`, `local t = {} t[1], t[2] = t, t return t`} {
		script, err := Compile([]byte(source))
		require.NoError(t, err)
		call, w := generous(), resp.Writer{Buf: []byte("+OK\r\n")}
		call.Memory = 1 << 16
		assert.Error(t, script.Run(call, &w))
		assert.Equal(t, "+OK\r\n", string(w.Buf))
	}
}

func TestRareFramesConvert(t *testing.T) {
	for frame, want := range map[string]string{
		"#t\r\n":                     ":1\r\n",
		"(123\r\n":                   "$3\r\n123\r\n",
		"=6\r\ntxt:hi\r\n":           "$2\r\nhi\r\n",
		"|1\r\n+a\r\n+b\r\n:7\r\n":   ":7\r\n",
		"*2\r\n!3\r\nE x\r\n*-1\r\n": "*2\r\n-E x\r\n$-1\r\n",
	} {
		call := generous()
		call.Command = answering(frame)
		reply, err := run(t, `return redis.call('A')`, call)
		assert.NoError(t, err)
		assert.Equal(t, want, reply)
	}
}

func TestRunsShareNothing(t *testing.T) {
	// The garbage forces censuses, which must leave what is shared alone.
	script, err := Compile([]byte(`
		local seen, libraries = #KEYS + #ARGV, {_G, getmetatable(_G), getmetatable(''), string, redis, cjson, struct, pairs}
		for i = 1, #libraries - 1 do
			local t = libraries[i]
			assert(not pcall(rawset, t, 'x', 1) and not pcall(setmetatable, t, {}) and not pcall(table.insert, t, 1))
		end
		for i = 1, 100 do KEYS[1], ARGV[1] = ('x'):rep(1000), 1 end
		return seen`))
	require.NoError(t, err)
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() {
			call, w := generous(), resp.Writer{}
			call.Memory = 32 << 10
			assert.NoError(t, script.Run(call, &w))
			assert.Equal(t, ":0\r\n", string(w.Buf))
		})
	}
	runs.Wait()
}

func TestAbsentFeaturesSaySo(t *testing.T) {
	for name := range strings.FieldsSeq("load loadstring getfenv module package coroutine newproxy _printregs") {
		_, err := run(t, "return "+name, generous())
		assert.ErrorContains(t, err, "nonexistent global variable '"+name+"'")
	}
	_, err := run(t, "return cmsgpack.pack(1)", generous())
	assert.ErrorContains(t, err, "cmsgpack is not available")
}

func TestNoWritesIsReported(t *testing.T) {
	for source, want := range map[string]bool{
		"#!lua flags=allow-oom,no-writes\n": true, "#!lua flags=allow-oom\n": false, "--flags=no-writes": false,
	} {
		script, err := Compile([]byte(source))
		require.NoError(t, err)
		assert.Equal(t, want, script.NoWrites(), source)
	}
}

func TestCompileRefusesBadSource(t *testing.T) {
	for source, want := range map[string]string{
		"\nreturn +":                         "user_script:2: syntax error near '+'",
		"if x then":                          "near '<eof>'",
		"break":                              "no loop to break",
		"return 1e+x":                        "malformed number",
		"goto a ::a::":                       "goto",
		"return function() return ... end":   "outside a vararg function",
		"return " + strings.Repeat("(", 1e6): "tokens",
		"return " + strings.Repeat("not ", 5000) + "1":                                    "syntax levels",
		"return f" + strings.Repeat("()", 5000):                                           "syntax levels",
		strings.Repeat("do ", 5000) + strings.Repeat("end ", 5000):                        "syntax levels",
		strings.Repeat("local a ", 201):                                                   "local variables",
		strings.Repeat("return function(a, b, c, d) ", 300) + strings.Repeat("end ", 300): "in scope",
	} {
		_, err := Compile([]byte(source))
		assert.IsType(t, Error(""), err)
		assert.ErrorContains(t, err, want)
	}
}

// survive checks that any source gives one whole reply or an error, and trips nothing inside.
func survive(t *testing.T, source string, argv ...[]byte) {
	script, err := Compile([]byte(source))
	var w resp.Writer
	if err == nil {
		err = script.Run(Call{Args: argv, Command: answering(":1\r\n"), Timeout: 5 * time.Millisecond, Memory: 1 << 20}, &w)
	}
	if err != nil {
		require.NotContains(t, err.Error(), "runtime error", source)
		require.NotContains(t, err.Error(), "internal error", source)
		require.Empty(t, w.Buf, source)
		return
	}
	_, rest := resp.Cut(w.Buf)
	require.Empty(t, rest, source)
}

func TestMutatedScriptsTripNothing(t *testing.T) {
	scripts, r := corpus(t), rand.New(rand.NewPCG(5, 5))
	for range 1500 {
		words, donor := strings.Split(scripts[r.IntN(len(scripts))], " "), strings.Fields(scripts[r.IntN(len(scripts))])
		words[r.IntN(len(words))] = donor[r.IntN(len(donor))]
		survive(t, strings.Join(words, " "))
	}
}

func TestLibrariesTakeAnyArguments(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	values := strings.Fields(`nil, 0, 1, -1, 2^63, -2^63, 0/0, '', 'a%', '%d', {}, {3,nil,1}, type, true, _G,`)
	for _, library := range []string{"_G", "string", "table", "math", "bit", "cjson", "redis"} {
		for name := range field(globals, str(library)).(*table).all {
			for range 25 {
				survive(t, "return "+library+"."+string(name.(str))+"("+strings.TrimSuffix(randomText(r, 4, values...), ",")+")")
			}
		}
	}
}

func FuzzScript(f *testing.F) {
	for _, source := range corpus(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) { survive(t, source) })
}

func FuzzLibraryParsers(f *testing.F) {
	f.Add([]byte(`{"a":[1,"\u00e9"]}`), []byte(`(%b[])%f[}]%5.2s`))
	f.Fuzz(func(t *testing.T, text, pattern []byte) {
		survive(t, `local s, p = ARGV[1], ARGV[2]
			return {tonumber(s), pcall(cjson.decode, s), pcall(string.gsub, s, p, p), pcall(string.format, p, s, 1)}`, text, pattern)
	})
}

func BenchmarkRun(b *testing.B) {
	script, err := Compile([]byte(`
		local left = tonumber(redis.call('GET', KEYS[1]))
		if left < tonumber(ARGV[1]) then
			return redis.error_reply('SOLDOUT ' .. KEYS[1])
		end
		return redis.call('DECRBY', KEYS[1], ARGV[1])`))
	require.NoError(b, err)
	call, w := generous(), resp.Writer{}
	call.Keys, call.Args = [][]byte{[]byte("stock:1")}, [][]byte{[]byte("2")}
	b.ReportAllocs()
	for b.Loop() {
		w.Buf = w.Buf[:0]
		if err := script.Run(call, &w); err != nil {
			b.Fatal(err)
		}
	}
}
