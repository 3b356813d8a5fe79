package backend

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestABatchNearItsDeadlineLeavesTimeToCommit(t *testing.T) {
	const left = batchBudget / 2
	b, ran := &batch{deadline: time.Now().Add(left)}, 0
	for range 2 {
		b.pending = append(b.pending, &job{solo: true, Write: &Write{Apply: func(Rows) error {
			ran++
			time.Sleep(left / 2)
			return nil
		}}})
	}
	require.NoError(t, b.apply())
	require.Equal(t, 1, ran)
}
