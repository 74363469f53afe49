package compare

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/policies"
)

// runsOf returns the run of a trace's input, and then those of its other GPUs.
func (p *Plan) runsOf(ctx context.Context, t Trace) (job budget.Job, err error) {
	if job, err = budget.Devices(ctx, t.Input, t.Options); err != nil {
		return nil, err
	}
	for _, run := range job {
		if p.Budget != nil {
			run.FastSlowdown = *p.Budget
		}
		if t.StepTime != 0 && run.Pace.Steps > 0 {
			run.Pace = run.Pace.WithStepTime(t.StepTime)
		}
	}
	return job, nil
}

// replayJob returns the row of the first GPU that fails, or else that of the first GPU.
func replayJob(ctx context.Context, job budget.Job, policy policies.Spec, limit int64) (Row, error) {
	row, err := replayRow(ctx, job[0], job[0].Under(policy, limit))
	if err != nil || row.Result.OOMs > 0 {
		return row, err
	}
	for _, other := range job[1:] {
		if theirs, err := replayRow(ctx, other, other.Under(policy, limit)); err != nil || theirs.Result.OOMs > 0 {
			theirs.CommonLedger = row.CommonLedger
			return theirs, err
		}
	}
	return row, nil
}
