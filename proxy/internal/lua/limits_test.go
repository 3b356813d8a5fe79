package lua

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEndlessScriptsRunOutOfTime(t *testing.T) {
	const spin = `local function spin() while true do end end `
	for _, source := range []string{
		`while true do end`,
		`repeat until false`,
		`for i = 1, 1, 0 do end`,
		`for _ in type, 1 do end`,
		`local function f() return f() end f()`,
		spin + `while true do pcall(spin) end`,
		spin + `pcall(spin) return 1`,
		spin + `xpcall(error, spin)`,
		spin + `xpcall(spin, spin)`,
		spin + `table.sort({1, 2}, spin)`,
		spin + `return setmetatable({}, {__index = spin}).x`,
		spin + `return ('x'):gsub('.', spin)`,
		`table.insert({}, -2^50, nil)`,
		`return ('a'):rep(50):find(('a*'):rep(30) .. 'b')`,
		`return ('a'):rep(50):gsub(('.-'):rep(30) .. 'b', '')`,
		`return ('('):rep(4e6):match('%b()')`,
		`return ('a'):rep(1e6):match('[' .. ('b'):rep(1e6) .. 'a]*c')`,
		`return ('a'):rep(8e6):find(('a'):rep(4e6) .. 'b', 1, true)`,
		`return ('a'):rep(1e6):gsub('', ('%0'):rep(1e6))`,
		`local s, t = ('0'):rep(8e6), {} for i = 1, 7000 do t[i] = s end return math.max(unpack(t))`,
	} {
		call := generous()
		call.Timeout = 30 * time.Millisecond
		_, err := run(t, source, call)
		assert.Equal(t, errTime, err, source)
	}
}

const bigString = `local s = ('x'):rep(2e5) `

var hungryScripts = []string{
	`local s = 'x' while true do s = s .. s end`,
	`pcall(string.rep, 'x', 1e9) return 1`,
	`return ('xx'):rep(2^62)`,
	bigString + `return s` + strings.Repeat(` .. s`, 2000),
	bigString + `local t = {} for i = 1, 2000 do t[i] = s end return #table.concat(t)`,
	bigString + `local t = {} for i = 1, 2000 do t[i] = s end return #cjson.encode(t)`,
	bigString + `local t = {} for i = 1, 2000 do t[i] = s end return #('%s'):rep(2000):format(unpack(t))`,
	bigString + `local t = {} for i = 1, 2000 do t[i] = s end redis.call(unpack(t))`,
	bigString + `local t = {} for i = 1, 2000 do t[i] = s end return t`,
	bigString + `return #s:gsub('.', s)`,
	bigString + `local t = {} while true do t[#t + 1] = s:sub(2) end`,
	bigString + `local t = {} while true do t[#t + 1] = s:upper():gmatch('.') end`,
	bigString + `local t = {} while true do t[#t + 1] = select(2, pcall(function() error(s) end)) end`,
	bigString + `local function f() return s .. 'y' == f() end f()`,
	bigString + `local function f() return {s .. 'y', f()} end f()`,
	bigString + `local function f() return (s .. 'y'):gsub('y', f) end f()`,
	bigString + `local function f() return ('ab'):gsub('.', function(c) return c == 'a' and s or f() end) end f()`,
	`local t = {} for i = 1, 1e9 do t[i] = i end`,
	`local t = {} for i = 1, 1e9 do t[-i] = i end`,
	`local t = {} for i = 1, 1e9 do rawset(t, 'k' .. i, i) end`,
	`local t = {} while true do table.insert(t, true) end`,
	`local t while true do t = {t} end`,
	`local t = {} while true do t = setmetatable({}, t) end`,
	`local f while true do local g = f f = function() return g end end`,
	`local function g(...) return 1, g(...) end g(unpack({}, 1, 7000))`,
	`local t = {} for i = 1, 60 do t = {t, t} end return t`,
	`local t = {} for i = 1, 60 do t = {t, t} end return #cjson.encode(t)`,
	`local t = {} t.map = {t, t} return t`,
	`return #cjson.decode('[' .. ('{},'):rep(2e5) .. '1]')`,
	`local t = {} while true do t[#t + 1] = redis.call('GET', 'k') end`,
}

// heapDuring returns the most by which the heap and the stacks grew while f ran.
func heapDuring(f func()) int {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	read := func() int {
		metrics.Read(samples)
		return int(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	}
	runtime.GC()
	before, done, peak := read(), make(chan struct{}), make(chan int)
	go func() {
		for highest := 0; ; {
			select {
			case <-done:
				peak <- max(highest, read())
				return
			case <-time.After(time.Millisecond):
				highest = max(highest, read())
			}
		}
	}()
	f()
	close(done)
	return <-peak - before
}

func TestHungryScriptsRunOutOfMemory(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	for _, source := range hungryScripts {
		call := generous()
		call.Memory = 2 << 20
		label := source[:min(len(source), 150)]
		grew := heapDuring(func() {
			reply, err := run(t, source, call)
			assert.Equal(t, errMemory, err, label)
			assert.Empty(t, reply, label)
		})
		assert.Less(t, grew, 8*call.Memory, label)
	}
}

func TestDeepRecursionIsAnErrorWhateverTheMemory(t *testing.T) {
	// Passing this bound would end the process.
	defer debug.SetMaxStack(debug.SetMaxStack(4 * maxGoStack))
	for _, source := range []string{
		`local function f() return 1 + f() end f()`,
		`local function f() return ` + strings.Repeat("{", 900) + `f()` + strings.Repeat("}", 900) + ` end f()`,
		`local function f() ` + strings.Repeat("for _ in next, {1} do ", 150) + `f() ` + strings.Repeat("end ", 150) + `end f()`,
		`return setmetatable({}, {__index = function(t) return t.x end}).x`,
		`local function f() assert(pcall(f)) end f()`,
		`local function f() table.sort({1, 2}, f) end f()`,
	} {
		call := generous()
		call.Memory = 1 << 40
		_, err := run(t, source, call)
		assert.ErrorContains(t, err, "stack overflow", source)
	}
}

func TestHonestScriptsFit(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		`local s = '' for i = 1, 10000 do s = s .. 'abcd' end return #s`:                                        ":40000\r\n",
		`local t = {} for i = 1, 100000 do t[i] = 'v' .. i end return #t`:                                       ":100000\r\n",
		`local t = {} for i = 1, 100000 do t['k' .. i] = {i} end return t.k7[1]`:                                ":7\r\n",
		`local t = {} t[6e7] = 1 t[2^40] = 2 return t[6e7]`:                                                     ":1\r\n",
		bigString + `local t = {} for i = 1, 1000 do t[i] = s end for i = 1, 400 do s = s:sub(2) end return #t`: ":1000\r\n",
	} {
		reply, err := run(t, source, generous())
		assert.NoError(t, err, source)
		assert.Equal(t, want, reply, source)
	}
}

func TestGarbageIsForgiven(t *testing.T) {
	t.Parallel()
	call := generous()
	call.Memory = 64 << 10
	reply, err := run(t, `local t = {} for i = 1, 20000 do
		t['k' .. i], t['k' .. i - 1] = cjson.encode{i, 'some text'}, nil
		pcall(string.gsub, 'some text', 'x', error)
	end return 1`, call)
	require.NoError(t, err)
	assert.Equal(t, ":1\r\n", reply)
}

func TestTimeInCommandsIsNotCounted(t *testing.T) {
	t.Parallel()
	call := generous()
	call.Timeout = 300 * time.Millisecond
	calls := 0
	call.Command = func([][]byte, bool) ([]byte, error) {
		if calls++; calls == 1 {
			time.Sleep(call.Timeout + 50*time.Millisecond)
		}
		return []byte(":1\r\n"), nil
	}
	_, err := run(t, `redis.call('SLOW') redis.call('FAST') while true do end`, call)
	assert.Equal(t, errTime, err, "the clock runs again afterwards")
	assert.Equal(t, 2, calls)
}
