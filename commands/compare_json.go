package commands

import (
	"slices"

	"github.com/allocsim/allocsim/analysis/compare"
	"github.com/allocsim/allocsim/replay"
)

// standingJSON is where a policy stands among its rivals. A figure that does not apply is null.
type standingJSON struct {
	MinLimitRatio     *float64       `json:"min_limit_ratio"`
	PeakReservedRatio *float64       `json:"peak_reserved_ratio"`
	FastRank          *int64         `json:"fast_rank"`
	FastLimitRatio    *float64       `json:"fast_limit_ratio"`
	Flags             []compare.Flag `json:"flags"`
}

func standing(m compare.Mean) standingJSON {
	return standingJSON{
		MinLimitRatio: nullIfZero(m.LimitRatio), PeakReservedRatio: nullIfZero(m.ReservedRatio),
		FastRank: nullIfZero(int64(m.FastRank)), FastLimitRatio: nullIfZero(m.FastRatio), Flags: append([]compare.Flag{}, m.Flags...),
	}
}

// fitJSON is the replay under a limit that a search found.
type fitJSON struct {
	Slowdown *float64 `json:"estimated_slowdown"`
	replayFigures
}

// slowdownJSON is null where the ranking goes by flushes.
func slowdownJSON(pace compare.Pace, slowdown float64) *float64 {
	if pace.ByFlushes {
		return nil
	}
	return &slowdown
}

func figuresOfFit(pace compare.Pace, f compare.Threshold) *fitJSON {
	if !f.Found() {
		return nil
	}
	return &fitJSON{slowdownJSON(pace, f.Slowdown), figuresOf(f.Result)}
}

type paceJSON struct {
	FromEvent     int64  `json:"from_event"`
	DurationNanos int64  `json:"duration_ns"`
	StepNanos     *int64 `json:"step_ns"`
	Assumed       bool   `json:"assumed"`
	ByFlushes     bool   `json:"by_flushes"`
}

func figuresOfPace(p compare.Pace) paceJSON {
	return paceJSON{p.From, p.Duration.Nanoseconds(), nullIfZero(p.StepTime.Nanoseconds()), p.Assumed, p.ByFlushes}
}

type compareRowJSON struct {
	provenance
	FastLimitBytes  *int64 `json:"fast_limit_bytes"`
	FastCapBytes    *int64 `json:"fast_cap_bytes"`
	MinLimitBytes   *int64 `json:"min_limit_bytes"`
	LimitBoundBytes int64  `json:"limit_bound_bytes"`
	LowerBoundBytes int64  `json:"lower_bound_bytes"`
	standingJSON
	replayFigures
	Slowdown     *float64          `json:"estimated_slowdown"`
	Pace         paceJSON          `json:"pace"`
	Ledger       *replay.Ledger    `json:"ledger"`
	CommonLedger *replay.Ledger    `json:"ledger_at_peak_requested"`
	AtFastLimit  *fitJSON          `json:"at_fast_limit"`
	AtMinLimit   *fitJSON          `json:"at_min_limit"`
	GPU          *compare.Measured `json:"gpu,omitempty"`
}

func figuresOfRow(g compare.Group, row compare.Row) compareRowJSON {
	figures := compareRowJSON{
		provenance: describe(g.Input, row.Result.Settings), replayFigures: figuresOf(row.Result), Pace: figuresOfPace(g.Pace), GPU: row.Measured,
		FastLimitBytes: nullIfZero(row.Fast.Limit), MinLimitBytes: nullIfZero(row.Smallest.Limit), LimitBoundBytes: g.Floor, LowerBoundBytes: g.Requested,
		FastCapBytes: nullIfZero(row.Fast.AsLimit().Limit), AtFastLimit: figuresOfFit(g.Pace, row.Fast), AtMinLimit: figuresOfFit(g.Pace, row.Smallest),
		standingJSON: standing(compare.Mean{
			FastRank: row.FastRank, FastRatio: row.FastRatio, LimitRatio: row.LimitRatio, ReservedRatio: row.ReservedRatio, Flags: row.Flags,
		}),
	}
	if !row.Has(compare.NoModel) {
		figures.Slowdown, figures.Ledger, figures.CommonLedger = slowdownJSON(g.Pace, row.Slowdown), &row.Ledger, &row.CommonLedger
	}
	return figures
}

type meanJSON struct {
	Policy     string          `json:"policy"`
	LimitBytes *int64          `json:"limit_bytes"`
	Streams    compare.Streams `json:"streams,omitempty"`
	Traces     int             `json:"traces"`
	standingJSON
}

func figuresOfMeans(byLine [][]compare.Mean) []meanJSON {
	means := []meanJSON{}
	for _, m := range slices.Concat(byLine...) {
		means = append(means, meanJSON{m.Policy.String(), nullIfZero(max(0, m.Limit)), m.Streams, m.Traces, standing(m)})
	}
	return means
}

func comparisonJSON(c *compare.Comparison) any {
	results := []compareRowJSON{}
	for _, group := range c.Groups {
		for _, row := range group.Rows {
			results = append(results, figuresOfRow(group, row))
		}
	}
	return struct {
		Budget    float64          `json:"budget"`
		Results   []compareRowJSON `json:"results"`
		Means     []meanJSON       `json:"geometric_means"`
		ByStreams []meanJSON       `json:"geometric_means_by_streams"`
	}{c.Budget, results, figuresOfMeans(c.Means), figuresOfMeans(c.MeansByStreams)}
}
