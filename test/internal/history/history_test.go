package history

import (
	"io"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
)

type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

func TestHistoriesAreJudged(t *testing.T) {
	type call struct {
		req  request
		seen []string
		err  error
	}
	one, group := []string{"k"}, []string{"a", "b"}
	reads := func(keys []string, seen ...string) call {
		return call{req: request{kind: read, keys: keys}, seen: seen}
	}
	sets := func(keys []string, err error) call {
		return call{req: request{kind: set, keys: keys, value: 9}, err: err}
	}
	decrs := func(seen string, err error) call { return call{request{kind: decr, keys: one}, []string{seen}, err} }
	uncertain := errorReply("UNCERTAIN the reply to COMMIT was lost")

	for name, tc := range map[string]struct {
		calls []call
		want  porcupine.CheckResult
	}{
		"in order":            {[]call{reads(one, "5"), sets(one, nil), decrs("8", nil), reads(one, "8")}, porcupine.Ok},
		"stale read":          {[]call{sets(one, nil), reads(one, "5")}, porcupine.Illegal},
		"nil":                 {[]call{reads(one, null)}, porcupine.Illegal},
		"lost step":           {[]call{decrs("4", nil), decrs("4", nil)}, porcupine.Illegal},
		"uncertain, never":    {[]call{sets(one, uncertain), reads(one, "5")}, porcupine.Ok},
		"uncertain, late":     {[]call{sets(one, uncertain), reads(one, "5"), reads(one, "9")}, porcupine.Ok},
		"uncertain, undone":   {[]call{sets(one, uncertain), reads(one, "9"), reads(one, "5")}, porcupine.Illegal},
		"uncertain, twice":    {[]call{decrs("", uncertain), reads(one, "3")}, porcupine.Illegal},
		"no reply":            {[]call{decrs("", io.EOF), reads(one, "4")}, porcupine.Ok},
		"refused yet written": {[]call{sets(one, errorReply("UNAVAILABLE")), reads(one, "9")}, porcupine.Illegal},
		"whole group":         {[]call{reads(group, "1", "2"), sets(group, nil), reads(group, "9", "9")}, porcupine.Ok},
		"torn group":          {[]call{sets(group, uncertain), reads(group, "9", "2")}, porcupine.Illegal},
	} {
		t.Run(name, func(t *testing.T) {
			r := New(map[string]int64{"k": 5, "a": 1, "b": 2})
			for _, c := range tc.calls {
				_ = r.record(c.req, func() ([]string, error) { return c.seen, c.err })
				time.Sleep(time.Microsecond) // a coarse clock would make the calls overlap
			}
			assert.Equal(t, tc.want, r.Check(time.Minute))
		})
	}
}
