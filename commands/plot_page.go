package commands

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/allocsim/allocsim/plots"
)

// figureFormat tells a figure's format from its path. Stdout gets SVG.
func figureFormat(path string) (plots.Format, error) {
	if path == "-" {
		return plots.SVG, nil
	}
	return plots.FormatOf(path)
}

// pageFlags checks the flags that say how a figure is laid out, and returns a function that applies them.
func (in *invocation) pageFlags() (apply func(*plots.Figure), err error) {
	dpi := in.flags.Int("dpi")
	if dpi < 20 || dpi > 2400 {
		return nil, fmt.Errorf("--dpi: %d is not between 20 and 2400", dpi)
	}
	var sides [2]float64
	for i, flag := range []string{"width", "height"} {
		if !in.flags.IsSet(flag) {
			continue
		}
		if sides[i], err = parseInches(in.flags.String(flag)); err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return func(f *plots.Figure) {
		f.Width, f.Height, f.DPI = sides[0], sides[1], dpi
		f.NoLegend, f.NoMarkers = in.flags.Bool("no-legend"), in.flags.Bool("no-markers")
		if in.flags.IsSet("title") {
			if f.Title = in.flags.String("title"); f.Title == "" {
				f.Subtitle = ""
			}
		}
	}, nil
}

var (
	lengthSyntax = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) *(in|cm|mm|pt|px|)$`)
	unitsAnInch  = map[string]float64{"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "px": 96}
)

// parseInches reads a side of a page, such as "3.3in" or "8.5cm". A bare number is inches.
func parseInches(text string) (float64, error) {
	parts := lengthSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%q is not a length: write a number and in, cm, mm, pt or px, as in 3.3in", text)
	}
	number, err := strconv.ParseFloat(parts[1], 64)
	inches := number / unitsAnInch[parts[2]]
	if err != nil || inches < 1 || inches > 100 {
		return 0, fmt.Errorf("%q is not between 1 and 100 inches; the units are in, cm, mm, pt and px", text)
	}
	return inches, nil
}
