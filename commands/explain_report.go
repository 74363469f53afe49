package commands

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/formats"
	"github.com/allocsim/allocsim/formats/reports"
	"github.com/allocsim/allocsim/policies"
	"github.com/allocsim/allocsim/trace"
)

func (in *invocation) readReport(file *formats.Input) (report *reports.Report, err error) {
	err = file.Read(in.ctx, func(r io.Reader) error {
		report, err = reports.Parse(r)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return report, nil
}

// explainReport takes a file that could not be read as a trace, for the given reason.
func (in *invocation) explainReport(file *formats.Input, notTrace error) error {
	isText := errors.Is(notTrace, formats.ErrNotTrace)
	if !isText && !file.MayBeLog() {
		return notTrace
	}
	report, err := in.readReport(file)
	switch {
	case errors.Is(err, reports.ErrNoReport) && isText:
		return notTrace
	case err != nil && isText:
		return err
	// An allocator's log may be too sparse for a trace, and still describe blocks or hold a dump.
	case !isText && (err != nil || len(report.Descriptions) == 0 && !slices.ContainsFunc(report.Failures, func(f reports.Failure) bool { return f.Dump })):
		return notTrace
	case !isText:
		report.Notes = append(report.Notes, fmt.Sprintf("The lines cannot be replayed as a trace: %v.", notTrace))
	}
	if err := in.refuseFlags(file.Name()+", which holds no events", "at"); err != nil {
		return err
	}
	if by := in.flags.String("by"); by != "" && (by != explain.ByLayer || report.TensorRT == nil) && (by != explain.BySize || len(report.Descriptions) == 0) {
		return fmt.Errorf("--by %s needs a trace, and %s holds no events: leave --by out", by, file.Name())
	}
	return in.printReport(file, report)
}

func (in *invocation) printReport(file *formats.Input, report *reports.Report) (err error) {
	var policy policies.Spec
	if in.flags.IsSet("policy") {
		if policy, err = in.parsePolicy(in.flags.String("policy")); err != nil {
			return err
		}
		if len(report.Descriptions) == 0 {
			report.Notes = append(report.Notes, "--policy was ignored: the text has no requests to replay.")
		}
	}
	reading := explain.Report(report, policy)
	answer := words.Reading(reading, in.detail())
	if !in.wantsJSON() {
		in.printf("%s", answer)
		return nil
	}
	hash, err := file.Hash(in.ctx)
	if err != nil {
		return err
	}
	return in.printPage(page{answer: answer}, traceIdentity{file.Name(), hash}, reading, words.ReadingJSON(reading, answer), notesJSON(report.Notes))
}

// addLogged reads a log that held a trace once more, for its dumps and descriptions.
func (in *invocation) addLogged(account *explain.Account, file *formats.Input, t *trace.Trace) error {
	if !strings.HasSuffix(t.Meta.Source, "-log") {
		return nil
	}
	// An Arrow file keeps the source that it was imported from, but not its text.
	if report, err := in.readReport(file); err == nil {
		account.AddLogged(explain.Report(report, policies.Spec{}))
	}
	return in.ctx.Err()
}
