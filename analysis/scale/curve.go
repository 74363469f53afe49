package scale

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/policies"
)

// Peaks are those of one run with all the memory that it wants.
type Peaks struct {
	// Value is that of the parameter that varies.
	Value               int64
	Requested, Reserved int64
}

// Curve is memory against one parameter, with the others held at their values in At.
type Curve struct {
	Parameter string
	Policy    policies.Spec
	// At is the prediction that the curve leads to, and Budget is that prediction's. It may be nil.
	At     Values
	Budget *Budget
	// Predicted has evenly spaced values. Measured has the runs that differ from At in this parameter alone.
	Predicted, Measured []Peaks
}

// Curve replays runs from the smallest value of a parameter to a little beyond the prediction's.
func (p *Prediction) Curve(ctx context.Context, parameter string) (*Curve, error) {
	all := whole.Of(p)
	predicted, measured, err := all.Curve(ctx, parameter)
	if err != nil {
		return nil, err
	}
	return &Curve{parameter, all.Result.Settings.Policy, Values(all.At), p.Budget, peaksOf(predicted), peaksOf(measured)}, nil
}

func peaksOf(all []scaling.Peaks) (peaks []Peaks) {
	for _, p := range all {
		peaks = append(peaks, Peaks(p))
	}
	return peaks
}
