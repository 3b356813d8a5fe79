package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheProxiedShopSellsExactlyItsStock(t *testing.T) {
	var report strings.Builder
	require.NoError(t, run(t.Context(), &report))
	require.Regexp(t, `(?m)^cache-aside +\d+ +\d+ +\d+ +-?\d+$`, report.String())
	require.Regexp(t, `(?m)^lockstep +100 +0 +0 +0$`, report.String())
}

// frozen is a shop whose cache is never refreshed.
type frozen struct{}

func (frozen) stock(context.Context) (int64, error) { return units, nil }

func (frozen) buy(context.Context) (bool, error) { return true, nil }

func TestASaleCountsOversellingAndStaleReads(t *testing.T) {
	seen, err := sell(t.Context(), frozen{})
	require.NoError(t, err)
	require.EqualValues(t, buyers, seen.sold)
	require.GreaterOrEqual(t, seen.staleReads, int64(buyers-atOnce))
}
