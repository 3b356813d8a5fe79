package queue_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"lockstep/backend"
	"lockstep/internal/ops/demo"
	"lockstep/queue"
)

// keyMaker returns a function that makes keys: stock:ID is write-through, and seen:ID read-through.
// Only a Backend can, and it needs no Redis for that.
func keyMaker(t *testing.T) func(names ...string) []backend.Key {
	path := filepath.Join(t.TempDir(), "shop.db")
	require.NoError(t, demo.Prepare(t.Context(), path))
	b, err := backend.New(backend.Options{DatabaseURL: "sqlite:" + path, Mappings: []backend.Mapping{
		{Pattern: "stock:{id}", Table: "products", Columns: []string{"stock"}},
		{Pattern: "seen:{id}", Table: "products", Columns: []string{"stock"}, ReadThrough: true},
	}})
	require.NoError(t, err)
	defer b.Close()
	require.NoError(t, b.Bind(t.Context()))
	return func(names ...string) (keys []backend.Key) {
		for _, name := range names {
			key, _, _ := b.Key(0, []byte(name))
			keys = append(keys, key)
		}
		return keys
	}
}

// call is a call of the Fence, which lasts until the test ends it.
type call struct {
	name   string // the method and its keys
	reads  []*backend.Read
	writes []*backend.Write
	end    chan func()
}

// world is a Queue on a Fence that the test plays, with a clock that moves only while the test sleeps.
type world struct {
	*queue.Queue
	t      *testing.T
	keys   func(names ...string) []backend.Key
	calls  chan *call
	closed bool
}

// inWorld fails if a goroutine outlives the Queue.
func inWorld(t *testing.T, options queue.Options, run func(*testing.T, *world)) {
	keys := keyMaker(t)
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, keys: keys, calls: make(chan *call, 1024)}
		options.Shards, options.Logger = max(options.Shards, 1), slog.New(slog.DiscardHandler)
		w.Queue = queue.New(w, options)
		w.SetBacklog(0)
		run(t, w)
		w.idle()
		if !w.closed {
			w.Close()
		}
	})
}

func (w *world) serve(c *call, keys []backend.Key) {
	for _, read := range c.reads {
		keys = append(keys, read.Keys...)
	}
	for _, write := range c.writes {
		keys = append(keys, write.Keys...)
	}
	for _, key := range keys {
		c.name += " " + strings.TrimPrefix(key.Name(), "stock:")
	}
	c.end = make(chan func())
	w.calls <- c
	(<-c.end)()
}

func (w *world) Refresh(_ context.Context, reads []*backend.Read) {
	w.serve(&call{name: "refresh", reads: reads}, nil)
}

func (w *world) Query(_ context.Context, reads []*backend.Read) {
	w.serve(&call{name: "query", reads: reads}, nil)
}

func (w *world) Update(_ context.Context, writes []*backend.Write, mayBlock bool) {
	w.serve(&call{name: map[bool]string{false: "update", true: "mayBlock"}[mayBlock], writes: writes}, nil)
}

func (w *world) Evict(_ context.Context, keys []backend.Key) error {
	w.serve(&call{name: "evict"}, keys)
	return nil
}

// expect returns the next call, which must have been made by now.
func (w *world) expect(name string) *call {
	w.t.Helper()
	synctest.Wait()
	require.NotEmpty(w.t, w.calls, "want %q", name)
	c := <-w.calls
	require.Equal(w.t, name, c.name)
	return c
}

func (w *world) idle() {
	w.t.Helper()
	if synctest.Wait(); len(w.calls) > 0 {
		w.t.Fatalf("unexpected call %q", (<-w.calls).name)
	}
}

func (c *call) finish(last func()) {
	c.end <- last
	synctest.Wait()
}

// answer gives every read the value.
func (c *call) answer(value string) {
	c.finish(func() {
		for _, read := range c.reads {
			read.Values, read.Err = []backend.Value{{sql.NullString{String: value, Valid: true}}}, nil
		}
	})
}

// settle gives the first writes these results, and commits the others.
func (c *call) settle(results ...error) {
	c.finish(func() {
		for i, write := range c.writes {
			if write.Err, write.Blocker = nil, write.Keys[0].Row(); i < len(results) {
				write.Err = results[i]
			}
		}
	})
}

// client is a caller of the Queue.
type client chan string

func start(run func() string) client {
	c := make(client, 1)
	go func() { c <- run() }()
	synctest.Wait()
	return c
}

// outcome is the value read, "OK", the first word of an error, or "waiting".
func (c client) outcome() string {
	if synctest.Wait(); len(c) == 0 {
		return "waiting"
	}
	return <-c
}

func word(err error) string {
	if err == nil {
		return "OK"
	}
	return strings.Fields(err.Error())[0]
}

func (w *world) get(id int) client {
	return start(func() string {
		read := &backend.Read{Keys: w.keys(fmt.Sprint("stock:", id))}
		if w.Read([]*backend.Read{read}); read.Err != nil {
			return word(read.Err)
		}
		return read.Values[0][0].String
	})
}

// set sends one client's pipeline, of a write for each id.
func (w *world) set(ids ...int) client {
	var writes []*backend.Write
	for _, id := range ids {
		writes = append(writes, &backend.Write{Keys: w.keys(fmt.Sprint("stock:", id))})
	}
	return w.write(writes...)
}

func (w *world) write(writes ...*backend.Write) client {
	return start(func() string {
		w.Write(writes)
		var words []string
		for _, write := range writes {
			words = append(words, word(write.Err))
		}
		return strings.Join(words, " ")
	})
}

func (w *world) outcomes(want string, clients ...client) {
	w.t.Helper()
	for _, c := range clients {
		require.Equal(w.t, want, c.outcome())
	}
}
