// Package threads chooses how many threads a proxy runs on a machine with two cores.
//
// One is mostly faster: waking a second costs more than it gives, and takes the core that Redis or the app needs.
// But a batch for the database and the clients beside it hold each other up, so many such jobs do better with two.
package threads

import (
	"context"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	period = 200 * time.Millisecond
	// In a period:
	busyCommands = 1000
	busyJobs     = 10
	// quietPeriods with fewer commands end the second thread. A short pause in the load does not.
	quietPeriods = 25
)

// Load counts a proxy's commands.
type Load struct {
	Commands int64
	Jobs     int64 // the misses and mapped writes among them
}

// chosen means that the choice is ours. GOMAXPROCS overrides it.
var chosen = os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == 2

// one spares each request a question to the runtime, which takes a lock of the whole process.
var one atomic.Bool

func init() { one.Store(runtime.GOMAXPROCS(0) == 1) }

// One reports that the process runs one thread.
func One() bool { return one.Load() }

func use(threads int) {
	runtime.GOMAXPROCS(threads)
	one.Store(threads == 1)
}

// Start begins with one thread.
func Start() {
	if chosen {
		use(1)
	}
}

// Release undoes Start, for a process that does other work beside a proxy's.
func Release() {
	if chosen {
		use(2)
	}
}

// Follow fits the threads to the totals so far, until the context ends.
func Follow(ctx context.Context, totals func() Load) {
	if chosen {
		follow(ctx, totals, use)
	}
}

func follow(ctx context.Context, totals func() Load, use func(threads int)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last, quiet := totals(), 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := totals()
		commands, jobs := now.Commands-last.Commands, now.Jobs-last.Jobs
		last, quiet = now, quiet+1
		if commands >= busyCommands {
			quiet = 0
		}
		switch {
		case quiet == 0 && jobs >= busyJobs:
			use(2)
		case quiet == 0, quiet == quietPeriods:
			use(1)
		}
	}
}
