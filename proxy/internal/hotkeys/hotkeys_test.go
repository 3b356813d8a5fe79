package hotkeys

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLightTrafficIsCountedExactlyAndFades(t *testing.T) {
	var tracker Tracker
	for _, name := range []string{"a", "b", "b", "c", "b", "a"} {
		tracker.Note(0, []byte(name))
	}
	tracker.Note(1, []byte("b"))
	require.Equal(t, []Key{{0, "b", 3}, {0, "a", 2}, {1, "b", 1}, {0, "c", 1}}, tracker.Ranked())
	tracker.Age(time.Minute)
	require.Empty(t, tracker.Ranked())
}

func TestAHotKeyStandsOutOfAFloodInBoundedMemory(t *testing.T) {
	var tracker Tracker
	for i := range 1_000_000 {
		if tracker.Note(0, fmt.Append(nil, i)); i%2 == 0 {
			tracker.Note(0, []byte("hot"))
		}
		if i%20_000 == 0 {
			tracker.Age(0)
		}
	}
	ranked := tracker.Ranked()
	require.LessOrEqual(t, len(ranked), mostKeys)
	require.Equal(t, "hot", ranked[0].Name)
	require.InEpsilon(t, 500_000, ranked[0].Requests, 0.2)

	tracker.Age(time.Hour)
	tracker.Age(time.Hour)
	tracker.Note(0, []byte("quiet"))
	require.Equal(t, []Key{{0, "quiet", 1}}, tracker.Ranked())
}
