// Package threads chooses how many threads a proxy runs on a machine with two cores.
//
// One is mostly faster: waking a second costs more than it gives, and takes the core that Redis or the app needs.
// But a batch for the database keeps a thread for as long as twenty hits do, so many hits beside such batches do better with two.
package threads

import (
	"context"
	"os"
	"runtime"
	"time"
)

const (
	period = 200 * time.Millisecond
	// In a period:
	busyRequests = 1000 // with fewer, the choice does not matter
	mixedJobs    = 10
)

// Load counts a proxy's requests on mapped keys.
type Load struct {
	Hits int64
	Jobs int64 // misses and writes
}

// chosen means that the choice is ours. GOMAXPROCS overrides it.
var chosen = os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == 2

// Start begins with one thread.
func Start() {
	if chosen {
		runtime.GOMAXPROCS(1)
	}
}

// Follow fits the threads to the totals so far, until the context ends.
func Follow(ctx context.Context, totals func() Load) {
	if chosen {
		follow(ctx, totals, func(threads int) { runtime.GOMAXPROCS(threads) })
	}
}

func follow(ctx context.Context, totals func() Load, use func(threads int)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last := totals(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := totals()
		switch hits, jobs := now.Hits-last.Hits, now.Jobs-last.Jobs; {
		case hits+jobs < busyRequests:
		case jobs >= mixedJobs && hits > jobs:
			use(2)
		default:
			use(1)
		}
		last = now
	}
}
