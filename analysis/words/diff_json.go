package words

import (
	"github.com/allocsim/allocsim/analysis/diff"
	"github.com/allocsim/allocsim/analysis/internal/difference"
	"github.com/allocsim/allocsim/analysis/internal/whole"
)

// DiffJSON returns a value that encodes as all that was found, with its sentences, under the keys of 'allocsim diff --json'.
func DiffJSON(report *diff.Report) any {
	r := diffWords{whole.Of(report)}
	causes := make([]causeJSON, len(r.Causes))
	for i := range r.Causes {
		c := &r.Causes[i]
		text := explainCause(c, r.isPyTorch())
		causes[i] = causeJSON{c.Cause, c.Bytes, DiffCause(diff.Name(c.Cause)), text.explanation(), text.advice(), c.Sites, c.OtherBytes, partingWithWords(c.Parting), c.Collector}
	}
	return diffJSON{
		Diff(report).Sentences(), r.summary(), r.PeakRequestedDelta, r.PeakAllocatedDelta, r.PeakReservedDelta, causes,
		r.A, r.B, r.Pairing, partingWithWords(r.Parting), r.Experiment,
	}
}

type diffJSON struct {
	Answer             []string               `json:"answer"`
	Summary            []string               `json:"summary"`
	PeakRequestedDelta int64                  `json:"peak_requested_delta_bytes"`
	PeakAllocatedDelta int64                  `json:"peak_allocated_delta_bytes"`
	PeakReservedDelta  int64                  `json:"peak_reserved_delta_bytes"`
	Causes             []causeJSON            `json:"causes"`
	A                  difference.Account     `json:"account_a"`
	B                  difference.Account     `json:"account_b"`
	Pairing            difference.Pairing     `json:"pairing"`
	Parting            *partingJSON           `json:"first_parting"`
	Experiment         *difference.Experiment `json:"experiment"`
}

type causeJSON struct {
	Cause       difference.Name         `json:"cause"`
	Bytes       int64                   `json:"bytes"`
	Title       string                  `json:"title"`
	Explanation string                  `json:"explanation"`
	Advice      string                  `json:"advice"`
	Sites       []difference.SiteChange `json:"sites"`
	OtherBytes  int64                   `json:"other_bytes"`
	Parting     *partingJSON            `json:"first_parting"`
	Collector   *difference.Collector   `json:"collector,omitempty"`
}

type partingJSON struct {
	*difference.Parting
	What string `json:"what"`
}

func partingWithWords(p *difference.Parting) *partingJSON {
	if p == nil {
		return nil
	}
	return &partingJSON{p, partingEvent(p)}
}
