package scale

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/replay"
)

// ErrNoBudget is the error of a search for which neither the options nor the runs name a limit or a GPU.
var ErrNoBudget = scaling.ErrNoBudget

// Search is the largest value of a parameter that fits a budget.
// Its JSON has the keys that --largest adds to 'allocsim scale --json'.
type Search struct {
	// Largest is the value up to which all fit, or 0. Where some values would need padded copies, only the others are considered.
	Largest int64
	// Range is where that value could lie, given what the measured runs cannot show.
	Range Range
	// Ceiling is the largest value whose tensors alone fit. No allocator can fit more.
	Ceiling int64
	// Prediction is the run with the Largest value, or with 1 if none fits. The caller must close it.
	Prediction *Prediction

	wholeSearch
}

type wholeSearch = whole.Holder[scaling.Search]

// Largest searches for the largest value of a parameter that fits the options' limit or GPU,
// or else the recorded one. The other parameters have the given values.
func (m *Model) Largest(ctx context.Context, parameter string, others Values, options replay.Options) (*Search, error) {
	all, err := m.fitted.Largest(ctx, parameter, scaling.Values(others), options)
	if err != nil {
		return nil, err
	}
	return whole.Behind(&Search{Largest: all.Current.Value, Range: Range(all.Range), Ceiling: all.Ceiling, Prediction: predictionOf(all.Prediction)}, all), nil
}
