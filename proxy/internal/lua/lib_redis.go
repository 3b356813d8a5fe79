package lua

import (
	"strings"
	"time"

	"lockstep/internal/resp"
)

func redisLibrary() library {
	return library{
		"call":               func(m *machine, a args) { redisCall(m, a, m.raise) },
		"error_reply":        redisErrorReply,
		"log":                redisLog,
		"pcall":              func(m *machine, a args) { redisCall(m, a, m.push) },
		"replicate_commands": func(m *machine, _ args) { m.push(boolean(true)) },
		"set_repl":           redisSetRepl,
		"setresp":            redisSetResp,
		"sha1hex":            redisSHA1,
		"status_reply":       redisStatusReply,
	}
}

func redisConstants() constants {
	return constants{
		"LOG_DEBUG": number(0), "LOG_VERBOSE": number(1), "LOG_NOTICE": number(2), "LOG_WARNING": number(3),
		"REPL_NONE": number(0), "REPL_AOF": number(1), "REPL_SLAVE": number(2), "REPL_REPLICA": number(2), "REPL_ALL": number(3),
		"REDIS_VERSION": str("7.0.15"), "REDIS_VERSION_NUM": number(0x07_00_0f),
	}
}

func (m *machine) errorTable(text string) *table { return m.record("err", m.newString("ERR "+text)) }

// require raises an error in the form of Redis's own functions.
func (m *machine) require(ok bool, text string) {
	if !ok {
		m.raise(m.errorTable(text))
	}
}

func redisCall(m *machine, a args, failed func(value)) {
	if a.count() == 0 {
		failed(m.errorTable("Please specify at least one argument for this redis lib call"))
		return
	}
	command := make([][]byte, a.count())
	for i, v := range a.values {
		s, ok := v.(str)
		if n, isNumber := v.(number); isNumber {
			s = str(n.format(17))
		} else if !ok {
			failed(m.errorTable("Lua redis lib command arguments must be strings or integers"))
			return
		}
		m.hold(slotSize + len(s))
		command[i] = []byte(s)
	}

	start := time.Now()
	frame, err := m.command(command, m.resp3)
	m.deadline = m.deadline.Add(time.Since(start))
	if err != nil {
		m.abort(err)
	}
	m.pushFrame(frame, 0)
	if resp.IsError(frame) {
		failed(m.take(len(m.stack) - 1))
	}
}

func redisErrorReply(m *machine, a args) {
	s, ok := a.at(1).(str)
	if !ok || a.count() != 1 {
		m.push(m.errorTable("wrong number or type of arguments"))
		return
	}
	word, text, found := strings.Cut(strings.TrimPrefix(string(s), "-"), " ")
	if !found {
		word, text = "ERR", word
	}
	m.push(m.record("err", m.newString(word+" "+strings.Trim(text, "\r\n"))))
}

func redisStatusReply(m *machine, a args) {
	if s, ok := a.at(1).(str); ok && a.count() == 1 {
		m.push(m.record("ok", s))
	} else {
		m.push(m.errorTable("wrong number or type of arguments"))
	}
}

func redisSHA1(m *machine, a args) {
	m.require(a.count() == 1, "wrong number of arguments")
	s, _ := toString(a.at(1))
	m.push(m.newString(sha1Hex([]byte(s))))
}

// redisLog checks its arguments and drops the message.
func redisLog(m *machine, a args) {
	m.require(a.count() >= 2, "redis.log() requires two arguments or more.")
	level, ok := toNumber(a.at(1))
	m.require(ok, "First argument must be a number (log level).")
	m.require(level > -1 && level < 4, "Invalid debug level.")
}

func redisSetResp(m *machine, a args) {
	m.require(a.count() == 1, "redis.setresp() requires one argument.")
	n, _ := toNumber(a.at(1))
	m.require(n >= 2 && n < 4, "RESP version must be 2 or 3.")
	m.resp3 = n >= 3
}

// redisSetRepl checks its argument and changes nothing.
func redisSetRepl(m *machine, a args) {
	m.require(a.count() == 1, "redis.set_repl() requires two arguments.")
	n, _ := toNumber(a.at(1))
	m.require(n > -1 && n < 4, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
}
