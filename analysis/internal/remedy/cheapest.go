package remedy

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/internal/budget"
	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/policies"
)

// Cure is the cheapest set of a setting and changes that makes a job fit.
type Cure struct {
	// Steps come cheapest first, and their savings add up. There are none if no set is enough.
	Steps []Price
	// Setting is among the steps, if it is not nil.
	Setting *Remedy
	// Spare is what is then left, by the prediction. It includes the room for that to be wrong.
	Spare int64
	// MoreGPUs says that the set, or the one that Least is for, takes more GPUs.
	MoreGPUs bool
	// Least is what the job needs with all the changes that help, if even that is too much. It is 0 if none helps.
	Least int64
	// TooClose says that Least is within the budget, but by less than the prediction may be wrong.
	TooClose bool
	// OnMoreGPUs is set if the steps change the training, and more GPUs would do instead. It is the cheapest set with those.
	OnMoreGPUs *Alternative
	// MoreRanks is set if more GPUs might do, and cannot be priced. It is the command that records the run on more.
	MoreRanks string
}

// Alternative is a set that fits too.
type Alternative struct {
	// Action is that of its costliest change.
	Action  string   `json:"action"`
	Changes []string `json:"changes"`
	// Policy is the text for --policy, if the set has a setting.
	Policy string `json:"policy,omitempty"`
}

// choice is an offer at one of its degrees.
type choice struct {
	*changes.Offer
	degree int
}

func (c choice) set() changes.Set { return c.Degrees[c.degree] }

// plan is some choices, cheapest first, under the job's own policy or the one against fragmentation.
type plan struct {
	choices []choice
	policy  policies.Spec
}

func (p plan) set() (set changes.Set) {
	for _, c := range p.choices {
		set = set.With(c.set())
	}
	return set
}

func (p plan) without(i int) plan {
	return plan{slices.Delete(slices.Clone(p.choices), i, i+1), p.policy}
}

func (p plan) at(i, degree int) plan {
	choices := slices.Clone(p.choices)
	choices[i].degree = degree
	return plan{choices, p.policy}
}

func (p plan) error() (share float64) {
	for _, c := range p.choices {
		share = max(share, c.Error)
	}
	return share
}

func (p plan) needsGPUs() bool {
	return len(p.choices) > 0 && p.choices[len(p.choices)-1].Rank >= changes.NeedsGPUs
}

func (p plan) changesTraining() bool {
	return slices.ContainsFunc(p.choices, func(c choice) bool { return c.Rank >= changes.ChangesTraining && c.Rank < changes.NeedsGPUs })
}

// allowance returns what a plan may be predicted to need of a pool.
func (p plan) allowance(pool int64) int64 { return int64(float64(pool) / (1 + p.error())) }

// pinnable returns what a changed run may need on top of its error. Where a pool keeps whole segments,
// one block that lands elsewhere than predicted can pin the largest of them. A pool that maps pages has no such luck.
func pinnable(run *budget.Run, policy policies.Spec) int64 {
	settings, err := run.Input.Resolve(run.Under(policy, 0))
	if err == nil && (settings.Policy.Offered || strings.Contains(settings.Policy.String(), "expandable_segments=true")) {
		return 0
	}
	return run.LargestRequest()
}

// planner searches for the cheapest plan. Peaks of requested bytes guide it, and replays decide.
type planner struct {
	*Pricer
	// setting is the policy against fragmentation, or the zero Spec if there is none or the job has it.
	setting policies.Spec
	// err is the first error of a replay. After it nothing fits, so that the search soon ends.
	err error
}

// Cheapest returns the set whose costliest member is cheapest, less whatever it does not need. The job needs so much as it is.
func (p *Pricer) Cheapest(ctx context.Context, needed int64) (*Cure, error) {
	// A plan is searched for on a few runs, and on all only if it then fails on one of the others.
	s, few := &planner{Pricer: p, setting: againstFragmentation(p.job[0])}, p.few()
	onFew := &planner{Pricer: few, setting: s.setting}
	found, fits := onFew.search(ctx)
	if s.err = onFew.err; fits && few != p && !s.fitsAsItIs(ctx, found) {
		found, fits = s.search(ctx)
	}
	if s.err != nil {
		return nil, s.err
	}
	if !fits {
		return s.hopeless(ctx, found)
	}
	var instead *Alternative
	if found.changesTraining() && !found.needsGPUs() {
		instead = s.onMoreGPUs(ctx)
	}
	if s.err != nil {
		return nil, s.err
	}
	cure, err := s.describe(ctx, found, needed)
	if err == nil && found.changesTraining() {
		cure.OnMoreGPUs, cure.MoreRanks = instead, s.moreRanks()
	}
	return cure, err
}

// onMoreGPUs returns the cheapest set that shards the run and keeps its numbers, or nil.
func (s *planner) onMoreGPUs(ctx context.Context) *Alternative {
	var offers []*changes.Offer
	for i := range s.offers {
		if rank := s.offers[i].Rank; rank < changes.ChangesNumbers || rank >= changes.NeedsGPUs {
			offers = append(offers, &s.offers[i])
		}
	}
	p := s.fullest(offers)
	if !p.needsGPUs() || !s.fits(ctx, &p) {
		return nil
	}
	p = s.trim(ctx, p)
	instead := &Alternative{Action: s.programs[0].Advise(p.choices[len(p.choices)-1].set()).Action, Changes: strings.Fields(p.set().String())}
	if p.policy.Definition != nil {
		instead.Policy = p.policy.String()
	}
	return instead
}

func (s *planner) moreRanks() string {
	if !s.programs[0].HidesRanks() {
		return ""
	}
	return emulationLine(s.job[0].Input, "--ranks", "16")
}

func (s *planner) search(ctx context.Context) (found plan, fits bool) {
	if found, fits = s.climb(ctx); fits && s.err == nil {
		found = s.trim(ctx, found)
	}
	return found, fits
}

func againstFragmentation(run *budget.Run) policies.Spec {
	settings, err := run.Input.Resolve(run.Options)
	if err != nil || settings.Policy.AgainstFragmentation == "" {
		return policies.Spec{}
	}
	spec, err := settings.Policy.With(settings.Policy.AgainstFragmentation)
	if err != nil || spec.String() == settings.Policy.String() {
		return policies.Spec{}
	}
	return spec
}

// climb admits ever costlier offers until all that help are enough. More GPUs are first tried with only
// the changes that keep the run's numbers. If nothing is enough, it returns the plan that requests least.
func (s *planner) climb(ctx context.Context) (best plan, fits bool) {
	var oneGPU, more []*changes.Offer
	for i := range s.offers {
		if offer := &s.offers[i]; offer.Rank >= changes.NeedsGPUs {
			more = append(more, offer)
		} else {
			oneGPU = append(oneGPU, offer)
		}
	}
	tried := map[string]bool{"": true}
	try := func(offers []*changes.Offer) bool {
		best = s.fullest(offers)
		isNew := !tried[best.set().String()]
		tried[best.set().String()] = true
		return isNew && s.fits(ctx, &best)
	}
	for count := range oneGPU {
		if try(oneGPU[:count+1]) {
			return best, true
		}
	}
	for count := range len(oneGPU) + 1 {
		if (count == len(oneGPU) || oneGPU[count].Rank >= changes.ChangesNumbers) && try(slices.Concat(oneGPU[:count], more)) {
			return best, true
		}
	}
	return best, false
}

// fullest returns the plan with each offer at its highest degree, less those that are refused or that raise the peak.
func (s *planner) fullest(offers []*changes.Offer) plan {
	p := plan{policy: s.setting}
	for _, offer := range offers {
		next := choice{offer, len(offer.Degrees) - 1}
		others := slices.DeleteFunc(slices.Clone(p.choices), func(c choice) bool { return c.set().Without(next.set()).Empty() })
		if wider := (plan{append(others, next), p.policy}); s.peak(wider.set()).refusal == nil {
			p = wider
		}
	}
	for i := range slices.Backward(p.choices) {
		if narrower := s.peak(p.without(i).set()); narrower.refusal == nil && narrower.bytes < s.peak(p.set()).bytes {
			p = p.without(i)
		}
	}
	return p
}

// fits reports whether a plan leaves room for its error, and drops its setting if only that stands in the way.
func (s *planner) fits(ctx context.Context, p *plan) bool {
	if s.fitsAsItIs(ctx, *p) {
		return true
	}
	if own := (plan{choices: p.choices}); p.policy.Definition != nil && s.fitsAsItIs(ctx, own) {
		*p = own
		return true
	}
	return false
}

// looks is the number of sizes, from the budget less a plan's error up to the budget, in which it must fit. A pool can fail with more memory than it needs.
const looks = 4

func (s *planner) fitsAsItIs(ctx context.Context, p plan) bool {
	// Frees that wait for a stream count in the peak, but an allocator can wait for them.
	waiting := s.job[0].RequestedFromStart - s.job[0].Floor
	if peak := s.peak(p.set()); s.err != nil || len(p.choices) == 0 || peak.refusal != nil || peak.bytes-waiting > p.allowance(s.job[0].Budget.Pool) {
		return false
	}
	var fits bool
	fits, s.err = withChanged(ctx, s.Pricer, p.set().Sketch(), func(job budget.Job) (bool, error) {
		for _, run := range job {
			least := p.allowance(run.Budget.Pool) - pinnable(run, p.policy)
			for look := range int64(looks) {
				options := run.Under(p.policy, 0)
				if look < looks-1 {
					options = run.Under(p.policy, max(1, least+(run.Budget.Pool-least)*look/(looks-1)))
				}
				if fits, err := run.Fits(ctx, options); !fits {
					return false, err
				}
			}
		}
		return true, nil
	})
	return fits
}

// trim takes from a plan that fits whatever it does not need. A change that costs time goes altogether if it can,
// and the rest are lowered from the costliest down. Where more GPUs are needed, fewer of those come first.
func (s *planner) trim(ctx context.Context, p plan) plan {
	if p.needsGPUs() {
		p = s.lower(ctx, p, len(p.choices)-1)
	}
	for i, c := range slices.Backward(p.choices) {
		if c.Rank >= changes.CostsTime && s.fitsAsItIs(ctx, p.without(i)) {
			p = p.without(i)
		}
	}
	for i := range slices.Backward(p.choices) {
		if s.fitsAsItIs(ctx, p.without(i)) {
			p = p.without(i)
		} else {
			p = s.lower(ctx, p, i)
		}
	}
	if own := (plan{choices: p.choices}); p.policy.Definition != nil && s.fitsAsItIs(ctx, own) {
		return own
	}
	return p
}

// lower finds the least degree of one choice that fits, by bisection.
func (s *planner) lower(ctx context.Context, p plan, i int) plan {
	for fails := -1; p.choices[i].degree-fails > 1; {
		if middle := (fails + p.choices[i].degree) / 2; s.fitsAsItIs(ctx, p.at(i, middle)) {
			p = p.at(i, middle)
		} else {
			fails = middle
		}
	}
	return p
}

func (s *planner) hopeless(ctx context.Context, fullest plan) (cure *Cure, err error) {
	cure = &Cure{MoreGPUs: fullest.needsGPUs(), MoreRanks: s.moreRanks()}
	if s.peak(fullest.set()).bytes < s.peak(changes.Set{}).bytes {
		cure.Least, err = s.need(ctx, fullest.set().Sketch(), fullest.policy)
		cure.TooClose = cure.Least > 0 && cure.Least <= s.job[0].Budget.Pool
	}
	return cure, err
}

// describe replays the plan in full, and gives each of its steps a share of the saving.
func (s *planner) describe(ctx context.Context, p plan, needed int64) (*Cure, error) {
	cure := &Cure{MoreGPUs: p.needsGPUs(), Steps: make([]Price, len(p.choices))}
	fit, err := withChanged(ctx, s.Pricer, p.set(), func(job budget.Job) (*budget.Fit, error) {
		if p.policy.Definition != nil {
			trial, err := newTrial(ctx, job, p.policy, 0)
			if err != nil {
				return nil, err
			}
			cure.Setting = &trial.Remedy
		}
		return job.Fit(ctx, p.policy)
	})
	if err != nil {
		return nil, err
	}
	if !fit.Fits {
		return s.hopeless(ctx, p)
	}
	cure.Spare = fit.Spare
	// One change may save nothing until another has lowered the peak, so the one that saves most goes first.
	var made changes.Set
	left := make([]int, len(p.choices))
	for i := range left {
		left[i] = i
	}
	for len(left) > 0 {
		next := slices.MinFunc(left, func(a, b int) int {
			return cmp.Compare(s.peak(made.With(p.choices[a].set())).bytes, s.peak(made.With(p.choices[b].set())).bytes)
		})
		made, left = made.With(p.choices[next].set()), slices.DeleteFunc(left, func(i int) bool { return i == next })
		after := fit.Needed
		if len(left) > 0 || cure.Setting != nil {
			if after, err = s.few().need(ctx, made, policies.Spec{}); err != nil {
				return nil, err
			}
		}
		cure.Steps[next], needed = s.priceOf(p.choices[next].Offer, p.choices[next].set(), needed, after), after
	}
	if cure.Setting != nil {
		cure.Steps = slices.Insert(cure.Steps, 0, Price{Needed: fit.Needed, Saves: needed - fit.Needed, How: cure.Setting.Line})
	}
	return cure, nil
}
