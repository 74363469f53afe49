package commands

import (
	"fmt"
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/analysis/tune"
	"github.com/allocsim/allocsim/internal/section"
	"github.com/allocsim/allocsim/internal/units"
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
	c.Add(account.Sections(reportRows)...)
	c.Notes = slices.Concat(run.input.Notes, account.Result.Notes, run.input.Trust(in.ctx, account.Result))
	failures := account.Findings.Sections(reportRows)
	for _, s := range failures[:min(2, len(failures))] {
		if s.Title != "" {
			c.Findings = append(c.Findings, s.Paragraph())
		}
	}
	ledger := account.LedgerSection(account.Result)
	c.Findings = append(c.Findings, ledger.Paragraph())

	atPeak, err := explain.UsageAt(in.ctx, run.input, run.options, account.Result, explain.Point{Name: explain.PeakRequested})
	if err != nil || atPeak.Total.All.Count == 0 {
		return err
	}
	drawn := plots.Account{Run: plots.RunOf(run.input, run.settings), Usage: atPeak}
	c.Illustrate(account.AlignmentSections(reportRows)[0].Title, plots.Alignment(plots.Account{Run: drawn.Run, Usage: account.Usage}))
	if atPeak.Layers.Basis == explain.NoBasis {
		return nil
	}
	layers := atPeak.LayerSection(2 * reportRows)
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
	s := section.Section{Title: "What to set", Sentences: advice.Summary()}
	s.Columns, s.Rows = advice.Table().Cells()
	part, finding := report.Part{Section: s}, s.Sentences[0]
	if advice.Helps() {
		part.Paste, finding = advice.Paste(), fmt.Sprintf("The best setting found is %s. %s", advice.Paste(), finding)
	}
	c.Parts, c.Findings = append(c.Parts, part), append(c.Findings, finding)
	for _, note := range advice.Notes(in.ctx) {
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
	c := report.Chapter{
		Title: "The two runs", Subtitle: fmt.Sprintf("A is %s and B is %s", a.input.Trace.Name, b.input.Trace.Name),
		Findings: d.Summary[:min(2, len(d.Summary))], Notes: diffNotes(a.input, b.input, d),
	}
	c.AddFigure(plots.Diff(a.input.Trace.Name, b.input.Trace.Name, d))
	for _, paragraph := range d.Summary {
		c.Add(section.Section{Sentences: []string{paragraph}})
	}
	c.Add(d.Tables()...)
	return []report.Chapter{c}, nil
}

func (in *invocation) comparisonChapter(comparison *compare.Comparison, byRank bool) report.Chapter {
	c := report.Chapter{Title: "Policies compared", Subtitle: compareHeading(comparison), Notes: comparison.Notes(in.ctx)}
	for _, group := range comparison.Groups {
		c.Findings = append(c.Findings, winnersOf(group, plots.ShortName(group.Input.Trace.Name, in.args)))
	}
	ranking := section.Section{Title: "Ranking", Sentences: []string{compare.Legend}}
	ranking.Columns, ranking.Rows = comparison.Table(byRank).Cells()
	c.Add(ranking)
	c.AddFigure(plots.Waste(comparison, explain.Point{Name: explain.PeakReserved}))
	return c
}

func winnersOf(g compare.Group, trace string) string {
	place := "On " + trace
	if g.Limit > 0 {
		place += " under a limit of " + units.Bytes(g.Limit)
	}
	var names []string
	var smallest int64
	for _, row := range g.Rows {
		if row.Rank == 1 {
			names, smallest = append(names, row.Policy.String()), row.Smallest.Limit
		}
	}
	if len(names) == 0 {
		return place + ", no policy can be ranked."
	}
	return fmt.Sprintf("%s, the smallest limit found is %s, with %s. The lower bound is %s.", place, units.Bytes(smallest), section.List(names), units.Bytes(g.RunBound))
}
