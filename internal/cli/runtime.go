package cli

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// garbageAllowance is what may pile up between collections while the heap is small.
const garbageAllowance = 24 << 20

// paceCollector makes collections rare on a small heap, where Go would run one every 4 MB and
// stall every client each time. A large heap is mostly idle connections' buffers,
// which are cheap to mark, so it may grow by only a quarter. GOGC overrides this.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), 4<<20)
	debug.SetGCPercent(max(25, int(100*garbageAllowance/live)))
	// This runs again after the next collection.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}

// boundGarbage makes Go collect, and return free pages to the system, before the process grows far past
// limits.memory. The bound rises with what is live, or a heap that is large for another reason would
// be collected without pause. GOMEMLIMIT overrides this.
func boundGarbage(memory int) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const overhead = 64 << 20
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	live := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	clients := min(int64(memory), math.MaxInt64/2)
	debug.SetMemoryLimit(max(clients+clients/4, live+live/4) + overhead)
	runtime.AddCleanup(new([32]byte), boundGarbage, memory)
}
