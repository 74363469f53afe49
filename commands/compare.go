package commands

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/replay/gpureplay"
)

var compareFormats = []string{"text", "markdown", "csv", "latex", "json"}

func init() {
	register(&command{
		name:      "compare",
		arguments: "TRACE...",
		summary:   "rank policies by the smallest limit that each runs the traces in",
		description: "Replays every trace under every policy and limit, on all cores. With no --policy it\n" +
			"takes the trace's own allocator, expandable segments, and each policy's defaults.",
		examples: []string{
			"allocsim compare run.arrow",
			"allocsim compare a.arrow b.arrow --policy caching --policy bfc --streams merge --format latex",
			"allocsim compare run.arrow --sweep max_split_size_mb=64,128,256 --limit 24GiB,40GiB",
			"allocsim compare run.arrow --policy caching --policy async --gpu 0",
		},
		flags: func() []cli.Flag {
			return slices.Concat(planFlags(), gpuFlags(), []cli.Flag{
				&cli.IntFlag{Name: "repeats", Value: 5, Usage: "with --gpu, measure each row `N` times"},
				&cli.StringFlag{Name: "format", Value: "text", Usage: "print as `FORMAT`: " + strings.Join(compareFormats, ", ")},
				jsonFlag(),
			})
		},
		run: runCompare,
	})
}

func runCompare(in *invocation) error {
	if err := in.wantArgs(1, -1); err != nil {
		return err
	}
	format, err := in.compareFormat()
	if err != nil {
		return err
	}
	plan, sweeps, err := in.comparePlan(in.args)
	if err != nil {
		return err
	}
	if err := in.planGPU(&plan); err != nil {
		return err
	}
	comparison, err := compare.Run(in.ctx, plan)
	if err != nil {
		return err
	}
	// A sweep reads best in the order of its values.
	if err := in.printComparison(comparison, format, len(sweeps) == 0); err != nil {
		return err
	}
	for _, group := range comparison.Groups {
		if slices.ContainsFunc(group.Rows, func(row compare.Row) bool { return row.Measured.Failed() }) {
			return exitMismatch
		}
	}
	return nil
}

func (in *invocation) compareFormat() (string, error) {
	format := strings.ToLower(in.flags.String("format"))
	switch {
	case !slices.Contains(compareFormats, format):
		return "", fmt.Errorf("--format: %q is not one of %s", in.flags.String("format"), strings.Join(compareFormats, ", "))
	case !in.wantsJSON():
		return format, nil
	case in.flags.IsSet("format") && format != "json":
		return "", fmt.Errorf("give --json or --format %s, not both", format)
	}
	return "json", nil
}

func (in *invocation) planGPU(plan *compare.Plan) error {
	switch plan.Repeats = in.flags.Int("repeats"); {
	case plan.Repeats < 1:
		return fmt.Errorf("--repeats: %d measures nothing; give 1 or more", plan.Repeats)
	case in.flags.IsSet("gpu"):
		plan.GPU = &gpureplay.Options{GPU: in.flags.Int("gpu"), Check: in.flags.Bool("check")}
	case in.flags.IsSet("repeats") || in.flags.Bool("check"):
		return errors.New("--repeats and --check concern a real GPU: add --gpu 0")
	}
	return nil
}

func (in *invocation) printComparison(c *compare.Comparison, format string, byRank bool) error {
	answer := words.Compare(in.ctx, c, byRank)
	notes, ranking := answer.Notes, table.FromCells(answer.Sections[0].Columns, answer.Sections[0].Rows)
	prose := append([]string{words.CompareHeading(c), answer.Sections[0].Paragraph()}, notes...)
	switch format {
	case "json":
		return in.printJSON(comparisonJSON(c), notesJSON(notes))
	case "csv":
		in.printf("%s", comparisonCSV(c).CSV())
		for _, note := range notes {
			in.warnf("%s", table.Printable(note))
		}
	case "markdown":
		in.printf("%s\n", ranking.Markdown())
		for _, line := range prose {
			in.printf("- %s\n", table.MarkdownText(line))
		}
	case "latex":
		for _, line := range prose {
			in.printf("%% %s\n", table.Fold(line, "% "))
		}
		in.printf("%s", ranking.LaTeX())
	default:
		in.printf("%s\n\n%s", table.Printable(prose[0]), ranking)
		in.printNotes(prose[1:])
	}
	return nil
}

// standingJSON is where a policy stands among its rivals. A figure that does not apply is null.
type standingJSON struct {
	Rank              *int64         `json:"rank"`
	MinLimitRatio     *float64       `json:"min_limit_ratio"`
	PeakReservedRatio *float64       `json:"peak_reserved_ratio"`
	Flags             []compare.Flag `json:"flags"`
}

func standing(rank int, limitRatio, reservedRatio float64, flags []compare.Flag) standingJSON {
	return standingJSON{nullIfZero(int64(rank)), nullIfZero(limitRatio), nullIfZero(reservedRatio), append([]compare.Flag{}, flags...)}
}

type compareRowJSON struct {
	provenance
	MinLimitBytes   *int64 `json:"min_limit_bytes"`
	LowerBoundBytes int64  `json:"lower_bound_bytes"`
	standingJSON
	replayFigures
	Ledger *replay.Ledger    `json:"ledger"`
	GPU    *compare.Measured `json:"gpu,omitempty"`
}

type meanJSON struct {
	Policy     string `json:"policy"`
	LimitBytes *int64 `json:"limit_bytes"`
	Traces     int    `json:"traces"`
	standingJSON
}

func comparisonJSON(c *compare.Comparison) any {
	results, means := []compareRowJSON{}, []meanJSON{}
	for _, group := range c.Groups {
		for _, row := range group.Rows {
			result := compareRowJSON{
				describe(group.Input, row.Result.Settings), nullIfZero(row.Smallest.Limit), group.Bound,
				standing(row.Rank, row.LimitRatio, row.ReservedRatio, row.Flags), figuresOf(row.Result), &row.Ledger, row.Measured,
			}
			if row.Has(compare.NoModel) {
				result.Ledger = nil
			}
			results = append(results, result)
		}
	}
	for _, m := range slices.Concat(c.Means...) {
		means = append(means, meanJSON{m.Policy.String(), nullIfZero(max(0, m.Limit)), m.Traces, standing(m.Rank, m.LimitRatio, m.ReservedRatio, m.Flags)})
	}
	return struct {
		Results []compareRowJSON `json:"results"`
		Means   []meanJSON       `json:"geometric_means"`
	}{results, means}
}
