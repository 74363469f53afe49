package figures

import (
	"context"
	"slices"
	"strconv"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/plots/internal/chart"
)

// Frontier draws estimated slowdown against the limit, with a curve for each policy and a panel for each trace.
func Frontier(ctx context.Context, c *compare.Comparison) (*Plot, error) {
	p := &Plot{
		Figure: chart.Figure{Title: "Memory against time"},
		Data:   table.New("trace", "policy", ">limit_bytes", ">limit_ratio", ">estimated_slowdown", ">device_calls"),
	}
	lines, labels := c.Matrix(compare.MinLimit).Lines, words.CompareLabels(c)
	if !hasValues(lines) {
		return nil, errNothingToDraw
	}
	looks := policyLooks(c)
	for _, line := range lines {
		curves, err := line.Group.Frontier(ctx)
		if err != nil {
			return nil, err
		}
		panel := frontierPanel(line.Group, curves, looks, c.Budget)
		if panel.Heading = labels.Traces[line.Group.Input]; len(lines) == 1 {
			p.Subtitle, panel.Heading = panel.Heading, ""
		} else {
			panel.Height *= 0.7
		}
		p.Panels = append(p.Panels, panel)
		p.addFrontierData(line.Group, curves)
	}
	names, footnotes := markedNames(labels, lines)
	for i, name := range names {
		p.Legend = append(p.Legend, looks[i].key(name))
	}
	p.Legend = slices.Concat(p.Legend, []chart.Key{{Label: "budget", Line: guideLine}}, footnotes)
	p.note("a mark is a policy's fast limit; a curve breaks where requests fail")
	p.noteCompared(c)
	return p, nil
}

func (p *Plot) addFrontierData(g *compare.Group, curves [][]compare.Threshold) {
	decimal := func(value float64) string { return strconv.FormatFloat(value, 'f', 6, 64) }
	for i, curve := range curves {
		for _, f := range curve {
			row := append(cells([]string{g.Input.Trace.Name, g.Rows[i].Policy.String()}, f.Limit), decimal(limitRatio(g, f)))
			if f.Result != nil {
				row = cells(append(row, decimal(f.Slowdown)), f.Result.DeviceCalls.Total())
			}
			p.Data.Row(row...)
		}
	}
}

func limitRatio(g *compare.Group, f compare.Threshold) float64 {
	return float64(f.Limit) / float64(g.Floor)
}

func frontierPanel(g *compare.Group, curves [][]compare.Threshold, looks []look, budget float64) chart.Panel {
	low, high, slowest := 1.0, 1.0, max(2*budget, 0.01)
	for _, f := range slices.Concat(curves...) {
		low, high, slowest = min(low, limitRatio(g, f)), max(high, limitRatio(g, f)), max(slowest, f.Slowdown)
	}
	x := chart.ExcessAxis("Limit over the lower bound", low, high)
	place := func(f compare.Threshold) chart.Point {
		return chart.Point{X: chart.Excess(limitRatio(g, f)), Y: chart.Share(f.Slowdown)}
	}
	return chart.Panel{X: x, Y: chart.ShareAxis("Estimated slowdown", slowest), Height: curveHeight * 0.8, Draw: func(a *chart.Area) {
		a.Line(guideLine, chart.Point{X: x.Min, Y: chart.Share(budget)}, chart.Point{X: x.Max, Y: chart.Share(budget)})
		for i, curve := range curves {
			for _, stretch := range fittingStretches(curve) {
				points := collect(stretch, place)
				if len(points) == 1 { // a limit that fits between two that fail gets a short dash
					points = append(points, chart.Point{X: points[0].X + (x.Max-x.Min)/150, Y: points[0].Y})
				}
				a.Line(looks[i].line(), points...)
			}
		}
		for i, row := range g.Rows {
			if row.Fast.Found() {
				a.Marks(looks[i].mark(), place(row.Fast))
			}
		}
	}}
}

// fittingStretches cuts a curve at the limits that fail.
func fittingStretches(curve []compare.Threshold) (stretches [][]compare.Threshold) {
	for i, f := range curve {
		if f.Result == nil {
			continue
		}
		if i == 0 || curve[i-1].Result == nil {
			stretches = append(stretches, nil)
		}
		stretches[len(stretches)-1] = append(stretches[len(stretches)-1], f)
	}
	return stretches
}
