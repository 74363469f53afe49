package compare

import (
	"math"
	"slices"
	"strings"

	"github.com/allocsim/allocsim/policies"
)

// Flag marks a row whose figures must not be read as they stand.
type Flag string

// The flags. docs/compare.md explains each.
const (
	OutOfMemory  Flag = "oom"
	NeverFits    Flag = "never-fits"
	CrossStream  Flag = "cross-stream"
	Waits        Flag = "waits"
	RecordedHeap Flag = "recorded-heap"
	NoModel      Flag = "no-model"
)

// Flags are the marks of one row.
type Flags []Flag

// String lists the flags with spaces between them.
func (flags Flags) String() string {
	names := make([]string, len(flags))
	for i, flag := range flags {
		names[i] = string(flag)
	}
	return strings.Join(names, " ")
}

// Has reports whether the row has a flag.
func (r *Row) Has(flag Flag) bool { return slices.Contains(r.Flags, flag) }

func (r *Row) flag(flag Flag, when bool) {
	if when {
		r.Flags = append(r.Flags, flag)
	}
}

// flagDifferences marks the rows that play by other rules than their rivals.
func (g *Group) flagDifferences() {
	streamsMatter := g.Input.Track.Streams > 1 && !g.Options.MergeStreams &&
		slices.ContainsFunc(g.Rows, func(r Row) bool { return !r.Policy.CrossStream })
	for i := range g.Rows {
		row := &g.Rows[i]
		row.flag(CrossStream, streamsMatter && row.Policy.CrossStream)
		row.flag(RecordedHeap, len(g.Rows) > 1 && g.workload.OnRecordedHeap(row.Result))
	}
}

func (g *Group) rank() {
	limits := make([]int64, len(g.Rows))
	for i, row := range g.Rows {
		if !row.Has(OutOfMemory) {
			limits[i] = row.Smallest.Limit
		}
	}
	for i := range g.Rows {
		g.Rows[i].Rank = rankAmong(limits, i)
	}
}

// rankAmong gives equal values equal ranks. A value of 0 takes no part, and has rank 0.
func rankAmong[T int64 | float64](values []T, index int) int {
	if values[index] == 0 {
		return 0
	}
	rank := 1
	for _, value := range values {
		if value != 0 && value < values[index] {
			rank++
		}
	}
	return rank
}

// Mean is one policy's geometric mean over the traces, under one limit.
type Mean struct {
	Policy policies.Spec
	// Limit is the plan's, or 0.
	Limit int64
	// Traces counts those that made a request; the others have no ratios.
	Traces int
	// A ratio is 0 unless every one of those traces has it.
	LimitRatio, ReservedRatio float64
	// Rank is 0 unless the policy is ranked on every trace. Flags are those of any of its rows.
	Rank  int
	Flags Flags
}

// means takes the groups by trace and limit, and returns the means by limit and policy.
func means(byTrace [][]Group) [][]Mean {
	byTrace = slices.DeleteFunc(slices.Clone(byTrace), func(groups []Group) bool { return groups[0].Bound == 0 })
	if len(byTrace) < 2 {
		return nil
	}
	byLimit := make([][]Mean, len(byTrace[0]))
	for l, first := range byTrace[0] {
		ranked := make([]float64, len(first.Rows))
		for p := range first.Rows {
			rows := make([]Row, len(byTrace))
			for t, groups := range byTrace {
				rows[t] = groups[l].Rows[p]
			}
			mean := meanOf(rows, first.Limit)
			if byLimit[l] = append(byLimit[l], mean); !slices.Contains(mean.Flags, OutOfMemory) {
				ranked[p] = mean.LimitRatio
			}
		}
		for p := range ranked {
			byLimit[l][p].Rank = rankAmong(ranked, p)
		}
	}
	return byLimit
}

func meanOf(rows []Row, limit int64) Mean {
	mean := Mean{Policy: rows[0].Policy, Limit: limit, Traces: len(rows)}
	var limitLogs, reservedLogs float64 // the log of a missing ratio is -Inf, which makes the mean 0
	for _, row := range rows {
		limitLogs += math.Log(row.LimitRatio)
		reservedLogs += math.Log(row.ReservedRatio)
		mean.Flags = append(mean.Flags, row.Flags...)
	}
	mean.LimitRatio, mean.ReservedRatio = math.Exp(limitLogs/float64(len(rows))), math.Exp(reservedLogs/float64(len(rows)))
	slices.Sort(mean.Flags)
	mean.Flags = slices.Compact(mean.Flags)
	return mean
}
