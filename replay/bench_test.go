package replay

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/internal/testsupport/repeat"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/trace"
)

var benchPolicies = []string{"caching", "bfc", "slab", "paged"}

// benchmarkRun reports the time and the heap allocations for each event.
func benchmarkRun(b *testing.B, t *trace.Trace, options Options) {
	if err := t.Load(b.Context()); err != nil {
		b.Fatal(err)
	}
	input := selectAll(b, t)
	for range replaysBeforeTape + 1 {
		replayed(b, input, options)
	}
	allocations := testing.AllocsPerRun(1, func() { replayed(b, input, options) })
	for b.Loop() {
		replayed(b, input, options)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(int64(b.N)*t.Len()), "ns/op")
	b.ReportMetric(allocations/float64(t.Len()), "allocs/event")
}

// BenchmarkReplay times one allocation or free, as in the many replays of a search.
func BenchmarkReplay(b *testing.B) {
	paths := filepath.SplitList(os.Getenv("ALLOCSIM_BENCH_TRACES"))
	if len(paths) == 0 {
		paths = []string{testfiles.Path(b, "traces/gpt2-snapshot.arrow"), testfiles.Path(b, "traces/resnet18-snapshot.arrow")}
	}
	for _, path := range paths {
		long, err := repeat.ToLength(b.Context(), open(b, path).Trace, 200_000, true)
		if err != nil {
			b.Fatal(err)
		}
		for _, policy := range benchPolicies {
			b.Run(strings.TrimSuffix(filepath.Base(path), ".arrow")+"/"+policy, func(b *testing.B) {
				benchmarkRun(b, long, Options{Policy: spec(b, policy)})
			})
		}
	}
}

// BenchmarkFreeBlocks churns on a heap in which live blocks keep many holes apart.
func BenchmarkFreeBlocks(b *testing.B) {
	for _, holes := range []int64{1_000, 100_000} {
		random := rand.New(rand.NewPCG(1, 2))
		size := func() int64 { return 512 * (1 + random.Int64N(128)) }
		var events []trace.Event
		for id := range 2 * holes {
			events = append(events, trace.Event{ID: id, Size: size()})
		}
		for id := int64(0); id < 2*holes; id += 2 {
			events = append(events, trace.Event{Kind: trace.Free, ID: id})
		}
		var live [64]int64
		for id := 2 * holes; len(events) < 3_000_000; id++ {
			slot := &live[random.IntN(len(live))]
			if *slot != 0 {
				events = append(events, trace.Event{Kind: trace.Free, ID: *slot})
			}
			*slot, events = id, append(events, trace.Event{ID: id, Size: size()})
		}
		long := build(b, trace.Meta{}, events).Trace
		for _, policy := range benchPolicies {
			b.Run(fmt.Sprintf("%s/%d", policy, holes), func(b *testing.B) { benchmarkRun(b, long, Options{Policy: spec(b, policy)}) })
		}
	}
}

// BenchmarkFailures has each request fail, with many holes and one free awaited.
func BenchmarkFailures(b *testing.B) {
	const holes = 40_000
	var events []trace.Event
	for id := range int64(3 * holes) {
		events = append(events, trace.Event{ID: id, Size: 512})
	}
	for id := int64(0); id < 3*holes; id += 3 {
		events = append(events, trace.Event{Kind: trace.FreeRequested, ID: id}, trace.Event{ID: 3*holes + id, Size: 2 << 30})
	}
	long := build(b, trace.Meta{}, events).Trace
	for _, policy := range benchPolicies {
		b.Run(policy, func(b *testing.B) { benchmarkRun(b, long, Options{Policy: spec(b, policy), Limit: 1 << 30}) })
	}
}
