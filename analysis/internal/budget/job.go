package budget

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Job is the runs that must all fit: each GPU of each rank.
type Job []*Run

// NewJob returns the runs of one trace, the worst first: the input, and the trace's other GPUs unless the input's device was chosen by name.
func NewJob(ctx context.Context, input *replay.Input, options replay.Options) (Job, error) {
	job, err := Devices(ctx, input, options)
	if err != nil {
		return nil, err
	}
	return job.WorstFirst(ctx)
}

// Devices is NewJob with the input's run first.
func Devices(ctx context.Context, input *replay.Input, options replay.Options) (job Job, err error) {
	others, err := input.OtherDevices(ctx)
	if err != nil {
		return nil, err
	}
	for _, in := range slices.Insert(others, 0, input) {
		run, err := NewRun(ctx, in, options)
		if err != nil {
			return nil, err
		}
		run.otherDevice = in != input
		job = append(job, run)
	}
	return job, nil
}

// TightestDevice returns the GPU of an input's trace with the least to spare. That is the input itself unless the options state a budget.
func TightestDevice(ctx context.Context, in *replay.Input, options replay.Options) (*replay.Input, error) {
	if others, err := in.OtherDevices(ctx); len(others) == 0 || !Stated(options) {
		return in, err
	}
	job, err := NewJob(ctx, in, options)
	if err != nil {
		return nil, err
	}
	return job[0].Input, nil
}

// With returns the job under another budget, or other options that leave its demand as it is.
func (j Job) With(change func(*replay.Options)) (_ Job, err error) {
	changed := make(Job, len(j))
	for i, run := range j {
		r := *run
		change(&r.Options)
		if r.Budget, r.Options, err = With(r.Input, r.Options, r.Budget.Outside, r.Budget.OutsideAssumed); err != nil {
			return nil, err
		}
		changed[i] = &r
	}
	return changed, nil
}

// WorstFirst moves the run that an answer should be about to the front. That is the one with
// the least to spare if a budget is stated or a run fails, and otherwise the fullest.
func (j Job) WorstFirst(ctx context.Context) (Job, error) {
	if len(j) == 1 {
		return j, nil
	}
	fitting, err := parallel.Map(ctx, j, func(ctx context.Context, r *Run) (bool, error) { return r.Fits(ctx, r.Options) })
	worst := slices.MaxFunc(j, func(a, b *Run) int { return slices.Compare(a.urgency(), b.urgency()) })
	if err == nil && (Stated(j[0].Options) || slices.Contains(fitting, false)) {
		worst, err = j.startingWith(worst).tightest(ctx, policies.Spec{})
	}
	return j.startingWith(worst), err
}

func (r *Run) urgency() []int64 {
	if r.otherDevice {
		return nil
	}
	return []int64{min(1, r.Input.Track.Count(trace.OOM)), r.Requested, r.Input.Track.PeakReservedBytes}
}

func (j Job) startingWith(first *Run) Job {
	return slices.Concat(Job{first}, slices.DeleteFunc(slices.Clone(j), func(r *Run) bool { return r == first }))
}

// InQuestion reports whether an answer should say how the job stands against its budget: if that was
// stated, if a request fails, or if the pool comes near its recorded limit. The result is the first run's.
func (j Job) InQuestion(result *replay.Result) bool {
	b := j[0].Budget
	return Stated(j[0].Options) && j[0].Options.Limit != replay.NoLimit || j[0].Options.DeviceMemory > 0 || result.OOMs > 0 ||
		b.SetBy == Limit && result.PeakReserved.Reserved > b.Pool-b.Pool/10
}

// Need returns the smallest limit found to serve every run under a policy, or 0 if there is none.
func (j Job) Need(ctx context.Context, policy policies.Spec) (int64, error) {
	var need int64
	for _, r := range j {
		// Most ranks fit in what one before them needs, and one replay shows that.
		var found Threshold
		var err error
		if need > 0 {
			found, err = r.Limits(policy).Try(ctx, Fitting, need)
		}
		if err == nil && !found.Found() {
			found, err = r.Limits(policy).Smallest(ctx)
		}
		if err != nil || !found.Found() {
			return 0, err
		}
		need = max(need, found.Limit)
	}
	return j.enoughForAll(ctx, need, func(r *Run, size int64) (Threshold, error) { return r.Limits(policy).from(ctx, size) })
}

// Thresholds returns a policy's smallest limit and its fast limit. A job of one run is searched with limits, which is that run's [Run.Limits].
func (j Job) Thresholds(ctx context.Context, policy policies.Spec, limits *Search) (smallest, fast Threshold, err error) {
	if len(j) > 1 {
		smallest, fast, err = j.thresholdsForAll(ctx, policy)
	} else if smallest, err = limits.Smallest(ctx); err == nil {
		fast, err = limits.Fast(ctx, smallest)
	}
	if err == nil {
		fast, err = j.Uncapped(ctx, policy, smallest.Limit, fast)
	}
	return smallest, fast, err
}

// thresholdsForAll returns the limits that hold for every run. Each has the replay of the slowest run.
func (j Job) thresholdsForAll(ctx context.Context, policy policies.Spec) (smallest, fast Threshold, err error) {
	need, err := j.Need(ctx, policy)
	if err == nil {
		smallest, err = j.slowestAt(ctx, policy, need)
	}
	if !smallest.Found() {
		return smallest, fast, err
	}
	limit, err := j.enoughForAll(ctx, need, func(r *Run, size int64) (Threshold, error) {
		search := r.Limits(policy)
		found, err := search.from(ctx, size)
		if err != nil {
			return found, err
		}
		return search.Fast(ctx, found)
	})
	if err == nil {
		fast, err = j.slowestAt(ctx, policy, limit)
	}
	return smallest, fast, err
}

// slowestAt returns the replay that loses most time under a limit that all the runs fit. There is none for a limit of 0.
func (j Job) slowestAt(ctx context.Context, policy policies.Spec, limit int64) (slowest Threshold, err error) {
	for i := 0; i < len(j) && limit > 0; i++ {
		found, err := j[i].Limits(policy).Try(ctx, Fitting, limit)
		if err != nil {
			return Threshold{}, err
		}
		if i == 0 || found.Slowdown > slowest.Slowdown {
			slowest = found
		}
	}
	return slowest, nil
}

// enoughForAll raises a size until every run fits it. What one run needs can be a size at which another fails.
func (j Job) enoughForAll(ctx context.Context, size int64, next func(*Run, int64) (Threshold, error)) (int64, error) {
	for i := 0; i < len(j) && len(j) > 1; i++ {
		found, err := next(j[i], size)
		if err != nil || !found.Found() {
			return 0, err
		}
		if found.Limit > size {
			size, i = found.Limit, -1
		}
	}
	return size, ctx.Err()
}

// tightest returns the run with the least to spare under a policy. If nothing bounds the runs, that is the first.
func (j Job) tightest(ctx context.Context, policy policies.Spec) (*Run, error) {
	if len(j) == 1 {
		return j[0], nil
	}
	tightest, least := j[0], int64(math.MaxInt64)
	for _, r := range j {
		if r.Budget.SetBy == "" || r.spares(ctx, policy, least) {
			continue
		}
		fit, err := r.fit(ctx, policy)
		if err != nil {
			return nil, err
		}
		if fit.Spare < least {
			tightest, least = r, fit.Spare
		}
	}
	return tightest, nil
}

// spares reports whether a replay or two show that a run has so many bytes to spare, or lacks no more, which saves a search.
func (r *Run) spares(ctx context.Context, policy policies.Spec, bytes int64) bool {
	if bytes >= r.Budget.Pool {
		return false
	}
	// After an error the search is made, and meets it again.
	if found, _ := r.sizes(policy).Try(ctx, Fitting, r.Budget.Pool-bytes); !found.Found() || bytes < 0 {
		return found.Found()
	}
	fits, _ := r.Fits(ctx, r.Under(policy, 0))
	return fits
}

// Sample returns up to so many of the runs: the first, and others at even steps from the highest peak to the lowest.
func (j Job) Sample(most int) Job {
	if len(j) <= most {
		return j
	}
	others := slices.SortedStableFunc(slices.Values(j[1:]), func(a, b *Run) int { return cmp.Compare(b.Requested, a.Requested) })
	sample := Job{j[0]}
	for step := range most - 1 {
		sample = append(sample, others[step*(len(others)-1)/(most-2)])
	}
	return sample
}

// Fit says how the tightest run stands under a policy. It returns nil if nothing bounds that run.
func (j Job) Fit(ctx context.Context, policy policies.Spec) (*Fit, error) {
	r, err := j.tightest(ctx, policy)
	if err != nil || r.Budget.SetBy == "" {
		return nil, err
	}
	fit, err := r.fit(ctx, policy)
	if err != nil {
		return nil, err
	}
	if options := r.Under(policy, 0); !fit.Fits && r.Input.Track.Count(trace.OOM) > 0 {
		options.Modelled = true
		if fit.OnlyAsRecorded, err = r.Fits(ctx, options); fit.OnlyAsRecorded || err != nil {
			fit.FitsIn = 0
			return &fit, err
		}
	}
	if len(j) > 1 && fit.Needed > 0 {
		if err := j.holdToAll(ctx, policy, r, &fit); err != nil {
			return nil, err
		}
	}
	if fit.FailsUpTo, err = r.highestFailure(ctx, policy, fit); err != nil {
		return nil, err
	}
	fit.Borderline, err = r.Borderline(ctx, policy)
	return &fit, err
}

// holdToAll makes the figures of the tightest run hold for the others too.
func (j Job) holdToAll(ctx context.Context, policy policies.Spec, tightest *Run, fit *Fit) error {
	pool := tightest.Budget.Pool
	// The runs' contexts may differ, so each gets the same amount more, and not the same size.
	enough, err := j.enoughForAll(ctx, pool-fit.Spare, func(r *Run, size int64) (Threshold, error) {
		if r.Budget.SetBy != tightest.Budget.SetBy {
			return Threshold{Limit: size}, nil
		}
		offset := r.Budget.Pool - pool
		found, err := r.sizes(policy).from(ctx, size+offset)
		if found.Found() {
			found.Limit -= offset
		}
		return found, err
	})
	if err != nil {
		return err
	}
	if fit.FitsIn, fit.Spare = 0, pool-enough; fit.Fits {
		fit.Spare = max(0, fit.Spare)
	}
	if fit.Needed, err = j.Need(ctx, policy); fit.Fits && fit.SetBy == Limit {
		fit.Needed = min(fit.Needed, pool)
	}
	return err
}
