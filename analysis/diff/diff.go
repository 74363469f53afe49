// Package diff says why the peak moved between two runs.
//
// It pairs their allocations, and splits the change of the requested peak into causes
// that add up. Swapping the runs negates every figure.
package diff

import (
	"context"

	"github.com/allocsim/allocsim/analysis/internal/difference"
	"github.com/allocsim/allocsim/analysis/internal/sites"
	"github.com/allocsim/allocsim/analysis/internal/whole"
	"github.com/allocsim/allocsim/replay"
)

// Name is the name of a cause.
type Name string

// The causes. docs/diff.md explains each.
const (
	LateFree          = Name(difference.LateFree)
	StreamWait        = Name(difference.StreamWait)
	DifferentRequests = Name(difference.DifferentRequests)
)

// Report is the answer. Every change is B less A. Its JSON has the findings of 'allocsim diff --json', without that command's account of each run.
type Report struct {
	PeakRequestedDelta, PeakAllocatedDelta, PeakReservedDelta int64
	// Causes are those that moved the requested peak, by falling absolute size.
	Causes  []Cause
	A, B    Run
	Pairing Pairing
	// Curves are both runs' requested bytes along one axis.
	Curves []Point

	wholeReport
}

type wholeReport = whole.Holder[difference.Report]

// Run is one of the two runs.
type Run struct {
	// PeakRequested is that of the recording.
	PeakRequested int64
	// Replay is what the allocated and reserved peaks come from.
	Replay *replay.Result
}

// Pairing counts allocations.
type Pairing struct {
	Paired, OnlyA, OnlyB int64
	// Uncertain says that requests may have been mistaken for one another, and bytes given to the wrong cause.
	Uncertain bool
}

// Cause is one part of the change of the requested peak.
type Cause struct {
	Cause Name
	Bytes int64
	// Sites need not add up to Bytes: the rest is unchanged buffers that are live at only one of the two peaks.
	Sites []SiteChange
}

// SiteChange is one call site's part in a cause. Requests without a stack are grouped by size.
type SiteChange struct {
	// Bytes is the change in what the site holds at the peak.
	Bytes int64
	// A and B are the line in each run. One is zero if the run has no such buffers, or no stacks.
	A, B Site
}

// Site is one line of a program, as in package explain.
type Site = sites.Site

// Compare explains the change from a to b. The options say under which policy and
// limit each run's allocated and reserved bytes are found; they must not confine
// the replay or retime its frees.
func Compare(ctx context.Context, a, b *replay.Input, optionsA, optionsB replay.Options) (*Report, error) {
	all, err := difference.Compare(ctx, a, b, optionsA, optionsB)
	if err != nil {
		return nil, err
	}
	r := &Report{
		PeakRequestedDelta: all.PeakRequestedDelta, PeakAllocatedDelta: all.PeakAllocatedDelta, PeakReservedDelta: all.PeakReservedDelta,
		A: Run{all.A.PeakRequested, all.A.Replay}, B: Run{all.B.PeakRequested, all.B.Replay},
		Pairing: Pairing{all.Pairing.Paired, all.Pairing.OnlyA, all.Pairing.OnlyB, all.Pairing.Uncertain}, Curves: curvesOf(all),
	}
	for _, c := range all.Causes {
		cause := Cause{Cause: Name(c.Cause), Bytes: c.Bytes}
		for _, site := range c.Sites {
			cause.Sites = append(cause.Sites, SiteChange{site.Bytes, site.A.Site, site.B.Site})
		}
		r.Causes = append(r.Causes, cause)
	}
	return whole.Behind(r, all), nil
}

// Exceeds reports whether the requested peak grew by more than is allowed. So it does if only
// B ran out of memory, since B's peak then leaves out what it could not get.
func (r *Report) Exceeds(allowed int64) bool { return whole.Of(r).Exceeds(allowed) }
