package report

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/analysis/words"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/plots/internal/figures"
	"github.com/allocsim/allocsim/replay"
)

// reportRows is the length of a report's ranked tables.
const reportRows = 12

// Request says what a page is about. It has the fields of plots.Report, which describes them.
type Request struct {
	Title      string
	Subjects   []figures.Subject
	Comparison *compare.Comparison
	ByRank     bool
	Provenance any
}

// Write runs the analyses and writes the page.
func Write(ctx context.Context, w io.Writer, r Request) (err error) {
	page := &Report{Title: r.Title, Provenance: r.Provenance}
	if page.Chapters, err = r.chapters(ctx); err != nil {
		return err
	}
	return page.Write(w)
}

func (r Request) chapters(ctx context.Context) (chapters []Chapter, err error) {
	if s := r.Subjects; len(s) == 2 && s[0].Options.From == 0 && s[0].Options.To == 0 && s[0].Options.Frees == (replay.Frees{}) {
		if chapters, err = diffChapters(ctx, s[0], s[1]); err != nil {
			return nil, err
		}
	}
	for _, subject := range r.Subjects {
		c := Chapter{Title: subject.Input.Trace.Name}
		for _, add := range []func(context.Context, *Chapter, figures.Subject) error{addPictures, addExplanation, addAdvice} {
			if err := add(ctx, &c, subject); err != nil {
				return nil, err
			}
		}
		chapters = append(chapters, c)
	}
	if r.Comparison != nil {
		chapters = append(chapters, comparisonChapter(ctx, r.Comparison, r.ByRank))
	}
	return chapters, nil
}

func addPictures(ctx context.Context, c *Chapter, run figures.Subject) error {
	timeline, err := figures.Timeline(ctx, []figures.Subject{run})
	if err != nil {
		return err
	}
	heap, err := figures.Heap(ctx, []figures.Subject{run})
	if err != nil {
		return err
	}
	c.AddFigure(timeline, "Requested bytes are what the program asked for, allocated bytes the blocks it was given, "+
		"and reserved bytes what the policy held from the device.")
	c.AddFigure(heap, "Each rectangle is a block, over its life. Grey is reserved but free: a thin line through grey "+
		"is a block that keeps its whole segment from being released.")
	return nil
}

func addExplanation(ctx context.Context, c *Chapter, run figures.Subject) error {
	account, err := explain.Trace(ctx, run.Input, run.Options, explain.Query{})
	if err != nil {
		return err
	}
	answer := words.Explain(account, words.Detail{Rows: reportRows, All: true})
	c.Add(answer.Sections...)
	c.Notes, c.Findings = answer.Notes, answer.Sentences()
	if len(c.Findings) == 0 {
		c.Findings = []string{answer.Sections[0].Paragraph()}
	}

	atPeak, err := explain.UsageAt(ctx, run.Input, run.Options, account.Result, explain.Point{Name: explain.PeakRequested})
	if err != nil || atPeak.Total.All.Count == 0 {
		return err
	}
	alignment, err := figures.Alignment(ctx, []figures.Subject{run})
	if err != nil {
		return err
	}
	c.AddFigure(alignment)
	if atPeak.Layers.Basis == explain.NoBasis {
		return nil
	}
	layers := words.Layers(atPeak, 2*reportRows)
	figure, err := figures.Layers(ctx, []figures.Subject{run})
	if err == nil {
		c.Add(layers)
		c.Illustrate(layers.Title, figure)
	}
	return err
}

func addAdvice(ctx context.Context, c *Chapter, run figures.Subject) error {
	advice, err := tune.Run(ctx, run.Input, run.Options)
	if err != nil {
		return err
	}
	answer := words.Tune(ctx, advice)
	c.Parts = append(c.Parts, Part{Section: section.Section{Title: "What to set", Sentences: answer.Sentences()}, Paste: answer.Paste})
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
func diffChapters(ctx context.Context, a, b figures.Subject) ([]Chapter, error) {
	d, err := diff.Compare(ctx, a.Input, b.Input, a.Options, b.Options)
	if err != nil || d.Pairing.Paired <= min(d.Pairing.OnlyA, d.Pairing.OnlyB) {
		return nil, err
	}
	answer := words.Diff(d)
	c := Chapter{
		Title: "The two runs", Subtitle: fmt.Sprintf("A is %s and B is %s", a.Input.Trace.Name, b.Input.Trace.Name),
		Findings: answer.Sentences()[:min(2, len(answer.Verdict))], Notes: answer.Notes,
	}
	c.AddFigure(figures.Diff(a.Input, b.Input, d))
	for _, paragraph := range answer.Sentences() {
		c.Add(section.Section{Sentences: []string{paragraph}})
	}
	c.Add(answer.Sections...)
	return []Chapter{c}, nil
}

func comparisonChapter(ctx context.Context, comparison *compare.Comparison, byRank bool) Chapter {
	answer := words.Compare(ctx, comparison, byRank)
	c := Chapter{Title: "Policies compared", Findings: answer.Sentences(), Notes: answer.Notes}
	c.Add(answer.Sections...)
	c.AddFigure(figures.Waste(comparison))
	return c
}
