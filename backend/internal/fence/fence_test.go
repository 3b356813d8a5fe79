package fence

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"math/bits"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/backend/internal/cache"
	"lockstep/backend/internal/job"
	"lockstep/internal/health"
	"lockstep/internal/schema"
	"lockstep/internal/schema/schematest"
	"lockstep/internal/store"
)

// world is the state of fence.pml: one row, its lock, and its key and guard in Redis.
type world struct {
	row, cached, lease string
	locked             bool
	leases             int
}

// side is one proxy's view of the world. It stops before each named step until the test lets it go on.
type side struct {
	store.Tx
	*world
	reached chan string
	proceed chan struct{}
	staged  string
	fails   string // the step that returns an error
}

func (s *side) step(name string) error {
	s.reached <- name
	if <-s.proceed; name == s.fails {
		return errors.New(name + " failed")
	}
	return nil
}

func (s *side) Admit(schema.Key) error { return nil }

func (s *side) Evict(_ context.Context, keys []schema.Key) (inUse []cache.Entry, err error) {
	if err = s.step("delete"); s.cached != "" {
		inUse = []cache.Entry{{Key: keys[0].Name()}}
	}
	if err == nil {
		s.lease, s.cached = "", ""
	}
	return inUse, err
}

func (s *side) Lease(context.Context, []schema.Key) cache.Leases {
	_ = s.step("lease")
	s.leases++
	s.lease = cmp.Or(s.lease, strconv.Itoa(s.leases))
	return cache.Leases{Contents: []cache.Content{{Lease: s.lease}}, Fill: func(_ context.Context, fills []cache.Fill) {
		if _ = s.step("fill"); fills[0].Lease == s.lease {
			s.cached, s.lease = fills[0].Data[0], ""
		}
	}}
}

func (s *side) Traits(context.Context, *store.Relation) (store.Traits, error) {
	return store.Traits{Plain: true}, nil
}

func (s *side) Read(_ context.Context, probe []int64, rows []*store.Row) (map[int64]bool, error) {
	_ = s.step("probe")
	held := map[int64]bool{}
	for _, lock := range probe {
		held[lock] = s.locked && lock >= 0
	}
	_ = s.step("read")
	rows[0].Values = []sql.NullString{{String: s.row, Valid: true}}
	return held, nil
}

func (s *side) Begin(_ context.Context, _ []store.Lock, rows []*store.Row, _ bool) (store.Tx, error) {
	_ = s.step("lock")
	s.locked, rows[0].Values = true, []sql.NullString{{String: s.row, Valid: true}}
	return s, nil
}

func (s *side) Missed(int64) bool { return false }
func (s *side) Keep()             {}
func (s *side) Close()            { s.locked = false }

func (s *side) Write(changes []store.Change) error {
	s.staged = changes[0].Values[0].String
	return nil
}

func (s *side) Commit(time.Time) error {
	err := s.step("commit")
	s.row = s.staged
	return err
}

// begin runs a job up to its first step.
func begin(t *testing.T, w *world, fails string, run func(context.Context, *Fence)) (next func() (step string)) {
	s := &side{world: w, reached: make(chan string), proceed: make(chan struct{}), fails: fails}
	log := slog.New(slog.DiscardHandler)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		run(ctx, New(s, s, log, health.New(log)))
		close(s.reached)
	}()
	waiting := <-s.reached
	return func() (step string) {
		if step = waiting; step != "" {
			s.proceed <- struct{}{}
			waiting = <-s.reached
		}
		return step
	}
}

func set(t *testing.T, w *world, fails string) (*job.Write, func() string) {
	key := schematest.Key(t, schematest.Bind(t, schematest.Stock), "stock:1")
	write := &job.Write{Keys: []schema.Key{key}, Apply: func(rows job.Rows) error { return rows.Set(key, 0, sql.NullString{String: "new", Valid: true}) }}
	return write, begin(t, w, fails, func(ctx context.Context, f *Fence) { f.Update(ctx, []*job.Write{write}, false) })
}

func TestNoOrderOfAnUpdatesAndARefreshsStepsLeavesAStaleValue(t *testing.T) {
	filled := map[string]int{}
	for order := range uint(1 << 7) {
		if bits.OnesCount(order) != 3 { // The set bits are the writer's turns.
			continue
		}
		w := &world{row: "old"}
		write, writer := set(t, w, "")
		filler := begin(t, w, "", func(ctx context.Context, f *Fence) { f.Refresh(ctx, []*job.Read{{Keys: write.Keys}}) })
		var steps []string
		for turn := range 7 {
			steps = append(steps, []func() string{filler, writer}[order>>turn&1]())
			require.Contains(t, []string{"", w.row}, w.cached, steps)
		}
		require.NoError(t, write.Err)
		require.Equal(t, "new", w.row)
		filled[w.cached]++
	}
	require.Positive(t, filled["new"], "a refresh after the commit must fill")
}

func TestAFailedStepSaysWhetherTheRowMayHaveChanged(t *testing.T) {
	for fails, want := range map[string]struct{ reply, row string }{"delete": {"delete failed", "old"}, "commit": {"UNCERTAIN", "new"}} {
		w := &world{row: "old"}
		write, next := set(t, w, fails)
		for step := next(); step != ""; {
			step = next()
		}
		require.ErrorContains(t, write.Err, want.reply)
		require.Equal(t, want.row, w.row)
		require.False(t, w.locked)
	}
}

func TestAWriteSaysThatItsKeyWasCachedOnlyIfItChangedTheRow(t *testing.T) {
	for _, c := range []struct {
		cached        string
		changes, want bool
	}{{"old", true, true}, {"", true, false}, {"old", false, false}} {
		write, next := set(t, &world{row: "old", cached: c.cached}, "")
		if !c.changes {
			write.Apply = func(job.Rows) error { return nil }
		}
		for step := next(); step != ""; {
			step = next()
		}
		require.NoError(t, write.Err)
		require.Equal(t, c.want, write.WasCached, "%+v", c)
	}
}
