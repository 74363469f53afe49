package commands

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/plots"
	"github.com/allocsim/allocsim/plots/report"
)

// reportRows is the length of a report's ranked tables.
const reportRows = 12

func (in *invocation) chapters(plan compare.Plan, subjects []replayed, byRank bool) (chapters []report.Chapter, err error) {
	// The comparison comes first, since it loads the traces for all that follows.
	comparison, err := compare.Run(in.ctx, plan)
	if err != nil {
		return nil, err
	}
	if len(subjects) == 2 && !confined(subjects[0]) {
		if chapters, err = in.diffChapters(subjects[0], subjects[1]); err != nil {
			return nil, err
		}
	}
	for _, subject := range subjects {
		c := report.Chapter{Title: plots.ShortName(subject.input.Trace.Name, in.args), Subtitle: heading(subject.input, subject.settings)}
		for _, add := range []func(*report.Chapter, replayed) error{in.addPictures, in.addExplanation, in.addAdvice} {
			if err := add(&c, subject); err != nil {
				return nil, err
			}
		}
		chapters = append(chapters, c)
	}
	return append(chapters, in.comparisonChapter(comparison, byRank)), nil
}

func (in *invocation) addPictures(c *report.Chapter, run replayed) error {
	timeline, err := drawTimeline(in, []replayed{run})
	if err != nil {
		return err
	}
	heap, err := drawHeap(in, []replayed{run})
	if err != nil {
		return err
	}
	c.AddFigure(timeline, "Requested bytes are what the program asked for, allocated bytes the blocks it was given, "+
		"and reserved bytes what the policy held from the device.")
	c.AddFigure(heap, "Each rectangle is a block, over its life. Grey is reserved but free: a thin line through grey "+
		"is a block that keeps its whole segment from being released.")
	return nil
}

func (in *invocation) addExplanation(c *report.Chapter, run replayed) error {
	account, err := explain.Trace(in.ctx, run.input, run.options, explain.Query{})
	if err != nil {
		return err
	}
	answer := words.Explain(account, words.Detail{Rows: reportRows, All: true})
	c.Add(answer.Sections...)
	c.Notes, c.Findings = answer.Notes, answer.Sentences()
	if len(c.Findings) == 0 {
		c.Findings = []string{answer.Sections[0].Paragraph()}
	}

	atPeak, err := explain.UsageAt(in.ctx, run.input, run.options, account.Result, explain.Point{Name: explain.PeakRequested})
	if err != nil || atPeak.Total.All.Count == 0 {
		return err
	}
	drawn := plots.Account{Run: plots.RunOf(run.input, run.settings), Usage: atPeak}
	c.AddFigure(plots.Alignment(plots.Account{Run: drawn.Run, Usage: account.Usage}))
	if atPeak.Layers.Basis == explain.NoBasis {
		return nil
	}
	layers := words.Layers(atPeak, 2*reportRows)
	figure, err := plots.Layers(drawn)
	if err == nil {
		c.Add(layers)
		c.Illustrate(layers.Title, figure)
	}
	return err
}

func (in *invocation) addAdvice(c *report.Chapter, run replayed) error {
	advice, err := tune.Run(in.ctx, run.input, run.options)
	if err != nil {
		return err
	}
	answer := words.Tune(in.ctx, advice)
	c.Parts = append(c.Parts, report.Part{Section: section.Section{Title: "What to set", Sentences: answer.Sentences()}, Paste: answer.Paste})
	c.Add(answer.Sections...)
	c.Findings = append(c.Findings, answer.Sentences()[0])
	for _, note := range answer.Notes {
		if !slices.Contains(c.Notes, note) {
			c.Notes = append(c.Notes, note)
		}
	}
	return nil
}

// diffChapters has a chapter if two traces are runs of much the same program.
func (in *invocation) diffChapters(a, b replayed) ([]report.Chapter, error) {
	d, err := diff.Compare(in.ctx, a.input, b.input, a.options, b.options)
	if err != nil || d.Pairing.Paired <= min(d.Pairing.OnlyA, d.Pairing.OnlyB) {
		return nil, err
	}
	answer := words.Diff(d)
	c := report.Chapter{
		Title: "The two runs", Subtitle: fmt.Sprintf("A is %s and B is %s", a.input.Trace.Name, b.input.Trace.Name),
		Findings: answer.Sentences()[:min(2, len(answer.Verdict))], Notes: answer.Notes,
	}
	c.AddFigure(plots.Diff(a.input.Trace.Name, b.input.Trace.Name, d))
	for _, paragraph := range answer.Sentences() {
		c.Add(section.Section{Sentences: []string{paragraph}})
	}
	c.Add(answer.Sections...)
	return []report.Chapter{c}, nil
}

func (in *invocation) comparisonChapter(comparison *compare.Comparison, byRank bool) report.Chapter {
	answer := words.Compare(in.ctx, comparison, byRank)
	c := report.Chapter{Title: "Policies compared", Findings: answer.Sentences(), Notes: answer.Notes}
	c.Add(answer.Sections...)
	c.AddFigure(plots.Waste(comparison, explain.Point{Name: explain.PeakReserved}))
	return c
}
