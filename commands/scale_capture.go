package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/analysis/scale"
	"github.com/allocsim/allocsim/capture"
	"github.com/allocsim/allocsim/capture/emulate"
	"github.com/allocsim/allocsim/internal/shell"
	"github.com/allocsim/allocsim/replay"
)

func scaleCaptureFlags() []cli.Flag {
	return append([]cli.Flag{
		atLeast(0, &cli.IntFlag{Name: "steps", Value: 4, Usage: "end each run of the program after `N` optimizer steps; 0 lets it finish"}),
		&cli.StringFlag{Name: "runs", Usage: "keep the program's traces in the folder `DIR`", DefaultText: "scale-runs, or a new name like it"},
	}, emulationFlags()...)
}

func placeholder(p scale.Parameter) string { return "{" + p.Name + "}" }

// scaleRuns returns the paths of the runs' traces. If the arguments are a program, it captures them first.
func (in *invocation) scaleRuns(q *scaleQuestion) ([]string, error) {
	command := strings.Join(in.args, " ")
	isUsed := func(p scale.Parameter) bool { return strings.Contains(command, placeholder(p)) }
	if !slices.ContainsFunc(q.parameters, isUsed) && !isProgram(in.args[0]) {
		if in.flags.IsSet("steps") || in.flags.IsSet("runs") || q.emulation != nil {
			return nil, errors.New("--steps, --runs and --emulate are for a program that scale captures, and these arguments are traces")
		}
		return in.args, nil
	}
	for _, p := range q.parameters {
		if !isUsed(p) {
			return nil, fmt.Errorf("the command has no %[1]s, so %[2]s would change nothing: put it where the value goes, as in -- python train.py --%[2]s %[1]s", placeholder(p), p.Name)
		}
	}
	var err error
	if q.parameters, err = scale.Design(q.parameters); err != nil {
		return nil, err
	}
	return in.captureRuns(q)
}

// isProgram reports whether a word is the name of a program on the PATH, and not of a file here.
func isProgram(word string) bool {
	_, absent := os.Stat(word)
	_, err := exec.LookPath(word)
	return absent != nil && err == nil
}

func (in *invocation) captureRuns(q *scaleQuestion) (paths []string, err error) {
	if q.folder, err = in.runsFolder(); err != nil {
		return nil, fmt.Errorf("cannot make a folder for the traces: %w", err)
	}
	defer func() { _ = os.Remove(q.folder) }() // only if no trace was written
	for run := range q.parameters[0].Values {
		path, err := in.captureRun(q, q.valuesOf(run), q.emulation, fmt.Sprintf("capturing run %d of %d, with", run+1, len(q.parameters[0].Values)))
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	var again []string
	for _, path := range paths {
		again = append(again, shell.Path(path))
	}
	for _, p := range q.parameters {
		again = append(again, "--param", shell.Word(p.Name+"="+strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Values), "[]"), " ", ",")))
	}
	in.warnf("to ask again without a GPU: allocsim scale %s ...", strings.Join(again, " "))
	return paths, nil
}

// runsFolder writes into an existing folder only if the user named it.
func (in *invocation) runsFolder() (string, error) {
	if in.flags.IsSet("runs") {
		return in.flags.String("runs"), os.MkdirAll(in.flags.String("runs"), 0o777)
	}
	for folder, n := "scale-runs", 2; ; folder, n = fmt.Sprintf("scale-runs-%d", n), n+1 {
		if err := os.Mkdir(folder, 0o777); !errors.Is(err, fs.ErrExist) {
			return folder, err
		}
	}
}

// captureRun sends the program's output to stderr, since stdout is for the answer.
func (in *invocation) captureRun(q *scaleQuestion, values scale.Values, emulation *emulate.Options, doing string) (string, error) {
	command := slices.Clone(in.args)
	var labels []string
	for _, p := range q.parameters {
		value := strconv.FormatInt(values[p.Name], 10)
		labels = append(labels, p.Name+"="+value)
		for i := range command {
			command[i] = strings.ReplaceAll(command[i], placeholder(p), value)
		}
	}
	label := strings.Join(labels, ", ")
	in.warnf("%s %s", doing, label)
	name := strings.NewReplacer("=", "", ", ", "-", "/", "_", `\`, "_").Replace(label)
	result, err := capture.Run(in.ctx, capture.Options{
		Command: command, Output: filepath.Join(q.folder, name+".arrow"), Steps: in.flags.Int("steps"), Emulate: emulation,
		Stdout: in.stderr, Stderr: in.stderr, Warn: func(message string) { in.warnf("%s", message) },
	})
	switch {
	case err != nil:
		return "", err
	case result.Interrupted || in.ctx.Err() != nil:
		return "", exitInterrupted
	case len(result.WholeTraces) > 0:
		return "", cmp.Or(in.summarizeWhole(result.WholeTraces), fmt.Errorf("the run with %s ran out of memory: give --param smaller values", label))
	case result.ExitStatus != 0:
		return "", fmt.Errorf("the run with %s exited with status %d; if it ran out of memory, give --param smaller values", label, result.ExitStatus)
	case len(result.Traces) == 0:
		return "", fmt.Errorf("the run with %s left no trace", label)
	}
	return in.fullestTrace(result.Traces)
}

// confirmLargest emulates the values near the answer. The search is nil if the small runs allow none.
func (in *invocation) confirmLargest(q *scaleQuestion, runs []*replay.Input, search *scale.Search) (*scale.Confirmation, error) {
	small := slices.Index(runs, slices.MaxFunc(runs, func(a, b *replay.Input) int {
		return cmp.Compare(a.Track.PeakRequestedBytes, b.Track.PeakRequestedBytes)
	}))
	values, roomy := q.valuesOf(small), *q.emulation
	trying := scale.Trying{Parameter: q.largest, Small: runs[small], Value: values[q.largest], Options: q.options}
	if maps.Copy(values, q.to); search != nil {
		maps.Copy(values, search.Prediction.At)
	}
	roomy.Roomy = true
	trying.Run = func(value int64) (*replay.Input, error) {
		values[q.largest] = value
		path, err := in.captureRun(q, values, &roomy, "emulating")
		if err != nil {
			return nil, err
		}
		return in.openInput(path)
	}
	return trying.Confirm(in.ctx, search)
}

// fullestTrace picks, of the traces of several processes, the one that would run out of memory first.
func (in *invocation) fullestTrace(paths []string) (fullest string, err error) {
	if len(paths) == 1 {
		return paths[0], nil
	}
	highest := int64(-1)
	for _, path := range paths {
		input, err := in.openInput(path)
		if err != nil {
			return "", err
		}
		if input.Track.PeakRequestedBytes > highest {
			fullest, highest = path, input.Track.PeakRequestedBytes
		}
	}
	in.warnf("taking %s, the fullest of %d processes", fullest, len(paths))
	return fullest, nil
}
