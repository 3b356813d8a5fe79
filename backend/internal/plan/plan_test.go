package plan

import (
	"database/sql"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/backend/internal/job"
	"lockstep/internal/schema"
	"lockstep/internal/schema/schematest"
	"lockstep/internal/store"
)

// table plays products, whose stock may not be negative, and notes each statement that writes.
type table struct {
	stock, kept map[string]int
	clamps      bool // a trigger holds the stock at 0 instead
	log         []string
}

func (tb *table) load(rows []*store.Row) {
	for _, row := range rows {
		row.Values = nil
		if stock, ok := tb.stock[row.IDs]; ok {
			row.Values = []sql.NullString{{String: strconv.Itoa(stock), Valid: true}}
		}
	}
}

func (tb *table) execute(s Statement) (err error) {
	switch s.Verb {
	case Load:
		tb.load(s.Rows)
	case Keep:
		tb.kept = maps.Clone(tb.stock)
	case Undo:
		tb.stock = maps.Clone(tb.kept)
	case Write:
		var sets []string
		for _, c := range s.Changes {
			if _, exists := tb.stock[c.Row.IDs]; !exists {
				tb.log = append(tb.log, "no "+c.Row.IDs)
				return store.ErrUntouched
			}
			stock, _ := strconv.Atoi(c.Values[0].String)
			if sets = append(sets, c.Row.IDs+"="+c.Values[0].String); stock < 0 && !tb.clamps {
				err = store.Refusal("negative")
			}
			tb.stock[c.Row.IDs] = max(stock, 0)
			tb.load([]*store.Row{c.Row})
		}
		tb.log = append(tb.log, strings.Join(sets, map[bool]string{false: ",", true: ";"}[s.Changes[0].InTurn]))
	}
	return err
}

// add is INCRBY.
func add(key schema.Key, step int, reply *string) *job.Write {
	return &job.Write{Keys: []schema.Key{key}, Step: int64(step), Apply: func(rows job.Rows) error {
		stock := 0
		if value := rows.Get(key); value != nil {
			stock, _ = strconv.Atoi(value[0].String)
		}
		err := rows.Set(key, 0, sql.NullString{String: strconv.Itoa(stock + step), Valid: true})
		if err == nil {
			*reply = rows.(*staging).Outcome(key, true)[0].String
		}
		return err
	}}
}

func options(c *schema.Catalog, traits store.Traits) Options {
	return Options{
		Traits: map[*schema.Table]store.Traits{c.Bindings[0].Rows: traits}, Rejected: &LastRejected{}, Pace: &Pace{},
		Now: func() time.Time { return time.Unix(0, 0) }, Deadline: time.Unix(1, 0),
	}
}

func TestABatchWritesInAsFewStatementsAsGiveEachWriteItsOwnResult(t *testing.T) {
	ranged := store.Traits{Plain: true, Ranged: map[string]bool{"stock": true}}
	c := schematest.Bind(t, schematest.Stock)
	for name, tc := range map[string]struct {
		traits              store.Traits
		clamps              bool
		locked              string
		steps               string // rows 1 and 2 start at 2
		statements, replies string
	}{
		"rows share a statement":             {traits: ranged, steps: "1-1 2+3", statements: "1=1,2=5", replies: "1 5"},
		"steps of one sign merge":            {traits: ranged, steps: "1-1 1-1", statements: "1=0", replies: "1 0"},
		"steps of two signs do not":          {traits: ranged, steps: "1-3 1+3", statements: "1=-1 1=5", replies: "REJECTED 5"},
		"nor under other checks":             {traits: store.Traits{Plain: true}, steps: "1-1 1-1", statements: "1=1 1=0", replies: "1 0"},
		"a trigger sees each write alone":    {steps: "1-1 2-1", statements: "1=1;2=1", replies: "1 1"},
		"and each step on one row":           {steps: "1-1 1-1 2-1", statements: "1=1;2=1 1=0", replies: "1 0 1"},
		"a trigger's clamp undoes the trip":  {clamps: true, steps: "1-3 2-1", statements: "1=-1;2=1 1=-1 2=1", replies: "0 1"},
		"a rejection spares the other rows":  {traits: ranged, steps: "1-3 2-1", statements: "1=-1,2=1 1=-1 2=1", replies: "REJECTED 1"},
		"a missing row needs no statement":   {traits: ranged, steps: "9+1 1+1", statements: "1=3", replies: "REJECTED 3"},
		"a locked row is set aside":          {traits: ranged, locked: "stock:1", steps: "1-1 2-1", statements: "2=1", replies: "blocked 1"},
		"the reply is the value that stands": {traits: ranged, clamps: true, steps: "1-3", statements: "1=-1 1=-1", replies: "0"},
	} {
		t.Run(name, func(t *testing.T) {
			steps := strings.Fields(tc.steps)
			replies, writes := make([]string, len(steps)), make([]*job.Write, len(steps))
			for i, text := range steps {
				step, _ := strconv.Atoi(text[1:])
				writes[i] = add(schematest.Key(t, c, "stock:"+text[:1]), step, &replies[i])
			}
			tb := &table{stock: map[string]int{"1": 2, "2": 2}, kept: map[string]int{"1": 2, "2": 2}, clamps: tc.clamps}
			b := New(writes, options(c, tc.traits))
			tb.load(b.Rows())
			b.Start(func(lock int64) bool { return tc.locked != "" && lock == schematest.Key(t, c, tc.locked).Row() })
			require.NoError(t, b.Run(tb.execute))
			for i, write := range writes {
				if write.Err != nil {
					replies[i], _, _ = strings.Cut(write.Err.Error(), " ")
				}
			}
			require.Equal(t, tc.statements, strings.Join(tb.log, " "))
			require.Equal(t, tc.replies, strings.Join(replies, " "))
		})
	}
}

func TestABatchNearItsDeadlineLeavesTimeToCommit(t *testing.T) {
	const left = batchBudget / 2
	c, now, ran := schematest.Bind(t, schematest.Stock), time.Unix(0, 0), 0
	o := options(c, store.Traits{})
	o.Now, o.Deadline = func() time.Time { return now }, now.Add(left)
	var writes []*job.Write
	for range 2 {
		writes = append(writes, &job.Write{Keys: []schema.Key{schematest.Key(t, c, "stock:1")}, Apply: func(job.Rows) error {
			ran, now = ran+1, now.Add(left/2)
			return nil
		}})
	}
	require.NoError(t, New(writes, o).Run((&table{}).execute))
	require.Equal(t, 1, ran)
	require.ErrorIs(t, writes[1].Err, job.ErrNotRun)
}

func TestABatchTakesEachLockOnceAndInOrder(t *testing.T) {
	c := schematest.Bind(t, schematest.Stock)
	var writes []*job.Write
	var rows []int64
	for id := range 20 {
		key := c.Bindings[0].Key(strconv.Itoa(id))
		writes, rows = append(writes, &job.Write{Keys: []schema.Key{key, key}}), append(rows, key.Row())
	}
	want := []store.Lock{{ID: c.Bindings[0].Rows.Lock, Shared: true}}
	for _, row := range slices.Sorted(slices.Values(rows)) {
		want = append(want, store.Lock{ID: row})
	}
	require.Equal(t, want, New(writes, options(c, store.Traits{})).Locks())
}

func TestAHugeWriteLocksItsTableInsteadOfItsRows(t *testing.T) {
	c, write := schematest.Bind(t, schematest.Stock), &job.Write{}
	for id := range job.BatchKeys + 1 {
		write.Keys = append(write.Keys, c.Bindings[0].Key(strconv.Itoa(id)))
	}
	o := options(c, store.Traits{})
	require.True(t, New([]*job.Write{write}, o).Empty())
	require.ErrorIs(t, write.Err, job.ErrBlocked)
	o.MayBlock, write.Err = true, nil
	require.Equal(t, []store.Lock{{ID: c.Bindings[0].Rows.Lock}}, New([]*job.Write{write}, o).Locks())
}

func TestACrowdOfBlindWritesNeedsNoLoadUnlessARowIsMissing(t *testing.T) {
	c := schematest.Bind(t, schematest.Stock)
	for last, statements := range map[string]string{"6": "1=9,2=9,3=9,4=9,5=9,6=9", "7": "no 7 1=9,2=9,3=9,4=9,5=9"} {
		var writes []*job.Write
		for _, id := range []string{"1", "2", "3", "4", "5", last} {
			key := schematest.Key(t, c, "stock:"+id)
			writes = append(writes, &job.Write{Keys: []schema.Key{key}, Blind: true, Apply: func(rows job.Rows) error {
				return rows.Set(key, 0, sql.NullString{String: "9", Valid: true})
			}})
		}
		stock := map[string]int{"1": 0, "2": 0, "3": 0, "4": 0, "5": 0, "6": 0}
		tb, b := &table{stock: stock, kept: maps.Clone(stock)}, New(writes, options(c, store.Traits{Plain: true}))
		require.Empty(t, b.Rows())
		loaded := false
		require.NoError(t, b.Run(func(s Statement) error {
			loaded = loaded || s.Verb == Load
			for _, change := range s.Changes {
				require.Equal(t, !loaded, change.Blind, "only a first try goes unread")
			}
			return tb.execute(s)
		}))
		require.Equal(t, statements, strings.Join(tb.log, " "))
		require.NoError(t, writes[0].Err)
		if last == "7" {
			require.ErrorContains(t, writes[5].Err, "has no row for this key")
		}
	}
}

func TestSlowTriggersKeepATripSmall(t *testing.T) {
	c := schematest.Bind(t, schematest.Stock)
	for each, statements := range map[time.Duration]string{time.Millisecond: "1=1;2=1 3=1;4=1;5=1;6=1", batchBudget * 3 / 10: "1=1;2=1 3=1;4=1"} {
		now, o, stock := time.Unix(0, 0), options(c, store.Traits{}), map[string]int{}
		o.Now = func() time.Time { return now }
		var writes []*job.Write
		for _, id := range []string{"1", "2", "3", "4", "5", "6"} {
			stock[id], writes = 0, append(writes, add(schematest.Key(t, c, "stock:"+id), 1, new(string)))
		}
		tb := &table{stock: stock}
		require.NoError(t, New(writes, o).Run(func(s Statement) error {
			now = now.Add(each * time.Duration(len(s.Changes)))
			return tb.execute(s)
		}))
		require.Equal(t, statements, strings.Join(tb.log, " "))
	}
}

func TestOnlyChangesThatNeedNoOrderAreMarkedSo(t *testing.T) {
	c := schematest.Bind(t, schematest.Stock)
	for name, tc := range map[string]struct {
		second             string
		chained, unordered bool
	}{"two clients": {second: "stock:2", unordered: true}, "one row": {second: "stock:1"}, "a pipeline": {second: "stock:2", chained: true}} {
		writes := []*job.Write{add(schematest.Key(t, c, "stock:1"), 1, new(string)), add(schematest.Key(t, c, tc.second), 1, new(string))}
		if tc.chained {
			writes[1].After = writes[0]
		}
		tb, marks := &table{stock: map[string]int{"1": 2, "2": 2}}, map[bool]bool{}
		require.NoError(t, New(writes, options(c, store.Traits{Plain: true})).Run(func(s Statement) error {
			for _, change := range s.Changes {
				marks[change.Unordered] = true
			}
			return tb.execute(s)
		}))
		require.Equal(t, map[bool]bool{tc.unordered: true}, marks, name)
	}
}

func TestAWriteIsIndependentOnlyWithoutTriggersAndUniqueColumns(t *testing.T) {
	c := schematest.Bind(t, schematest.Stock)
	for _, tc := range []struct {
		traits store.Traits
		want   bool
	}{{store.Traits{Plain: true}, true}, {store.Traits{}, false}, {store.Traits{Plain: true, Exclusive: []string{"stock"}}, false}} {
		write := add(schematest.Key(t, c, "stock:1"), 1, new(string))
		New([]*job.Write{write}, options(c, tc.traits))
		require.Equal(t, tc.want, write.Independent, "%+v", tc.traits)
	}
}
