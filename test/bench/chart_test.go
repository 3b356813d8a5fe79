//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"html"
	"os"
	"strings"
)

var chartPath = flag.String("chart", "", "an SVG `file` for the ratios to other programs that have a target")

type bar struct {
	label         string
	ratio, target float64
}

var bars []bar

// drawChart gives each ratio as a share of its target, since the targets differ tenfold.
func drawChart() error {
	const left, unit, row = 330, 220, 26
	var svg strings.Builder
	height := row*len(bars) + 40
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13">`+"\n", height)
	fmt.Fprintln(&svg, `<rect width="100%" height="100%" fill="#fff"/>`)
	for i, b := range bars {
		y, width, colour := 30+i*row, min(b.ratio/b.target, 1.9)*unit, "#b45309"
		if b.ratio >= b.target {
			colour = "#15803d"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+14, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="19" fill="%s"/>`, left, y, width, colour)
		fmt.Fprintf(&svg, `<text x="%d" y="%d" fill="#fff">%.2f of %g</text>`+"\n", left+5, y+14, b.ratio, b.target)
	}
	fmt.Fprintf(&svg, `<path d="M%[1]d 22V%d" stroke="#111"/><text x="%[1]d" y="16" text-anchor="middle">target</text></svg>`+"\n", left+unit, height-6)
	return os.WriteFile(*chartPath, []byte(svg.String()), 0o644)
}
