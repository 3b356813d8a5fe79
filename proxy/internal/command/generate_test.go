package command

import (
	"math/rand/v2"
	"strings"
)

// shapes gives each command's arguments by the name of their pool. The last may be starred, to repeat it.
var shapes = map[string]string{
	"get": "s", "mget": "s*", "getex": "s getopt*", "strlen": "s", "getrange": "s int int", "substr": "s int int",
	"set": "s value setopt*", "setex": "s time value", "psetex": "s time value", "setnx": "s value",
	"getset": "s value", "mset": "pair*", "msetnx": "pair*", "getdel": "s",
	"append": "s value", "setrange": "s int value",
	"incr": "s", "decr": "s", "incrby": "s int", "decrby": "s int", "incrbyfloat": "s float",
	"hincrby": "h field int", "hincrbyfloat": "h field float",
	"exists": "key*", "touch": "key*", "type": "key", "del": "key*", "unlink": "key*",
	"expire": "key time when*", "pexpire": "key time when*", "expireat": "key time when*", "pexpireat": "key time when*",
	"persist": "key", "ttl": "key", "pttl": "key", "expiretime": "key", "pexpiretime": "key",
	"hget": "h field", "hmget": "h field*", "hexists": "h field", "hstrlen": "h field", "hgetall": "h",
	"hkeys": "h", "hvals": "h", "hlen": "h", "hscan": "h cursor scanopt*",
	"hset": "h assign*", "hmset": "h assign*", "hsetnx": "h field value", "hdel": "h field*",
}

// pools holds the choices, between bars. A choice may have several words, and <name> draws from another pool.
var pools = map[string]string{
	"s":      "s:1|s:2|s:3|s:1|s:2|s:3|s:1|s:2|h:1",
	"h":      "h:1|h:2|h:1|h:2|h:1|h:2|s:1",
	"key":    "<s>|<h>",
	"pair":   "<s> <value>",
	"assign": "<field> <value>",
	"field":  "name|price|stock|name|price|stock|name|price|stock|Name|other",
	"value":  "<int>|<int>|<float>||hello|a\r\nb\x00\xff|0123456789",
	"int": "0|1|2|5|12|-1|-2|-5|-12|0|1|3|-3|536870912|9223372036854775807|9223372036854775806|" +
		"-9223372036854775808|-9223372036854775807|<notint>",
	"notint": "|x|+1|01|-0|-|1.0|1e2|1\x00|\t1|9223372036854775808|-9223372036854775809",
	"float":  "0|1|-1|0.5|-2.25|1e3|.5|5.|0x10|inf|-Infinity|nan|1e5000|1e-5000||1e|\t1|1_0",
	"time": "100000|100000|4000000000000|1|0|-1|9223372036854775807|9223372036854775|9223372036854776|" +
		"9223370000000000|-9223372036854775|-9223372036854776|-9223372036854775808|<notint>",
	"expiry":  "EX <time>|px <time>|ExAt <time>|PXAT <time>|EX 100000|ex",
	"setopt":  "NX|xx|GET|get|nx\x00z|KEEPTTL|<expiry>|<expiry>|persist",
	"getopt":  "PERSIST|<expiry>|<expiry>|<expiry>|keepttl|nx",
	"when":    "NX|xx|GT|lt|nx|XX|gt|LT|\r\nb\nad\r\n|what\x00ever|",
	"cursor":  "0|0|0|0|0|7|-1|+1||007|18446744073709551615|18446744073709551616|x|-|\t1|1\x00x",
	"scanopt": "MATCH <glob>|match <glob>|COUNT <int>|count 10|match|TYPE string",
	"glob":    "*|*e|p*|?a??|[n-p]*|[^n]*|stock||\\name",
}

type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 0))} }

func (g generator) draw(pool string) (words []string) {
	choices := strings.Split(pools[pool], "|")
	for word := range strings.SplitSeq(choices[g.IntN(len(choices))], " ") {
		if strings.HasPrefix(word, "<") {
			words = append(words, g.draw(strings.Trim(word, "<>"))...)
		} else {
			words = append(words, word)
		}
	}
	return words
}

// command returns a command that is usually well formed.
func (g generator) command(s *Spec) [][]byte {
	words := []string{s.Name}
	for part := range strings.FieldsSeq(shapes[s.Name]) {
		pool, repeats := strings.CutSuffix(part, "*")
		n := 1
		if repeats {
			n = g.IntN(4)
		}
		for range n {
			words = append(words, g.draw(pool)...)
		}
	}
	switch g.IntN(40) {
	case 0:
		words = words[:max(len(words)-1, 1)]
	case 1:
		words = append(words, "s:1")
	}
	return toArgs(words...)
}

// scramble gives the keys new rows: missing, NULL or filled.
func (g generator) scramble(w *world, keys []Key) {
	for _, key := range keys {
		columns := make([]string, len(key.Mapping().Columns))
		for i := range columns {
			if columns[i] = g.draw("value")[0]; g.IntN(4) == 0 {
				columns[i] = "NULL"
			}
		}
		if w.put(key.Name(), columns...); g.IntN(5) == 0 {
			delete(w.rows, key)
		}
	}
}

// text joins up to n pieces.
func (g generator) text(n int, pieces ...string) string {
	var text strings.Builder
	for range g.IntN(n + 1) {
		text.WriteString(pieces[g.IntN(len(pieces))])
	}
	return text.String()
}
