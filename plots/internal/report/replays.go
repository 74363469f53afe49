package report

import (
	"context"
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/plots/internal/explore"
	"github.com/allocsim/allocsim/plots/internal/figures"
	"github.com/allocsim/allocsim/replay"
)

// chooseReplays lists a run's own replay, those that its verdict speaks of, and those that the comparison made of its trace.
func (s *study) chooseReplays(ctx context.Context, r *run) error {
	a := r.account
	r.atPeak = r.add(r.nameOf(&a.Result), a.Options, &a.Result)
	if a.Peak.Unbounded {
		result, err := r.Input.Run(ctx, a.Peak.Options)
		if err != nil {
			return err
		}
		r.atPeak = r.add(r.atPeak+", with enough memory", a.Peak.Options, result)
	}
	if a.First != nil && a.First.Remedy(a.Remedies) != nil {
		options := a.First.Remedy(a.Remedies).Options
		result, err := r.Input.Run(ctx, options)
		if err != nil {
			return err
		}
		r.cured = r.add(r.nameOf(result), options, result)
	}
	if s.Comparison == nil {
		return nil
	}
	var winner string
	if r.index == s.worst().index {
		winner = words.Compare(s.Comparison, s.ByRank).Verdict[0].Policy
	}
	for _, group := range s.Comparison.Groups {
		for _, row := range group.Rows {
			if group.Input != r.Input || row.Result == nil {
				continue
			}
			r.add(r.nameOf(row.Result), group.Under(row.Policy, group.Limit), row.Result)
			if r.winner == "" && row.Policy.String() == winner {
				if err := r.addWinner(ctx, group, row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// addWinner adds the replay in which the policy that the ranking names does as it says: that under
// the comparison's limit if that is enough, or else that under the limit which it needs.
func (r *run) addWinner(ctx context.Context, group compare.Group, row compare.Row) error {
	limit := row.Result.Settings.Limit
	if !row.Has(compare.OutOfMemory) && (limit <= 0 || limit >= row.Fast.AsLimit().Limit) {
		r.winner = r.nameOf(row.Result)
		return nil
	}
	if !row.Fast.Found() {
		return nil
	}
	options := group.Under(row.Policy, row.Fast.Limit)
	if row.Has(compare.NoCap) {
		options.Limit, options.DeviceMemory = replay.NoLimit, row.Fast.Result.Settings.DeviceMemory
	}
	result, err := r.Input.Run(ctx, options)
	if err != nil || result.OOMs > 0 {
		return err
	}
	name := r.nameOf(result)
	if row.Has(compare.NoCap) {
		name = row.Policy.String() + ", room for " + units.Bytes(row.Fast.Limit)
	}
	r.winner = r.add(name, options, result)
	return nil
}

// add returns the name, and leaves out a replay whose name the run has already.
func (r *run) add(name string, options replay.Options, result *replay.Result) string {
	if !slices.ContainsFunc(r.replays, func(other explore.Replay) bool { return other.Name == name }) {
		r.replays = append(r.replays, explore.Replay{Name: name, Options: options, Result: result})
	}
	return name
}

// nameOf gives a replay's policy, and its limit if that is not the run's own.
func (r *run) nameOf(result *replay.Result) string {
	name := result.Settings.Policy.String()
	if limit := result.Settings.Limit; limit != r.account.Result.Settings.Limit {
		name += ", " + figures.LimitName(limit)
	}
	return name
}
