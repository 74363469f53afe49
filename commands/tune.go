package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/fit"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/analysis/words"
)

func init() {
	register(&command{
		name:      "tune",
		arguments: "TRACE",
		summary:   "find the allocator's settings that need least memory, and print the line to paste",
		description: "Searches the settings of the recorded allocator, or of the one that --policy names.\n" +
			"Peak reserved counts most, and then the fast limit. Under a limit, avoiding OOMs comes first\n" +
			"and avoiding a slowdown second.",
		examples: []string{"allocsim tune run.arrow", "allocsim tune snapshot.pickle --limit 24GiB", "allocsim tune requests.csv --policy bfc --device-memory 80GiB"},
		flags:    func() []cli.Flag { return append(replayFlags(), jsonFlag()) },
		run:      runTune,
	})
}

func runTune(in *invocation) error {
	input, options, err := in.soleInput()
	if err != nil {
		return err
	}
	advice, err := tune.Run(in.ctx, input, options)
	if err != nil {
		return err
	}
	answer := words.Tune(in.ctx, advice)
	settings := advice.Current.Result.Settings
	if in.wantsJSON() {
		return in.printJSON(describe(advice.Input, settings), adviceJSON(advice, answer), notesJSON(answer.Notes))
	}
	answer.Notes = append([]string{"Tuned on " + heading(advice.Input, settings) + "."}, answer.Notes...)
	in.printf("%s", answer)
	return nil
}

type trialJSON struct {
	Policy         string `json:"policy"`
	MinLimitBytes  *int64 `json:"min_limit_bytes"`
	FastLimitBytes *int64 `json:"fast_limit_bytes"`
	FastCapBytes   *int64 `json:"fast_cap_bytes"`
	fitJSON
	AtMinLimit  *fitJSON     `json:"at_min_limit,omitempty"`
	AtFastLimit *fitJSON     `json:"at_fast_limit,omitempty"`
	Fit         *fit.Verdict `json:"fit,omitempty"`
}

func figuresOfTrial(pace compare.Pace, t *tune.Trial) *trialJSON {
	if t == nil {
		return nil
	}
	return &trialJSON{
		Policy: t.Policy.String(), MinLimitBytes: nullIfZero(t.Smallest.Limit), FastLimitBytes: nullIfZero(t.Fast.Limit), FastCapBytes: nullIfZero(t.Fast.AsLimit().Limit),
		fitJSON: fitJSON{slowdownJSON(pace, t.Slowdown), figuresOf(t.Result)}, AtMinLimit: figuresOfFit(pace, t.Smallest), AtFastLimit: figuresOfFit(pace, t.Fast), Fit: t.Fit,
	}
}

func adviceJSON(a *tune.Advice, answer words.Answer) any {
	type briefJSON struct {
		Policy            string `json:"policy"`
		PeakReservedBytes int64  `json:"peak_reserved_bytes"`
		MinLimitBytes     *int64 `json:"min_limit_bytes"`
		FastLimitBytes    *int64 `json:"fast_limit_bytes"`
		FastCapBytes      *int64 `json:"fast_cap_bytes"`
		OOMs              int64  `json:"ooms"`
	}
	others := []briefJSON{}
	for _, t := range a.Others {
		others = append(others, briefJSON{
			t.Policy.String(), t.Result.PeakReserved.Reserved, nullIfZero(t.Smallest.Limit), nullIfZero(t.Fast.Limit), nullIfZero(t.Fast.AsLimit().Limit), t.Result.OOMs,
		})
	}
	reservedSaving, limitSaving := a.Savings()
	needs, run, outside := []string{}, "", int64(0)
	if a.Helps() {
		needs = append(needs, a.Best.Needs...)
	}
	if a.Allocator != nil {
		run = a.Allocator.Line
	}
	if a.Fit != nil {
		outside = a.Fit.Outside
	}
	return struct {
		Answer         []string     `json:"answer"`
		Fit            *fit.Verdict `json:"fit,omitempty"`
		Helps          bool         `json:"helps"`
		Paste          string       `json:"paste"`
		Needs          []string     `json:"needs"`
		ReservedSaving int64        `json:"peak_reserved_saving_bytes"`
		LimitSaving    int64        `json:"min_limit_saving_bytes"`
		LowerBound     int64        `json:"lower_bound_bytes"`
		Outside        int64        `json:"outside_pool_bytes"`
		Best           *trialJSON   `json:"best"`
		Current        *trialJSON   `json:"current"`
		Baseline       *trialJSON   `json:"baseline"`
		Offered        *trialJSON   `json:"offered"`
		Run            string       `json:"run"`
		Pace           paceJSON     `json:"pace"`
		Others         []briefJSON  `json:"others"`
	}{
		answer.Sentences(), a.Fit, a.Helps(), answer.Paste, needs, reservedSaving, limitSaving, a.Requested, outside,
		figuresOfTrial(a.Pace, a.Best), figuresOfTrial(a.Pace, a.Current), figuresOfTrial(a.Pace, a.Baseline), figuresOfTrial(a.Pace, a.Allocator), run, figuresOfPace(a.Pace), others,
	}
}
