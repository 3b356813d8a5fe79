package threads

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASecondThreadRunsOnlyForABusyProxyWithJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hits, jobs, threads atomic.Int64
		threads.Store(1)
		go follow(t.Context(), func() Load { return Load{hits.Load() + jobs.Load(), jobs.Load()} }, func(n int) { threads.Store(int64(n)) })
		for _, step := range []struct {
			name             string
			hits, jobs, want int64
		}{
			{"a light mix", 100, 20, 1},
			{"hits alone", 10_000, 0, 1},
			{"hits and writes", 10_000, 100, 2},
			{"a pause", 0, 0, 2},
			{"hits and a rare miss", 10_000, 1, 1},
			{"misses or writes alone", 0, 3000, 2},
		} {
			synctest.Wait()
			hits.Add(step.hits)
			jobs.Add(step.jobs)
			time.Sleep(period)
			synctest.Wait()
			require.Equal(t, step.want, threads.Load(), step.name)
		}
		time.Sleep(quietPeriods * period)
		synctest.Wait()
		require.EqualValues(t, 1, threads.Load(), "a long pause")
	})
}

func TestOneFollowsTheThreadsInUse(t *testing.T) {
	defer use(runtime.GOMAXPROCS(0))
	for _, threads := range []int{1, 2, 1} {
		use(threads)
		require.Equal(t, threads, runtime.GOMAXPROCS(0))
		require.Equal(t, threads == 1, One())
	}
}
