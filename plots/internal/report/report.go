// Package report writes one HTML page that needs no network and no other file. It opens with
// the analyses' verdicts, goes on to an explorer of the runs, and ends with the evidence.
//
// The explorer's script is in script/, and package explore packs its data.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/explain"
	"github.com/allocsim/allocsim/changes"
	"github.com/allocsim/allocsim/internal/parallel"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/plots/internal/explore"
	"github.com/allocsim/allocsim/plots/internal/figures"
	"github.com/allocsim/allocsim/replay"
)

const (
	// mostEventsSearched is the longest trace on which a report searches for settings and limits, which takes hundreds of replays.
	mostEventsSearched = 2_000_000
	// mostEventsLoaded bounds the events, of about 100 bytes each, that are kept in memory only to explain them faster.
	mostEventsLoaded = 5_000_000
	// mostRanksShown is about as many charts as a screen has room for.
	mostRanksShown = 8
)

// Request says what a page is about. It has the fields of plots.Report, which describes them.
type Request struct {
	Title      string
	Subjects   []figures.Subject
	Comparison *compare.Comparison
	Plan       *compare.Plan
	ByRank     bool
	Provenance any
}

// study is a request with the results of its analyses.
type study struct {
	Request
	// runs are the subjects that the page shows.
	runs []run
	// diff is nil unless the subjects are two runs of much the same program. For two others, whyNoDiff says so.
	diff      *diff.Report
	whyNoDiff string
}

type run struct {
	figures.Subject
	index int
	name  string
	// account has the Breakdown by layer at the peak of requested bytes.
	account *explain.Account
	// replays can be explored, and the first is the account's. Of their names, atPeak is that of the one with
	// the account's peak. cured and winner are those that the advice and the ranking lead to, or empty.
	replays               []explore.Replay
	atPeak, cured, winner string
}

// Write runs the analyses and writes the page. The same request gives the same bytes.
func Write(ctx context.Context, w io.Writer, r Request) error {
	if len(r.Subjects) == 0 {
		return errors.New("a report needs at least one run")
	}
	s := &study{Request: r}
	if err := s.analyse(ctx); err != nil {
		return err
	}
	p := &page{Title: r.Title, Provenance: r.Provenance}
	// These fill different parts of the page.
	type filler = func(context.Context, *page) error
	_, err := parallel.Map(ctx, []filler{s.addExplorer, s.addChapters}, func(ctx context.Context, fill filler) (struct{}, error) {
		return struct{}{}, fill(ctx, p)
	})
	if err != nil {
		return err
	}
	return p.write(w)
}

func (s *study) analyse(ctx context.Context) error {
	var paths []string
	var processes []explain.Process
	for _, subject := range s.Subjects {
		if subject.Input.Trace.Len() <= mostEventsLoaded/int64(len(s.Subjects)) {
			if err := load(ctx, subject.Input); err != nil {
				return err
			}
		}
		paths = append(paths, subject.Input.Trace.Name)
		processes = append(processes, explain.Process{Input: subject.Input, Options: subject.Options, Query: explain.Query{By: explain.ByLayer}})
	}
	accounts, err := s.explain(ctx, processes)
	if err != nil {
		return err
	}
	for index, i := range s.chooseShown(accounts) {
		r := run{Subject: s.Subjects[i], index: index, name: figures.ShortName(paths[i], paths), account: accounts[i]}
		if r.Input, r.Options = r.account.Input, r.account.Options; s.areRanks() {
			r.name = fmt.Sprintf("rank %d (%s)", *r.Input.Trace.Meta.Rank, r.name)
		}
		if err := load(ctx, r.Input); err != nil {
			return err
		}
		if r.account.Peak.Unbounded {
			r.account.Breakdown = &r.account.Peak.Usage
		}
		s.runs = append(s.runs, r)
	}
	if err := s.comparePolicies(ctx); err != nil {
		return err
	}
	for i := range s.runs {
		if err := s.chooseReplays(ctx, &s.runs[i]); err != nil {
			return err
		}
	}
	return s.compareRuns(ctx)
}

// load keeps in memory a trace that will be tuned. Tuning would load it otherwise, which it must not do while the explorer replays it.
func load(ctx context.Context, input *replay.Input) error {
	if isTooLong(input) {
		return nil
	}
	return input.Trace.Load(ctx)
}

func isTooLong(input *replay.Input) bool { return input.Trace.Len() > mostEventsSearched }

// chooseShown returns the places of the accounts that get a chart and a chapter.
// Of many ranks those are the worst, and others at even steps from the highest peak to the lowest.
func (s *study) chooseShown(accounts []*explain.Account) (shown []int) {
	var others []int
	for i, account := range accounts {
		if account.Job != nil || !s.areRanks() || len(accounts) <= mostRanksShown {
			shown = append(shown, i)
		} else {
			others = append(others, i)
		}
	}
	slices.SortStableFunc(others, func(a, b int) int { return cmp.Compare(accounts[b].Peak.Bytes(), accounts[a].Peak.Bytes()) })
	for step := 0; step < mostRanksShown-1 && len(others) > 0; step++ {
		shown = append(shown, others[step*(len(others)-1)/(mostRanksShown-2)])
	}
	slices.Sort(shown)
	return shown
}

func (s *study) comparePolicies(ctx context.Context) (err error) {
	if s.Plan == nil {
		return nil
	}
	plan, worst := *s.Plan, s.worst().Input
	if i := slices.IndexFunc(plan.Traces, func(t compare.Trace) bool { return t.Input.Trace == worst.Trace }); i >= 0 && s.areRanks() {
		plan.Traces = plan.Traces[i : i+1]
	}
	plan.SkipSearch = plan.SkipSearch || slices.ContainsFunc(plan.Traces, func(t compare.Trace) bool { return isTooLong(t.Input) })
	s.Comparison, err = compare.Run(ctx, plan)
	return err
}

// compareRuns sets two runs side by side, or says why it cannot.
func (s *study) compareRuns(ctx context.Context) error {
	if len(s.runs) != 2 {
		return nil
	}
	a, b := s.runs[0], s.runs[1]
	if a.Options.Frees != (changes.Frees{}) || b.Options.Frees != (changes.Frees{}) {
		s.whyNoDiff = "The two runs are not compared with each other, since that takes their frees as they were recorded, and --frees moves them."
		return nil
	}
	d, err := diff.Compare(ctx, a.Input, b.Input, a.Options, b.Options)
	if err != nil {
		return err
	}
	if p := d.Pairing; p.Paired > min(p.OnlyA, p.OnlyB) {
		s.diff, s.runs[0].name, s.runs[1].name = d, "A, "+a.name, "B, "+b.name
	} else {
		s.whyNoDiff = fmt.Sprintf("The two runs are not compared with each other, since only %s of their %s and %s allocations pair up. 'allocsim diff' compares them all the same.",
			units.Count(p.Paired), units.Count(p.Paired+p.OnlyA), units.Count(p.Paired+p.OnlyB))
	}
	return nil
}

// explain returns an account for each process. Ranks are explained together, and only the worst gets advice, which holds for all.
func (s *study) explain(ctx context.Context, processes []explain.Process) (accounts []*explain.Account, err error) {
	if s.areRanks() {
		worst, err := explain.Ranks(ctx, processes...)
		for i := 0; err == nil && i < len(processes); i++ {
			accounts = append(accounts, worst.Ranks[i].Account)
		}
		return accounts, err
	}
	for _, process := range processes {
		account, err := explain.Ranks(ctx, process)
		if err != nil {
			return nil, err
		}
		accounts = append(accounts, account)
	}
	return accounts, nil
}

// areRanks reports whether the subjects are several ranks of one job.
func (s *study) areRanks() bool {
	seen := map[int]bool{}
	for _, subject := range s.Subjects {
		rank := subject.Input.Trace.Meta.Rank
		if rank == nil || seen[*rank] {
			return false
		}
		seen[*rank] = true
	}
	return len(seen) > 1
}

// worst returns the run that the explorer starts on: the worst rank, one that failed, or else the one with the highest peak.
func (s *study) worst() run {
	urgency := func(r run) []int64 {
		if r.account.Job != nil {
			return []int64{2}
		}
		return []int64{min(1, r.account.Count), r.account.Peak.Bytes(), r.account.PeakReserved}
	}
	return slices.MaxFunc(s.runs, func(a, b run) int { return slices.Compare(urgency(a), urgency(b)) })
}
