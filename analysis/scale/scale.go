// Package scale predicts a run that was never made from a few small runs of the same program.
//
// [Fit] pairs the runs' allocations and finds how each size depends on the parameters. The [Model]
// then rewrites the largest run with the sizes for other values, and replays that trace. Sizes
// that follow no exact law give a range, or an error if they are too large a part of the peak.
package scale

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/replay"
)

// Parameter is something that differs between the runs, such as the batch size.
type Parameter struct {
	Name string
	// Values has its value in each run, in order.
	Values []int64
}

// Values gives parameters a value, by name. One that is left out keeps its value in the largest run.
type Values map[string]int64

// Model knows the size of each allocation of a program for any values of its parameters.
// Several goroutines may use it at once. The runs' traces must stay open meanwhile.
type Model struct{ fitted *scaling.Model }

// Fit finds how the allocations of the runs depend on the parameters. Each parameter that
// varies needs three different values. The error says why, if the runs allow no prediction.
func Fit(ctx context.Context, inputs []*replay.Input, parameters []Parameter) (*Model, error) {
	fitted, err := scaling.Fit(ctx, inputs, forScaling(parameters))
	if err != nil {
		return nil, err
	}
	return &Model{fitted}, nil
}

// Design returns the runs to make, as a value of each parameter for each run, or an error if
// they could not be enough for [Fit]. If the given lists already describe enough runs, they stay as
// they are. Otherwise each parameter goes through its values while the others keep their middle one.
func Design(parameters []Parameter) (designed []Parameter, err error) {
	all, err := scaling.Design(forScaling(parameters))
	for _, p := range all {
		designed = append(designed, Parameter(p))
	}
	return designed, err
}

func forScaling(parameters []Parameter) (converted []scaling.Parameter) {
	for _, p := range parameters {
		converted = append(converted, scaling.Parameter(p))
	}
	return converted
}
