package commands

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/replay"
)

func init() {
	register(&command{
		name:      "diff",
		arguments: "A B",
		summary:   "say why the peak moved between two runs",
		description: "Pairs the allocations of the two runs and splits the change of the requested peak\n" +
			"into late frees, waits for a stream and different requests, each with its call\n" +
			"sites. Allocated and reserved bytes come from a replay of each run.",
		examples: []string{
			"allocsim diff before.arrow after.arrow",
			"allocsim diff quiet.pickle logged.pickle --json",
		},
		flags: func() []cli.Flag { return append(diffFlags(), jsonFlag()) },
		run:   runDiff,
	})
}

func diffFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{policyFlag()}, limitFlags(), selectFlags())
}

func runDiff(in *invocation) error {
	if err := in.wantArgs(2, 2); err != nil {
		return err
	}
	if in.args[0] == "-" && in.args[1] == "-" {
		return fmt.Errorf("only one of the two traces can come from stdin")
	}
	a, err := in.openInput(in.args[0])
	if err != nil {
		return err
	}
	b, err := in.openInput(in.args[1])
	if err != nil {
		return err
	}
	report, err := in.diffInputs(a, b)
	if err != nil {
		return err
	}
	answer := words.Diff(report)
	if in.wantsJSON() {
		runs := map[string]provenance{"a": describe(a, report.A.Replay.Settings), "b": describe(b, report.B.Replay.Settings)}
		return in.printJSON(runs, words.DiffJSON(report), notesJSON(answer.Notes))
	}
	in.printf("A: %s\nB: %s\n", table.Printable(heading(a, report.A.Replay.Settings)), table.Printable(heading(b, report.B.Replay.Settings)))
	in.printf("\n%s", answer)
	return nil
}

// diffInputs compares two runs under the policy and limit of diffFlags.
func (in *invocation) diffInputs(a, b *replay.Input) (*diff.Report, error) {
	optionsA, err := in.replayOptions(a)
	if err != nil {
		return nil, err
	}
	optionsB, err := in.replayOptions(b)
	if err != nil {
		return nil, err
	}
	return diff.Compare(in.ctx, a, b, optionsA, optionsB)
}
