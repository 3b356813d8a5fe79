package history

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

func TestDroppingImpliedReadsKeepsTheVerdict(t *testing.T) {
	random, reduced := rand.New(rand.NewPCG(1, 1)), model(map[string]int64{"k": 0})
	whole := reduced
	whole.Partition = nil
	verdicts, dropped := map[bool]int{}, 0
	for range 3000 {
		var ops []porcupine.Operation
		for range 7 {
			call, value := random.Int64N(10), random.Int64N(2)
			op := porcupine.Operation{Input: request{read, []string{"k"}, 0}, Call: call, Return: call + random.Int64N(6),
				Output: response{values: []string{strconv.FormatInt(value, 10)}}}
			if random.IntN(3) == 0 {
				op.Input, op.Output = request{set, []string{"k"}, value}, response{}
			}
			ops = append(ops, op)
		}
		legal := porcupine.CheckOperations(whole, ops)
		require.Equal(t, legal, porcupine.CheckOperations(reduced, ops), "%+v", ops)
		verdicts[legal]++
		dropped += len(ops) - len(withoutImpliedReads(ops))
	}
	require.Len(t, verdicts, 2)
	require.Positive(t, dropped)
}
