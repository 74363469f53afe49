package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/table"
)

func init() {
	register(&command{
		name:      "tune",
		arguments: "TRACE",
		summary:   "find the allocator's settings that need least memory, and print the line to paste",
		description: "Searches the settings of the recorded allocator, or of the one that --policy names.\n" +
			"Peak reserved and the smallest limit count alike; under a limit, avoiding OOMs comes first.",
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
	if in.wantsJSON() {
		return in.printJSON(describe(input, advice.Current.Result.Settings), adviceJSON(advice, answer.Paste), notesJSON(answer.Notes))
	}
	in.printf("%s\n\n", table.Printable(heading(input, advice.Current.Result.Settings)))
	if advice.Helps() {
		in.printf("Set this:\n\n  %s\n\n", table.Printable(answer.Paste))
	}
	for _, paragraph := range answer.Sentences() {
		in.printParagraph("%s", paragraph)
		in.printf("\n")
	}
	in.printf("%s", table.FromCells(answer.Sections[0].Columns, answer.Sections[0].Rows))
	in.printNotes(answer.Notes)
	return nil
}

type trialJSON struct {
	Policy        string `json:"policy"`
	MinLimitBytes *int64 `json:"min_limit_bytes"`
	replayFigures
	AtMinLimit *replayFigures `json:"at_min_limit,omitempty"`
}

func figuresOfTrial(t *tune.Trial) trialJSON {
	figures := trialJSON{Policy: t.Policy.String(), MinLimitBytes: nullIfZero(t.Smallest.Limit), replayFigures: figuresOf(t.Result)}
	if t.Smallest.Found() {
		figures.AtMinLimit = new(figuresOf(t.Smallest.Result))
	}
	return figures
}

func adviceJSON(a *tune.Advice, paste string) any {
	type briefJSON struct {
		Policy            string `json:"policy"`
		PeakReservedBytes int64  `json:"peak_reserved_bytes"`
		MinLimitBytes     *int64 `json:"min_limit_bytes"`
		OOMs              int64  `json:"ooms"`
	}
	others := []briefJSON{}
	for _, t := range a.Others {
		others = append(others, briefJSON{t.Policy.String(), t.Result.PeakReserved.Reserved, nullIfZero(t.Smallest.Limit), t.Result.OOMs})
	}
	reservedSaving, limitSaving := a.Savings()
	return struct {
		Helps          bool        `json:"helps"`
		Paste          string      `json:"paste"`
		Needs          []string    `json:"needs"`
		ReservedSaving int64       `json:"peak_reserved_saving_bytes"`
		LimitSaving    int64       `json:"min_limit_saving_bytes"`
		LowerBound     int64       `json:"lower_bound_bytes"`
		Best           trialJSON   `json:"best"`
		Current        trialJSON   `json:"current"`
		Baseline       trialJSON   `json:"baseline"`
		Others         []briefJSON `json:"others"`
	}{a.Helps(), paste, words.TuneNeeds(a), reservedSaving, limitSaving, a.Bound, figuresOfTrial(a.Best), figuresOfTrial(a.Current), figuresOfTrial(a.Baseline), others}
}
