package command

import (
	"math"
	"time"
)

// timeUnit is one of the four ways to write an expiry.
type timeUnit struct {
	millis  int64
	fromNow bool
}

var (
	inSeconds = timeUnit{1000, true}
	inMillis  = timeUnit{1, true}
	atSecond  = timeUnit{1000, false}
	atMilli   = timeUnit{1, false}

	timeUnits = map[string]timeUnit{"ex": inSeconds, "px": inMillis, "exat": atSecond, "pxat": atMilli}
)

// check refuses a time that does not fit 64 bits as Unix milliseconds.
func (u timeUnit) check(command string, arg []byte) error {
	n, ok := parseInt(arg)
	if !ok {
		return errNotInteger
	}
	latest := int64(math.MaxInt64)
	if u.fromNow {
		latest -= time.Now().UnixMilli()
	}
	if n > latest/u.millis || n < math.MinInt64/u.millis {
		return invalidExpiry(command)
	}
	return nil
}

// checkPositive is the stricter rule of SET and GETEX.
func (u timeUnit) checkPositive(command string, arg []byte) error {
	if n, ok := parseInt(arg); ok && n <= 0 {
		return invalidExpiry(command)
	}
	return u.check(command, arg)
}

// expiryOption collects the expiry option of SET or GETEX. One option may repeat, and then its last time counts.
type expiryOption struct {
	word string
	time []byte
}

// take consumes an option from the front of args. timeless is the command's option that takes no time.
func (e *expiryOption) take(args [][]byte, timeless string) (rest [][]byte, ok bool) {
	word := option(args[0])
	if e.word != "" && e.word != word {
		return nil, false
	}
	e.word = word
	if word == timeless {
		return args[1:], true
	}
	if _, timed := timeUnits[word]; !timed || len(args) < 2 {
		return nil, false
	}
	e.time = args[1]
	return args[2:], true
}

func (e *expiryOption) check(command string) error {
	if unit, timed := timeUnits[e.word]; timed {
		return unit.checkPositive(command, e.time)
	}
	return nil
}
