package command

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"lockstep/backend"
)

func TestWhereMappedKeysDifferFromRedis(t *testing.T) {
	const wrongType = "-" + string(errWrongType)
	for name, steps := range map[string][][2]string{
		"a past expiry changes nothing": {
			{"SET s:1 v PXAT 1", "+OK"}, {"EXPIRE s:1 -1", ":1"}, {"GETEX s:1 EXAT 1", "$1 v"},
			{"TTL s:1", ":-1"}, {"PERSIST s:1", ":0"}, {"GET s:1", "$1 v"},
		},
		"the mapping fixes the type for writes": {
			{"SET h:1 v", wrongType}, {"MSET s:1 v h:1 v", wrongType}, {"HDEL s:1 name", wrongType},
			{"GETDEL h:1", wrongType}, {"INCR h:1", wrongType}, {"GET h:1", "$-1"}, {"HLEN s:1", ":0"},
		},
		"DEL keeps the row by default, and counts it once": {
			{"DEL kept:1 kept:1 kept:2", ":1"}, {"GETDEL kept:1", "$1 5"}, {"GET kept:1", "$1 5"},
		},
		"a refusal by the rows is the reply": {
			{"SET kept:2 1", "-REJECTED no row"}, {"MSET kept:1 1 kept:2 1", "-REJECTED no row"},
			{"INCR kept:2", "-REJECTED no row"}, {"INCRBYFLOAT kept:2 1", "-REJECTED no row"},
			{"APPEND kept:2 1", "-REJECTED no row"}, {"SET kept:2 1 XX", "$-1"},
		},
		"read-through writes are acknowledged": {
			{"SET rs:1 9", "+OK"}, {"SETEX rs:2 10 9", "+OK"}, {"DEL rs:1", ":1"}, {"GET rs:1", "$1 5"},
			{"HSET rh:1 name x price 1 other 1 other 2", ":2"}, {"HMSET rh:1 other 1", "+OK"},
			{"HSETNX rh:1 other 1", ":1"}, {"HDEL rh:1 name name other", ":1"}, {"HVALS rh:1", "*1 $3 cup"},
		},
		"HSCAN takes NOVALUES": {
			{"HSCAN rh:1 0 NOVALUES MATCH n*", "*2 $1 0 *1 $4 name"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.put("kept:1", "5")
			w.put("rs:1", "5")
			w.put("rh:1", "cup")
			for _, step := range steps {
				require.Equal(t, step[1], w.say(step[0]), step[0])
			}
		})
	}
}

func TestRefusalsNameTheCommandAndTheMapping(t *testing.T) {
	w := newWorld(t)
	for _, line := range []string{"INCR rs:1", "DECRBY rs:1 2", "INCRBYFLOAT rs:1 1", "APPEND rs:1 x",
		"SETRANGE rs:1 0 x", "HINCRBY rh:1 stock 1", "HINCRBYFLOAT rh:1 other 1"} {
		assert.Regexp(t, `^-UNSUPPORTED `+strings.Fields(line)[0]+` .*"r[sh]:\{id\}".*write-through`, w.say(line))
	}
	field := "\x00" + strings.Repeat("x", 1000)
	for _, name := range []string{"HSET", "HMSET", "HSETNX", "HINCRBY", "HINCRBYFLOAT"} {
		assert.Regexp(t, `^-REJECTED `+name+` .*"\\x00x{63}\.\.\.".*"h:\{id\}"`, w.say(name+" h:1 "+field+" 1"))
	}
	assert.Empty(t, w.rows)
	assert.Regexp(t, `^UNSUPPORTED LPUSH .*"p:\{id\}".*HGET`,
		Refusal("lpush", &backend.Mapping{Pattern: "p:{id}", Hash: true}).Error())
}

func TestRowsAreTouchedOnlyAsNeeded(t *testing.T) {
	w := newWorld(t)
	for _, line := range []string{"SET rs:1 1 EX 5", "SETEX rs:1 5 1", "MSET rs:1 1 rs:2 2", "HMSET rh:1 name x"} {
		require.Equal(t, "+OK", w.say(line))
		assert.Zero(t, w.gets, line)
	}
	w.put("h:1", "cup", "NULL")
	require.Equal(t, ":1", w.say("HDEL h:1 name name price other"))
	assert.Equal(t, 1, w.sets)
	require.Equal(t, ":1", w.say("HSET h:1"+strings.Repeat(" name x", 100_000)))
	assert.Equal(t, 1, w.sets)
}

func TestRepliesShowWhatTheDatabaseStored(t *testing.T) {
	w := newWorld(t)
	w.stored = func(string) string { return "1.50" }
	assert.Equal(t, "$4 1.50", w.say("INCRBYFLOAT s:1 1.499"))
	assert.Equal(t, "$4 1.50", w.say("HINCRBYFLOAT h:1 price 1.499"))
	assert.Equal(t, ":4", w.say("APPEND s:1 1"))
	assert.Equal(t, ":4", w.say("SETRANGE s:1 4 1"))
}

func TestOnlyIntegerCountersHaveAStep(t *testing.T) {
	w := newWorld(t)
	for line, step := range map[string]int64{"INCR s:1": 1, "DECR s:1": -1, "INCRBY s:1 -4": -4, "DECRBY s:1 4": -4,
		"HINCRBY h:1 stock 7": 7, "INCRBYFLOAT s:1 1": 0, "SET s:1 1": 0} {
		plan, err := w.prepare(words(line))
		require.NoError(t, err)
		assert.Equal(t, step, plan.Step, line)
	}
}

func TestOversizeStringsAreRefusedWithoutBeingBuilt(t *testing.T) {
	w := newWorld(t)
	w.put("s:1", untouchedString(maxString))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, line := range []string{"APPEND s:1 x", "SETRANGE s:2 536870911 xy", "SETRANGE s:2 9223372036854775807 x"} {
		assert.Equal(t, "-"+string(errTooLong), w.say(line))
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	assert.Equal(t, ":0", w.say("EXISTS s:2"))
}

// untouchedString costs address space but no memory.
func untouchedString(size int) string {
	return unsafe.String(unsafe.SliceData(make([]byte, size)), size)
}

func TestManyFieldsOfAWideMappingAreFound(t *testing.T) {
	var m backend.Mapping
	var args [][]byte
	var want []int
	for i := range 40 {
		m.Columns = append(m.Columns, fmt.Sprint("c", i))
		args = append(args, toArgs(fmt.Sprint("c", 39-i), "c0", "other", "c1")...)
		want = append(want, 39-i, absent)
	}
	assert.Equal(t, want, columnsOf(&m, args, 2))
}
