//go:build bench && linux

package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A side is one of the things compared.
type side struct {
	name    string
	measure func() float64 // runs one round, and returns its requests a second
	rates   []float64
}

// interleave runs every side in each round. They take turns to go first, so
// that none always pays for another's dirty pages.
func interleave(sides ...*side) { interleaveTurns(1, sides...) }

// interleaveTurns makes each round of several short turns, as the machine's speed changes within seconds.
func interleaveTurns(turns int, sides ...*side) {
	for round := range *rounds {
		sums := map[*side]float64{}
		for turn := range turns {
			for i := range sides {
				s := sides[(round*turns+turn+i)%len(sides)]
				sums[s] += s.measure()
			}
		}
		for s, sum := range sums {
			s.rates = append(s.rates, sum/float64(turns))
		}
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s *side) rate() string { return humanize.Comma(int64(median(s.rates))) + "/s" }

const noTarget = 0

// reportRatio prints the median of the rounds' ratios, which should reach target.
func reportRatio(work string, ours, theirs *side, target float64) {
	ratios := make([]float64, len(ours.rates))
	for round := range ratios {
		ratios[round] = ours.rates[round] / theirs.rates[round]
	}
	ratio := fmt.Sprintf("%.2fx (%.2f-%.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
	goal, mark := "", ""
	if target != noTarget {
		goal, mark = fmt.Sprintf(">= %gx", target), verdict(median(ratios) >= target)
		if *chartPath != "" && slices.Contains([]string{"Redis", "twemproxy", "pgbench", "cache-aside"}, theirs.name) {
			bars = append(bars, bar{work + " / " + theirs.name, median(ratios), target})
			if err := drawChart(); err != nil {
				fmt.Println("drawing the chart:", err)
			}
		}
	}
	printRow(work, ours.rate(), theirs.name, theirs.rate(), ratio, goal, mark)
}

// reportBound prints a figure that stands alone.
func reportBound(work, figure, target string, met bool) {
	printRow(work, figure, "", "", "", target, verdict(met))
}

// reportDetail prints a figure that explains the one above it.
func reportDetail(what, figure string) { printRow("  "+what, figure, "", "", "", "", "") }

// reportMemory prints a size in bytes that should stay under limitMB.
func reportMemory(work string, bytes, limitMB int64) {
	const mb = 1_000_000
	reportBound(work, fmt.Sprintf("%.1f MB", float64(bytes)/mb), fmt.Sprintf("< %d MB", limitMB), bytes < limitMB*mb)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func printRow(work, figure, beside, theirFigure, ratio, target, mark string) {
	row := fmt.Sprintf("%-38s %11s  %-11s %11s  %-20s %-9s %s", work, figure, beside, theirFigure, ratio, target, mark)
	fmt.Println(strings.TrimRight(row, " "))
}
