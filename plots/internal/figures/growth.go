package figures

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/plot/vg/draw"

	"github.com/allocsim/allocsim/analysis/scale"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/plots/internal/chart"
)

var (
	requestedGrowth = draw.LineStyle{Color: slate, Width: 0.8}
	measuredMark    = chart.Mark{Shape: chart.Dot, Color: black}
)

// Growth draws the predicted peaks against a parameter, with the measured runs and the limit.
func Growth(c *scale.Curve) *Plot {
	reserved := look{color: policyColor(c.Policy.String()), shape: chart.Diamond}
	p := &Plot{
		Figure: chart.Figure{Title: "Peak memory against " + c.Parameter, Subtitle: growthSubtitle(c)},
		Data:   table.New("source", ">value", ">peak_requested_bytes", ">peak_reserved_bytes"),
	}
	p.Legend = []chart.Key{{Label: "reserved, if memory is plentiful", Line: reserved.line()}, {Label: "requested", Line: requestedGrowth}}
	var top int64
	for i, all := range [][]scale.Peaks{c.Measured, c.Predicted} {
		for _, at := range all {
			top = max(top, at.Reserved, at.Requested)
			p.Data.Row(cells([]string{[]string{"measured", "predicted"}[i]}, at.Value, at.Requested, at.Reserved)...)
		}
	}
	if len(c.Measured) > 0 {
		p.Legend = append(p.Legend, chart.Key{Label: "measured", Mark: measuredMark})
	}
	// A limit far above the curves would flatten them.
	showsLimit := c.Budget != nil && c.Budget.Bytes <= 2*top
	if showsLimit {
		top = max(top, c.Budget.Bytes)
		p.Legend = append(p.Legend, chart.Key{Label: "limit, " + units.Bytes(c.Budget.Bytes), Line: limitLine})
	}
	end, target := c.Predicted[len(c.Predicted)-1].Value, c.At[c.Parameter]
	p.Legend = append(p.Legend, chart.Key{Label: fmt.Sprintf("%s=%d", c.Parameter, target), Line: guideLine})
	y := chart.ByteAxis("Peak", 0, top)
	p.Panels = []chart.Panel{{X: chart.SpanAxis(c.Parameter, 0, end), Y: y, Height: curveHeight, Draw: func(a *chart.Area) {
		if showsLimit {
			a.Line(limitLine, point(0, c.Budget.Bytes), point(end, c.Budget.Bytes))
		}
		a.Line(guideLine, point(target, 0), chart.Point{X: float64(target), Y: y.Max})
		a.Line(requestedGrowth, collect(c.Predicted, requestedPoint)...)
		a.Line(reserved.line(), collect(c.Predicted, reservedPoint)...)
		a.Marks(measuredMark, slices.Concat(collect(c.Measured, requestedPoint), collect(c.Measured, reservedPoint))...)
	}}}
	return p
}

func requestedPoint(at scale.Peaks) chart.Point { return point(at.Value, at.Requested) }
func reservedPoint(at scale.Peaks) chart.Point  { return point(at.Value, at.Reserved) }

func growthSubtitle(c *scale.Curve) string {
	parts := []string{"predicted under " + c.Policy.String()}
	for _, name := range slices.Sorted(maps.Keys(c.At)) {
		if name != c.Parameter {
			parts = append(parts, fmt.Sprintf("%s=%d", name, c.At[name]))
		}
	}
	return strings.Join(parts, "; ")
}
