// Package history records what clients saw of mapped integer keys, and checks
// that it is linearizable.
//
// Every key must have a row with an integer. A key is used either alone, by Get,
// Set and Decr, or always with the same group, by MGet and MSet.
package history

import (
	"context"
	"errors"
	"maps"
	"math"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
)

// Recorder sends commands and remembers them. It is safe for concurrent use. The
// clients given to it must never resend a command.
//
// A write that gets UNCERTAIN, or no reply, may take effect at any later time or
// never. Any other error means that nothing happened.
type Recorder struct {
	initial map[string]int64
	start   time.Time

	mu    sync.Mutex
	ops   []porcupine.Operation
	stats Stats
}

// Stats counts the recorded commands by outcome.
type Stats struct {
	Reads     int // answered
	Writes    int // acknowledged
	Uncertain int
	Failed    int
}

// New starts a history in which the keys have the given values.
func New(initial map[string]int64) *Recorder {
	return &Recorder{initial: maps.Clone(initial), start: time.Now()}
}

// Get records a GET.
func (r *Recorder) Get(ctx context.Context, c redis.Cmdable, key string) error {
	return r.record(request{kind: read, keys: []string{key}}, func() ([]string, error) {
		value, err := c.Get(ctx, key).Result()
		if errors.Is(err, redis.Nil) {
			return []string{null}, nil
		}
		return []string{value}, err
	})
}

// MGet records an MGET of a group.
func (r *Recorder) MGet(ctx context.Context, c redis.Cmdable, group []string) error {
	return r.record(request{kind: read, keys: group}, func() ([]string, error) {
		replies, err := c.MGet(ctx, group...).Result()
		values := make([]string, len(replies))
		for i, reply := range replies {
			values[i] = null
			if value, ok := reply.(string); ok {
				values[i] = value
			}
		}
		return values, err
	})
}

// Set records a SET.
func (r *Recorder) Set(ctx context.Context, c redis.Cmdable, key string, value int64) error {
	return r.record(request{kind: set, keys: []string{key}, value: value}, func() ([]string, error) {
		return nil, c.Set(ctx, key, value, 0).Err()
	})
}

// MSet records an MSET that gives every key of a group the same value.
func (r *Recorder) MSet(ctx context.Context, c redis.Cmdable, group []string, value int64) error {
	pairs := make([]string, 0, 2*len(group))
	for _, key := range group {
		pairs = append(pairs, key, strconv.FormatInt(value, 10))
	}
	return r.record(request{kind: set, keys: group, value: value}, func() ([]string, error) {
		return nil, c.MSet(ctx, pairs).Err()
	})
}

// Decr records a DECR.
func (r *Recorder) Decr(ctx context.Context, c redis.Cmdable, key string) error {
	return r.record(request{kind: decr, keys: []string{key}}, func() ([]string, error) {
		value, err := c.Decr(ctx, key).Result()
		return []string{strconv.FormatInt(value, 10)}, err
	})
}

func (r *Recorder) record(req request, send func() ([]string, error)) error {
	called := time.Since(r.start)
	values, err := send()
	op := porcupine.Operation{
		Input:  req,
		Output: response{values: values},
		Call:   int64(called),
		Return: int64(time.Since(r.start)),
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil && req.kind == read:
		r.stats.Reads++
	case err == nil:
		r.stats.Writes++
	case req.kind != read && mayHaveRun(err):
		// Taking effect after everything else is the same as never.
		op.Output, op.Return = response{uncertain: true}, math.MaxInt64
		r.stats.Uncertain++
	default:
		r.stats.Failed++
		return err
	}
	r.ops = append(r.ops, op)
	return err
}

func mayHaveRun(err error) bool {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return strings.HasPrefix(reply.Error(), "UNCERTAIN")
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return !ok || failure.Op != "dial"
}

// Stats returns the counts so far.
func (r *Recorder) Stats() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stats
}

// Check judges the history. The result is Unknown if that takes longer than
// timeout; the time grows quickly with the number of uncertain writes to a key.
func (r *Recorder) Check(timeout time.Duration) porcupine.CheckResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	return porcupine.CheckOperationsTimeout(model(r.initial), r.ops, timeout)
}

// RequireLinearizable fails the test, and draws the history in its artifact
// directory, unless the history is linearizable.
func (r *Recorder) RequireLinearizable(t testing.TB) {
	t.Helper()
	const timeout = 2 * time.Minute
	result := r.Check(timeout)
	if result == porcupine.Ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if result == porcupine.Illegal {
		m, path := model(r.initial), t.ArtifactDir()+"/history.html"
		_, info := porcupine.CheckOperationsVerbose(m, r.ops, timeout)
		if err := porcupine.VisualizePath(m, info, path); err == nil {
			t.Logf("the history is drawn in %s, which -artifacts keeps", path)
		}
	}
	t.Fatalf("linearizability: %s, with %+v", result, r.stats)
}
