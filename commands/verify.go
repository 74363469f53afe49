package commands

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/allocsim/allocsim/internal/table"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

func init() {
	register(&command{
		name:      "verify",
		arguments: "TRACE",
		summary:   "check that the model gives each allocation its recorded address",
		description: "The policy is given the recorded segments, and never the address that it should\n" +
			"choose. The exit status is 1 if there is a mismatch.",
		examples: []string{"allocsim verify snapshot.pickle", "allocsim verify xla.csv --policy bfc:preallocate=true --limit 60GiB"},
		flags: func() []cli.Flag {
			return slices.Concat([]cli.Flag{policyFlag()}, limitFlags(), selectFlags(), []cli.Flag{jsonFlag()})
		},
		run: runVerify,
	})
}

func runVerify(in *invocation) error {
	input, options, err := in.soleInput()
	if err != nil {
		return err
	}
	verdict, err := input.Verify(in.ctx, options)
	if err != nil {
		return err
	}
	notes := slices.Concat(input.Notes, verdict.Notes)
	if !verdict.Holds() {
		if policy, found := input.Identify(in.ctx, options, verdict); found {
			notes = append(notes, fmt.Sprintf("Every address matches under --policy %s.", policy))
		}
	}
	if in.wantsJSON() {
		err = in.printJSON(describe(input, verdict.Settings), verdictJSON(verdict), notesJSON(notes))
	} else {
		in.printVerdict(input, verdict)
		in.printNotes(notes)
	}
	if err == nil && !verdict.Holds() {
		return exitMismatch
	}
	return err
}

func verdictJSON(v *replay.Verdict) any {
	type hole struct {
		Addr  string `json:"addr"`
		Bytes int64  `json:"bytes"`
	}
	type placement struct {
		Addr   *string `json:"addr"`
		Nearby []hole  `json:"free_blocks"`
	}
	place := func(p replay.Placement) placement {
		result := placement{Nearby: []hole{}}
		if !p.Failed {
			result.Addr = new(fmt.Sprintf("%#x", p.Addr))
		}
		for _, free := range p.Nearby {
			result.Nearby = append(result.Nearby, hole{fmt.Sprintf("%#x", free.Addr), free.Size})
		}
		return result
	}
	result := map[string]any{
		"allocations": v.Allocations, "matched": v.Matched, "ooms": v.Failures, "ooms_matched": v.FailuresMatched, "first_mismatch": nil,
	}
	if m := v.First; m != nil {
		result["first_mismatch"] = map[string]any{
			"event": m.Row, "requested_bytes": m.Request.Size, "stream": m.Request.Stream, "recorded": place(m.Recorded), "model": place(m.Model),
		}
	}
	return result
}

func (in *invocation) printVerdict(input *replay.Input, v *replay.Verdict) {
	in.printf("%s\n\n", table.Printable(heading(input, v.Settings)))
	in.printf("%s of %s got the recorded address.\n", units.Count(v.Matched), units.Plural(v.Allocations, "allocation"))
	if v.Failures > 0 {
		in.printf("%s of %s failed in the model too.\n", units.Count(v.FailuresMatched), units.Plural(v.Failures, "recorded OOM"))
	}
	m := v.First
	if m == nil {
		return
	}
	in.printf("\nThe first mismatch is event %s, a request for %s bytes on stream %#x.\n\n", units.Count(m.Row), units.Count(m.Request.Size), m.Request.Stream)
	sides := table.New("", "address", "the model's free blocks around it", ">bytes", "")
	addPlacement(sides, "recorded", m.Recorded)
	addPlacement(sides, "model", m.Model)
	in.printf("%s", sides)
}

func addPlacement(t *table.Table, side string, p replay.Placement) {
	address := fmt.Sprintf("%#x", p.Addr)
	if p.Failed {
		t.Row(side, "out of memory")
	} else if len(p.Nearby) == 0 {
		t.Row(side, address, "none")
	}
	for _, free := range p.Nearby {
		mark := ""
		if p.Addr-free.Addr < uint64(free.Size) {
			mark = "<- here"
		}
		t.Row(side, address, fmt.Sprintf("%#x to %#x", free.Addr, free.End()), units.Count(free.Size), mark)
		side, address = "", ""
	}
}
