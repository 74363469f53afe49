package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/model"
	"github.com/allocsim/allocsim/internal/testsupport/programtest"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/policies"
	_ "github.com/allocsim/allocsim/policies/builtin"
	"github.com/allocsim/allocsim/replay"
	"github.com/allocsim/allocsim/trace"
)

// packed places each allocation right after the last, so that large blocks share pages as a pool's do.
type packed struct {
	device.Device
	next uint64
}

func (p *packed) Alloc(size int64) (uint64, error) {
	p.next += uint64(size)
	return p.next - uint64(size), nil
}

func (*packed) Free(uint64, int64) error { return nil }

type reported struct {
	policies.Segment
	Span
}

// follow replays a program, and returns what a watcher reported, the policy's own list after each event, and whether the watcher fell behind.
func follow(t rapid.TB, program *trace.Trace, policy string, options replay.Options, list bool) (all []reported, listed map[int64][]policies.Segment, stale bool) {
	input, err := replay.Select(context.Background(), program, replay.Selection{})
	if err != nil {
		t.Fatal(err)
	}
	if options.Policy, err = policies.Parse(policy); err != nil {
		t.Fatal(err)
	}
	w := Segments{Report: func(segment policies.Segment, held Span) { all = append(all, reported{segment, held}) }}
	listed = map[int64][]policies.Segment{}
	options.Observe = func(step *replay.Step) error {
		w.Observe(step, false)
		if stale = stale || w.Stale() && AtRest(step); list && AtRest(step) {
			listed[step.Row] = step.Segments()
		}
		return nil
	}
	if _, err := input.Run(context.Background(), options); err != nil {
		t.Fatal(err)
	}
	w.Finish(input.Trace.Len())
	return all, listed, stale
}

func TestTheSegmentsReportedAreThoseThatThePolicyListsAtEachEvent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := programtest.New(t)
		var live []int64
		for range rapid.IntRange(1, 80).Draw(t, "events") {
			switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
			case action == 19:
				p.Add(trace.Event{Kind: trace.EmptyCache}, "")
			case action%2 == 1 && len(live) > 0:
				i := rapid.IntRange(0, len(live)-1).Draw(t, "freed")
				p.Free("", live[i])
				live = slices.Delete(live, i, i+1)
			default:
				live = append(live, p.Alloc(rapid.SampledFrom([]int64{1, 300 * units.KiB, units.MiB, 3 * units.MiB, 9 * units.MiB}).Draw(t, "size"), ""))
			}
		}
		policy := rapid.SampledFrom([]string{"direct", "cupy", "slab:max_empty=8MiB", "slab:release=on_demand", "caching"}).Draw(t, "policy")
		options := replay.Options{Limit: rapid.SampledFrom([]int64{0, 24 * units.MiB}).Draw(t, "limit")}
		if policy == "direct" && rapid.Bool().Draw(t, "packed") {
			options.Device = &packed{model.New(0), units.GiB}
		}
		all, listed, _ := follow(t, p.Trace(), policy, options, true)
		for row, want := range listed {
			got := slices.DeleteFunc(slices.Clone(all), func(r reported) bool { return row < r.From || r.To <= row })
			slices.SortFunc(got, func(a, b reported) int { return cmp.Compare(a.Addr, b.Addr) })
			same := slices.EqualFunc(got, want, func(r reported, s policies.Segment) bool {
				return r.Extent == s.Extent && (r.Label == s.Label || s.Label == "empty")
			})
			// A free that only unties two runs of pages causes no listing, so there the addresses count and not how they are grouped.
			if options.Device != nil {
				var gotSpace, wantSpace Space
				for _, r := range got {
					gotSpace.Add(r.Extent)
				}
				for _, s := range want {
					wantSpace.Add(s.Extent)
				}
				gotSpace.Settle()
				wantSpace.Settle()
				same = slices.Equal(gotSpace.Runs(), wantSpace.Runs())
			}
			if !same {
				t.Fatalf("at event %d: reported %+v, but the policy lists %+v", row, got, want)
			}
		}
	})
}

func TestALongRunOfChangesIsFollowedExactly(t *testing.T) {
	const kept, passing = 1000, 5000
	p := programtest.New(t)
	for range kept {
		p.Alloc(10*units.MiB, "")
	}
	for range passing {
		p.Free("", p.Alloc(10*units.MiB, ""))
	}
	program := p.Trace()
	for _, policy := range []string{"direct", "slab:max_empty=0"} {
		all, _, stale := follow(t, program, policy, replay.Options{}, false)
		if got, want := fmt.Sprint(len(all), stale), fmt.Sprint(kept+passing, false); got != want {
			t.Errorf("%s: segments and staleness are %s, want %s", policy, got, want)
		}
	}
}
