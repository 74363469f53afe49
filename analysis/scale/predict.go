package scale

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/scaling"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/replay"
)

// Prediction is a run that was never made. Its JSON has the keys that 'allocsim scale --json' adds to those of a replay.
type Prediction struct {
	// Input is the predicted trace, which Close releases. It names the GPU or limit that it was held against.
	Input *replay.Input
	// Result is its replay with all the memory that it wants.
	Result *replay.Result
	// Requested and Reserved are the peaks that the sizes without an exact law could lead to.
	Requested, Reserved Range
	// Budget and Bounded, the replay within it, are nil if no limit or GPU is known.
	Budget  *Budget
	Bounded *replay.Result
	// Fits says that the run gets all it needs within the budget, or that there is none. Bounded may
	// have OOMs all the same, for workspaces of convolutions: PyTorch then picks another kernel.
	Fits bool
	// CloseCall says that what cannot be foreseen could change whether the run fits the budget.
	CloseCall bool

	wholePrediction
}

type wholePrediction = whole.Holder[scaling.Prediction]

// Range is the values from Low to High.
type Range struct{ Low, High int64 }

// Budget is the memory that the allocator may reserve.
type Budget struct {
	Bytes int64
	// Recorded says that the options gave no limit or GPU, so that the runs' own applies.
	Recorded bool
}

// Predict builds and replays the run with the given values. The options may give a policy, and a
// limit or a GPU to hold the run against. The caller must close the prediction.
func (m *Model) Predict(ctx context.Context, values Values, options replay.Options) (*Prediction, error) {
	all, err := m.fitted.Predict(ctx, scaling.Values(values), options)
	if err != nil {
		return nil, err
	}
	return predictionOf(all), nil
}

func predictionOf(all *scaling.Prediction) *Prediction {
	p := &Prediction{
		Input: all.Input, Result: all.Result, Requested: Range(all.Requested), Reserved: Range(all.Reserved),
		Bounded: all.Bounded, Fits: all.Fits, CloseCall: all.CloseCall,
	}
	if all.Budget != nil {
		p.Budget = &Budget{all.Budget.Bytes, all.Budget.Recorded}
	}
	return whole.Behind(p, all)
}

// Close releases the predicted trace.
func (p *Prediction) Close() error { return whole.Of(p).Close() }
