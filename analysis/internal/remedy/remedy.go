// Package remedy searches for what would help a run: what makes it fit if it does not, and what saves
// memory if it does. Every command asks it, so that none says "use less" where another finds a setting.
//
// [Search] tries the allocator's settings, and [Find] adds the other kinds of remedy. A remedy counts
// only if a replay of every run of the job has no failure with it.
package remedy

import (
	"cmp"
	"context"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// Kind is a way to help a run.
type Kind string

// The kinds, in the order in which they are advised.
const (
	// HigherLimit raises the user's own cap, within what the device leaves the pool.
	HigherLimit Kind = "limit"
	// Setting gives the allocator other options.
	Setting Kind = "setting"
	// LimitAndSetting does both, where neither is enough.
	LimitAndSetting Kind = "limit_and_setting"
	// Allocator runs the program under a policy of ours.
	Allocator Kind = "allocator"
	// LowerLimit caps the pool below its budget, perhaps with a setting. A pool that grows less eagerly can fit where it failed.
	LowerLimit Kind = "lower_limit"
	// PromptFrees completes each free at once.
	PromptFrees Kind = "prompt_frees"
	// OneStream puts all requests on one stream.
	OneStream Kind = "one_stream"
)

// Remedy is one thing done differently, and what a replay made of it.
type Remedy struct {
	Kind Kind `json:"kind"`
	// Line is what to paste, and Needs are sentences on what that needs in order to work. Some kinds have no line.
	Line  string   `json:"paste,omitempty"`
	Needs []string `json:"needs,omitempty"`
	// Options repeat the replay.
	Options      replay.Options `json:"-"`
	PeakReserved int64          `json:"peak_reserved_bytes"`
	// Slowdown is the estimated share of time that goes to giving memory back and taking it again. Slow says that it is worth mentioning.
	Slowdown float64 `json:"estimated_slowdown"`
	Slow     bool    `json:"-"`
	// Flushes says the same of an emulated run, whose slowdown is unknown.
	Flushes bool `json:"-"`
	// ForSpeed says that another allocator is advised for the time that it saves.
	ForSpeed bool `json:"-"`
	// StreamsWait says that streams often hand memory over. The estimate does not know how much overlap of their work that costs.
	StreamsWait bool `json:"-"`
	// Fit is how the run then stands against its budget. Only a remedy that is advised for a failure has it.
	Fit *budget.Fit `json:"fit,omitempty"`
}

// Remedies are what would help a run.
type Remedies struct {
	// Memory is what the pool had, after Outside was taken off a GPU.
	Memory  int64 `json:"memory_bytes"`
	Outside int64 `json:"outside_pool_bytes"`
	// Floor is the least that any allocator needs.
	Floor int64 `json:"lower_bound_bytes"`
	Tried int   `json:"settings_tried"`
	// Changes come in the order of their kinds.
	Changes  []Remedy `json:"changes"`
	Prospect Prospect `json:"-"`
	// Partial says that the recording stops at a failure, so that a remedy may only put that off.
	Partial bool `json:"-"`
}

// Of returns the remedy of a kind, or nil. The remedies may be nil.
func (r *Remedies) Of(kind Kind) *Remedy {
	for i := 0; r != nil && i < len(r.Changes); i++ {
		if r.Changes[i].Kind == kind {
			return &r.Changes[i]
		}
	}
	return nil
}

// Find returns what would help a job, whose first run is its tightest. The fit is the job's, and may be nil if nothing fails.
func Find(ctx context.Context, job budget.Job, fit *budget.Fit) (*Remedies, error) {
	found, err := Search(ctx, job, Quick)
	if err != nil {
		return nil, err
	}
	run := job[0]
	r := &Remedies{Memory: max(0, run.Budget.Pool), Floor: run.Floor, Tried: found.Tried(), Prospect: found.Prospect, Changes: []Remedy{}, Partial: run.EndsAtFailure}
	if fit != nil {
		r.Outside = fit.Outside
	}
	if fit == nil || !found.Current.Fails {
		r.add(found.worthwhileSetting(), found.Allocator)
		return r, nil
	}
	return r, r.addCures(ctx, job, fit, found)
}

func (r *Remedies) add(trials ...*Trial) {
	for _, t := range trials {
		if t != nil {
			r.Changes = append(r.Changes, t.Remedy)
		}
	}
}

func (r *Remedies) addCures(ctx context.Context, job budget.Job, fit *budget.Fit, found *Outcome) error {
	room := roomAboveLimit(job)
	if enough := fit.Enough(); fit.Needed > 0 && !fit.OnlyAsRecorded && enough <= room {
		if err := r.try(ctx, job, HigherLimit, func(o *replay.Options) { o.Limit, o.MemoryFraction = enough, 0 }); err != nil {
			return err
		}
	}
	if found.Prospect == Unproven {
		return nil
	}
	if found.Helps() {
		if err := r.addWithFit(ctx, job, found.Best); err != nil {
			return err
		}
	}
	if len(r.Changes) == 0 && room >= r.Floor {
		if err := r.tryLimitAndSetting(ctx, job, room); err != nil {
			return err
		}
	}
	if found.Allocator != nil && !found.Helps() {
		if err := r.addWithFit(ctx, job, found.Allocator); err != nil {
			return err
		}
	}
	r.add(found.Capped)
	if run := job[0]; run.WaitingHelps || run.Input.Track.Count(trace.FreeRequested) > 0 && run.Floor <= r.Memory {
		if err := r.try(ctx, job, PromptFrees, func(o *replay.Options) { o.Frees = changes.ImmediateFrees }); err != nil {
			return err
		}
	}
	if job[0].Input.Track.Streams > 1 && found.Prospect == Open {
		return r.try(ctx, job, OneStream, func(o *replay.Options) { o.MergeStreams = true })
	}
	return nil
}

// roomAboveLimit returns the highest limit that every device could honour. It is 0 unless a cap is what binds.
func roomAboveLimit(job budget.Job) int64 {
	b := job[0].Budget
	if b.SetBy != budget.Limit && (b.SetBy != budget.Recording || !job[0].Input.Shortage().Capped) {
		return 0
	}
	room := b.Room
	for _, run := range job {
		room = min(room, cmp.Or(run.Budget.Room, room))
	}
	if room = room / units.MiB * units.MiB; room <= b.Pool {
		return 0
	}
	return room
}

// try adds a remedy if the job has no failure with other options.
func (r *Remedies) try(ctx context.Context, job budget.Job, kind Kind, change func(*replay.Options)) error {
	changed, err := job.With(change)
	if err != nil {
		return err
	}
	t, err := newTrial(ctx, changed, policies.Spec{}, 0)
	if err == nil && !t.Fails {
		t.Kind, t.Line, t.Needs = kind, "", nil
		t.Slow, t.Flushes = t.Slow && !r.Partial, t.Flushes && !r.Partial // the rest of the run would decide that
		r.add(t)
	}
	return err
}

func (r *Remedies) addWithFit(ctx context.Context, job budget.Job, t *Trial) (err error) {
	t.Fit, err = job.Fit(ctx, t.Policy)
	r.add(t)
	return err
}

func (r *Remedies) tryLimitAndSetting(ctx context.Context, job budget.Job, limit int64) error {
	raised, err := job.With(func(o *replay.Options) { o.Limit, o.MemoryFraction = limit, 0 })
	if err != nil {
		return err
	}
	found, err := Search(ctx, raised, Quick)
	if err != nil || !found.Current.Fails || !found.Helps() {
		return err
	}
	found.Best.Kind = LimitAndSetting
	return r.addWithFit(ctx, raised, found.Best)
}
