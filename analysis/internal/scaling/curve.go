package scaling

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/internal/laws"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/replay"
)

// Peaks is scale.Peaks, which describes it.
type Peaks struct{ Value, Requested, Reserved int64 }

// Curve replays runs from the smallest value of a parameter to a little beyond the prediction's.
func (p *Prediction) Curve(ctx context.Context, parameter string) (predicted, measured []Peaks, err error) {
	const points = 60
	m := p.Model
	index, err := m.indexOf(parameter)
	if err != nil {
		return nil, nil, err
	}
	at, err := m.point(p.At)
	if err != nil {
		return nil, nil, err
	}
	ofRuns, values := m.Parameters[index].Values, []int64{at[index]}
	first, last := min(at[index], slices.Min(ofRuns)), max(at[index]+1+at[index]/10, slices.Max(ofRuns))
	for i := range int64(points + 1) {
		values = append(values, first+(last-first)*i/points)
	}
	slices.Sort(values)
	options := m.unbounded(replay.Options{Policy: p.Result.Settings.Policy})
	predicted, err = parallel.Map(ctx, slices.Compact(values), func(ctx context.Context, value int64) (Peaks, error) {
		result, err := m.replay(ctx, with(at, index, value), asFitted, options)
		return peaksOf(value, result), err
	})
	for i, value := range ofRuns {
		if err == nil && pointOfRun(m.Parameters, i) == with(at, index, value) {
			var result *replay.Result
			result, err = m.Runs[i].Run(ctx, options)
			measured = append(measured, peaksOf(value, result))
		}
	}
	return predicted, measured, err
}

func with(p laws.Point, parameter int, value int64) laws.Point {
	p[parameter] = value
	return p
}

func peaksOf(value int64, result *replay.Result) Peaks {
	if result == nil {
		return Peaks{}
	}
	return Peaks{value, result.PeakRequested.Requested, result.PeakReserved.Reserved}
}
