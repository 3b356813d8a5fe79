// Package hotkeys estimates which keys are asked for most. It counts every request while there are
// few, and a sample of them under load, so its cost and memory do not grow with the traffic.
package hotkeys

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// memory is the time in which a count fades to 1/e, so a steady key's count is its requests in that time.
	memory      = 10 * time.Second
	samplesEach = 256 // between two calls of Age, roughly
	mostKeys    = 2048
	longestKey  = 1024
)

// Key is a key and about how often it was asked for in the last ten seconds.
type Key struct {
	DB       int
	Name     string
	Requests int64
}

type id struct {
	db   int
	name string
}

// Tracker is ready to use as it is.
type Tracker struct {
	mask atomic.Uint32 // one request in mask+1 is counted

	mu      sync.Mutex
	counts  map[id]float64
	samples int    // since the last Age
	seen    uint64 // the requests that they stand for
}

// Note takes one request for each name.
func (t *Tracker) Note(db int, names ...[]byte) {
	mask := t.mask.Load()
	for i := int(rand.Uint32() & mask); i < len(names); i += int(mask) + 1 {
		if len(names[i]) <= longestKey {
			t.count(id{db, string(names[i])}, mask)
		}
	}
}

func (t *Tracker) count(key id, mask uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[id]float64{}
	}
	t.counts[key] += float64(mask) + 1
	t.seen += uint64(mask) + 1
	if t.samples++; t.samples%(2*samplesEach) == 0 {
		t.mask.Store(mask<<1 | 1)
	}
	if len(t.counts) > mostKeys {
		for _, cold := range t.ranked()[mostKeys/2:] {
			delete(t.counts, id{cold.DB, cold.Name})
		}
	}
}

// Age lets time pass, and fits the sampling to the traffic since the last call.
func (t *Tracker) Age(elapsed time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fade := math.Exp(-elapsed.Seconds() / memory.Seconds())
	for key, count := range t.counts {
		if t.counts[key] = count * fade; count*fade < 0.5 {
			delete(t.counts, key)
		}
	}
	t.mask.Store(1<<bits.Len64(t.seen/samplesEach) - 1)
	t.samples, t.seen = 0, 0
}

// Ranked returns the keys, the hottest first.
func (t *Tracker) Ranked() []Key {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ranked()
}

func (t *Tracker) ranked() []Key {
	keys := make([]Key, 0, len(t.counts))
	for key, count := range t.counts {
		keys = append(keys, Key{key.db, key.name, int64(math.Round(count))})
	}
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name), cmp.Compare(a.DB, b.DB))
	})
	return keys
}
