package commands

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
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
			"allocsim diff main.arrow branch.arrow --fail-above 2%",
			"allocsim diff run.arrow run.arrow --device 0,1",
		},
		flags: diffFlags,
		run:   runDiff,
	})
}

func diffFlags() []cli.Flag {
	selection := slices.DeleteFunc(selectFlags(), func(flag cli.Flag) bool { return flag.Names()[0] == "device" })
	return slices.Concat([]cli.Flag{
		&cli.StringFlag{Name: "fail-above", Usage: "exit with 1 if the requested peak grew by more than `AMOUNT`, a size or a percentage of A's"},
		policyFlag(),
	}, limitFlags(), []cli.Flag{
		&cli.StringFlag{Name: "device", Usage: "compare device `N` of both traces, or with N,M device N of A and M of B", DefaultText: "the one that failed, else the fullest"},
	}, selection, []cli.Flag{jsonFlag()})
}

// gateJSON is the outcome of --fail-above.
type gateJSON struct {
	AllowedBytes int64 `json:"allowed_growth_bytes"`
	Failed       bool  `json:"failed"`
}

func runDiff(in *invocation) error {
	if err := in.wantArgs(2, 2); err != nil {
		return err
	}
	allowedFor, err := in.allowedGrowth()
	if err != nil {
		return err
	}
	a, b, err := in.openPair()
	if err != nil {
		return err
	}
	report, err := in.diffInputs(a, b)
	if err != nil {
		return err
	}
	answer := words.Diff(report)
	var gate *gateJSON
	if allowedFor != nil {
		allowed := allowedFor(report.A.PeakRequested)
		gate = &gateJSON{allowed, report.Exceeds(allowed)}
		answer.Verdict = slices.Insert(answer.Verdict, 0, words.DiffGate(report, allowed))
	}
	if in.wantsJSON() {
		runs := map[string]provenance{"a": describe(a, report.A.Replay.Settings), "b": describe(b, report.B.Replay.Settings)}
		err = in.printJSON(runs, words.DiffJSON(report), map[string]*gateJSON{"gate": gate}, notesJSON(answer.Notes))
	} else {
		in.printf("A: %s\nB: %s\n\n%s", table.Printable(heading(a, report.A.Replay.Settings)), table.Printable(heading(b, report.B.Replay.Settings)), answer)
	}
	if err == nil && in.writeErr == nil && gate != nil && gate.Failed {
		return exitMismatch
	}
	return err
}

// allowedGrowth reads --fail-above as a function of A's peak, which is nil without the flag.
func (in *invocation) allowedGrowth() (func(peak int64) int64, error) {
	if !in.flags.IsSet("fail-above") {
		return nil, nil
	}
	digits, isShare := strings.CutSuffix(in.flags.String("fail-above"), "%")
	if !isShare {
		size, err := in.size("fail-above")
		if _, notBare := strconv.ParseFloat(strings.TrimSpace(digits), 64); notBare == nil && size > 0 {
			err = fmt.Errorf("--fail-above: %[1]s has no unit; write %[1]s%% or a size such as %[1]sMiB", digits)
		}
		return func(int64) int64 { return size }, err
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if err != nil || !(percent >= 0) {
		return nil, fmt.Errorf("--fail-above: %q is no percentage of 0 or more; write 2%% or a size such as 100MiB", in.flags.String("fail-above"))
	}
	return func(peak int64) int64 {
		return int64(min(float64(peak)*min(percent, trace.MaxSize)/100, trace.MaxSize))
	}, nil
}

// openPair opens both traces, and picks the same device in each unless --device names two.
func (in *invocation) openPair() (a, b *replay.Input, err error) {
	if in.args[0] == "-" && in.args[1] == "-" {
		return nil, nil, errors.New("only one of the two traces can come from stdin")
	}
	first, second, two := strings.Cut(in.flags.String("device"), ",")
	if !two {
		second = first
	}
	if a, err = in.openDevice(in.args[0], first); err != nil {
		return nil, nil, err
	}
	if b, err = in.openDevice(in.args[1], second); err != nil {
		return nil, nil, err
	}
	device, found := commonDevice(a, b)
	if !found || two {
		return a, b, nil
	}
	moved := &a
	if a.Track.Device == device {
		moved = &b
	}
	*moved, err = in.selectDevice((*moved).Trace, &device)
	return a, b, err
}

// openDevice opens a trace, and picks the device that its part of --device names.
func (in *invocation) openDevice(path, text string) (*replay.Input, error) {
	t, err := in.openTrace(path)
	if err != nil {
		return nil, err
	}
	device, err := in.parseDevice(strings.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	return in.selectDevice(t, device)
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
