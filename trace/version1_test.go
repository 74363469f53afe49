package trace_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/allocsim/allocsim/trace"
)

// The file is the last 2,000 events of a ResNet-18 run as the first release wrote
// them. Never write it again: every later release must open these bytes. The
// figures were computed from the PyTorch snapshot that it was imported from.
func TestVersion1StillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/version-1.arrow")
	if err != nil {
		t.Fatal(err)
	}
	tr, err := trace.Open("version-1.arrow", bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	var sizes, addresses uint64
	var last trace.Event
	err = tr.Scan(t.Context(), trace.AllFields, func(_ int64, events []trace.Event) error {
		for _, e := range events {
			if e.Kind == trace.Alloc {
				sizes, addresses, last = sizes+uint64(e.Size), addresses+e.Addr, e
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	track := tr.Tracks()[0]
	for _, c := range []struct {
		what      string
		got, want any
	}{
		{"allocator", tr.Meta.Allocator, "caching"},
		{"allocations", track.Count(trace.Alloc), 535},
		{"frees", track.Count(trace.Free), 729},
		{"peak requested", track.PeakRequestedBytes, 605939847},
		{"peak reserved", track.PeakReservedBytes, 878706688},
		{"sum of sizes", sizes, uint64(2320777583)},
		{"sum of addresses", addresses, uint64(74860245330898432)},
		{"last time", last.Time, int64(1798177015903054000)},
		{"last site", tr.Stack(last.Stack)[0], "{site-packages/torch/optim/adam.py 791 _multi_tensor_adam}"},
		{"last scope", tr.Scope(last.Scope), "[{range Optimizer.step#AdamW.step}]"},
	} {
		if fmt.Sprint(c.got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %v, want %v", c.what, c.got, c.want)
		}
	}
}
