package cache

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"lockstep/internal/mapping"
)

// refresh leases and fills some keys, so many in each call. It returns what it was told, and what Redis then holds.
func (m *marked) refresh(seed uint64, together int) (story []string) {
	random, ctx := rand.New(rand.NewPCG(seed, 0)), m.t.Context()
	m.reset(m.t)
	entries := make([]Entry, 6)
	disturb := func() {
		for _, e := range entries {
			if i := random.IntN(30); i < 5 {
				m.do([][]any{{"DEL", guardOf(e.Key)}, {"SET", guardOf(e.Key), "other"}, {"SET", guardOf(e.Key), "no-row"}, {"SET", e.Key, "old"}, {"SADD", e.Key + "s", 1}}[i]...)
				m.direct.Rename(ctx, e.Key+"s", e.Key)
			}
		}
	}
	for i := range entries {
		entries[i] = Entry{Key: fmt.Sprint("k", i), Hash: random.IntN(12) == 0, DB: random.IntN(12) / 11}
	}
	disturb()
	var leased []Content
	for chunk := range slices.Chunk(entries, together) {
		found, err := m.Lease(ctx, m.epoch, chunk)
		require.NoError(m.t, err)
		leased = append(leased, found...)
	}
	var fills []Fill
	for i, c := range leased {
		story = append(story, fmt.Sprint(c.State, c.Data, strings.Split(c.Lease, ":")[0]))
		if c.State, c.Data = Present, []string{entries[i].Key}; entries[i].Hash {
			c.Data = append(c.Data, "value")
		}
		if c.Lease != "" {
			fills = append(fills, Fill{entries[i], c, testTTL})
		}
	}
	disturb()
	for chunk := range slices.Chunk(fills, together) {
		refusals, err := m.Fill(ctx, m.epoch, chunk)
		require.NoError(m.t, err)
		require.Equal(m.t, make([]error, len(chunk)), refusals)
	}
	held, err := m.Peek(ctx, entries)
	require.NoError(m.t, err)
	for i, c := range held {
		story = append(story, fmt.Sprint(c.State, c.Data, c.Expiry == "-1", m.direct.Exists(ctx, guardOf(entries[i].Key)).Val()))
	}
	return story
}

func TestKeysAreLeasedAndFilledTogetherAsTheyAreAlone(t *testing.T) {
	m := startMarked(t)
	for seed := range uint64(60) {
		require.Equal(t, m.refresh(seed, 1), m.refresh(seed, 6), "seed %d", seed)
	}
	require.Contains(t, m.direct.Info(t.Context(), "commandstats").Val(), "cmdstat_mget:", "no run was filled whole")
}

func TestAUserWithOnlyTheNeededRightsLeasesAndFillsKeysTogether(t *testing.T) {
	m := startMarked(t)
	m.do("ACL", "SETUSER", "default", "-exists", "-mget")
	for seed := range uint64(10) {
		require.Equal(t, m.refresh(seed, 1), m.refresh(seed, 6), "seed %d", seed)
	}
}

func TestInvalidateNamesTheEntriesThatWereInUse(t *testing.T) {
	m := startMarked(t)
	m.do("MSET", "cached", "v", guardOf("leased"), "lease:x")
	found, err := m.Invalidate(t.Context(), m.epoch, []Entry{{Key: "cached"}, {Key: "unread"}, {Key: "leased"}})
	require.NoError(t, err)
	require.Equal(t, Invalidation{InUse: []Entry{{Key: "cached"}, {Key: "leased"}}}, found)
}

func TestLongRunsAreInvalidatedWholeAndLeaveOtherKeys(t *testing.T) {
	m := startMarked(t)
	var entries []Entry
	for i := range 2*longRun + 1 {
		key := fmt.Sprint("key", i)
		m.do("MSET", key, "v", guardOf(key), "lease:x")
		entries = append(entries, Entry{Key: key})
	}
	entries[longRun].DB = 1 // It parts two runs, and its key in database 0 stays.
	found, err := m.Invalidate(t.Context(), m.epoch, entries)
	require.NoError(t, err)
	require.Zero(t, found)
	require.ElementsMatch(t, []string{entries[longRun].Key, guardOf(entries[longRun].Key)}, m.direct.Keys(t.Context(), "*key*").Val())
	require.Contains(t, m.direct.Info(t.Context(), "commandstats").Val(), "cmdstat_unlink:calls=3,")
}

func TestOneLongRunNeedsTheScriptOnlyForAnotherMarkerOrARefusal(t *testing.T) {
	m := startMarked(t)
	invalidate := func() (Invalidation, error) {
		var entries []Entry
		for i := range longRun {
			key := fmt.Sprint("key", i)
			m.do("MSET", key, "v", guardOf(key), "lease:x")
			entries = append(entries, Entry{Key: key})
		}
		return m.Invalidate(t.Context(), m.epoch, entries)
	}
	deletes := func(why string) *Marker {
		found, err := invalidate()
		require.NoError(t, err, why)
		require.Empty(t, m.direct.Keys(t.Context(), "*key*").Val(), why)
		return found.Other
	}
	require.Nil(t, deletes("the expected marker"))
	require.NotContains(t, m.direct.Info(t.Context(), "commandstats").Val(), "cmdstat_eval")
	m.do("HSET", m.markerKey, "epoch", "newer", "doc", "{}")
	require.NotNil(t, deletes("another marker"))
	m.do("SET", m.markerKey, "text")
	require.Nil(t, deletes("a marker of the wrong type"))
	m.do("DEL", m.markerKey)
	require.Nil(t, deletes("no marker"))

	m.reset(t)
	m.do("ACL", "SETUSER", "default", "-unlink")
	_, err := invalidate()
	require.Error(t, err)
}

// go-redis then leaves a pipeline's commands with no error and an empty value, which the zero Epoch has too.
func TestAnInvalidationFailsIfRedisRefusesTheConnection(t *testing.T) {
	m := startMarked(t)
	m.do("CONFIG", "SET", "requirepass", "rotated")
	for _, epoch := range []Epoch{{}, m.epoch} {
		for _, size := range []int{1, longRun} {
			_, err := m.Invalidate(t.Context(), epoch, slices.Repeat([]Entry{{Key: "k"}}, size))
			require.ErrorContains(t, err, "NOAUTH", "%d entries under %q", size, epoch)
		}
	}
}

func TestALongRunKeepsOtherTypesAndItsCacheAsideGuards(t *testing.T) {
	m := startMarked(t)
	var typed, aside []Entry
	for i := range longRun {
		typed = append(typed, Entry{Key: fmt.Sprint("typed", i), Only: mapping.HashType})
		aside = append(aside, Entry{Key: fmt.Sprint("aside", i), Window: time.Minute})
		m.do("MSET", typed[i].Key, "v", aside[i].Key, "v")
	}
	_, err := m.Invalidate(t.Context(), m.epoch, append(typed, aside...))
	require.NoError(t, err)
	require.Len(t, m.direct.Keys(t.Context(), "typed*").Val(), longRun)
	require.Empty(t, m.direct.Keys(t.Context(), "aside*").Val())
	require.Len(t, m.direct.Keys(t.Context(), guardPrefix+"*aside*").Val(), longRun)
}
