//go:build linux

package benchmarks

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
)

// plan measures one plan, and reports its height over the load.
func (s bench) plan(b *testing.B, args ...string) (height int64, processor time.Duration) {
	output, processor := measure(b, 0, append([]string{s.binary, "plan", "--json"}, args...)...)
	var result struct {
		Buffers float64 `json:"buffers"`
		Height  int64   `json:"height_bytes"`
		Load    int64   `json:"lower_bound_bytes"`
	}
	if err := json.Unmarshal(output, &result); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	b.ReportMetric(result.Buffers, "buffers")
	b.ReportMetric(float64(result.Height), "height")
	b.ReportMetric(100*float64(result.Height-result.Load)/float64(result.Load), "%-above-load")
	b.ReportMetric(processor.Seconds(), "cpu-s")
	return result.Height, processor
}

// BenchmarkPlanHardCases fits minimalloc's 11 challenging problems in their capacity. If
// MINIMALLOC names its binary, it solves them too, and validates our solutions.
func BenchmarkPlanHardCases(b *testing.B) {
	const capacity = 1 << 20
	s, peer := newBench(b), os.Getenv("MINIMALLOC")
	solution := filepath.Join(s.dir, "solution.csv")
	peerOn := func(input string) []string {
		return []string{peer, fmt.Sprint("--capacity=", capacity), "--input=" + input, "--output=" + os.DevNull}
	}
	var ours, theirs time.Duration
	for _, name := range strings.Split("ABCDEFGHIJK", "") {
		problem := testfiles.Shared(b, fmt.Sprintf("public/minimalloc/%s.%d.csv", name, capacity))
		b.Run(name+"/allocsim", func(b *testing.B) {
			height, processor := s.plan(b, problem, "--limit", fmt.Sprint(capacity), "-o", solution)
			if ours += processor; height > capacity {
				b.Errorf("the height is %d", height)
			}
			if peer == "" {
				return
			}
			if output, err := exec.CommandContext(b.Context(), peer, append(peerOn(solution)[1:], "--validate")...).CombinedOutput(); err != nil {
				b.Errorf("minimalloc does not accept the solution: %v: %s", err, output)
			}
		})
		if peer != "" {
			b.Run(name+"/minimalloc", func(b *testing.B) {
				_, processor := measure(b, 0, peerOn(problem)...)
				theirs += processor
				b.ReportMetric(processor.Seconds(), "cpu-s")
			})
		}
	}
	if theirs > 0 {
		fmt.Printf("processor time in all: allocsim %.2f s, minimalloc %.2f s\n", ours.Seconds(), theirs.Seconds())
	}
}

// BenchmarkPlanLowest looks for the lowest plan of public problems, at the default effort.
func BenchmarkPlanLowest(b *testing.B) {
	s := newBench(b)
	for _, name := range []string{"resnet50.csv.gz", "pangu_2.6B.csv.gz", "S_1.csv.gz", "D.1048576.csv", "J.1048576.csv"} {
		b.Run(name, func(b *testing.B) { s.plan(b, testfiles.Shared(b, "public/minimalloc/"+name)) })
	}
}

func BenchmarkPlanTraces(b *testing.B) {
	s := newBench(b)
	paths, err := filepath.Glob(testfiles.Path(b, "traces/*.arrow"))
	if err != nil {
		b.Fatal(err)
	}
	for _, path := range paths {
		b.Run(filepath.Base(path), func(b *testing.B) { s.plan(b, path) })
	}
}

// BenchmarkPlanScale plans 280,000 buffers and ten times as many. Repeated training runs
// reach their load early. Random lifetimes do not, and so they spend the whole effort.
func BenchmarkPlanScale(b *testing.B) {
	s := newBench(b)
	for _, buffers := range []int64{280_000, 2_800_000} {
		for _, name := range []string{"cnn-training", "transformer-training"} {
			b.Run(fmt.Sprintf("%s/%d", name, buffers), func(b *testing.B) { s.plan(b, s.long(b, name, 2*buffers)) })
		}
		b.Run(fmt.Sprintf("random/%d", buffers), func(b *testing.B) {
			path := filepath.Join(s.dir, "random.arrow")
			generate := exec.CommandContext(b.Context(), s.binary, "generate", "--events", fmt.Sprint(2*buffers), "-o", path)
			if output, err := generate.CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, output)
			}
			s.plan(b, path)
		})
	}
}
