package builtin_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/allocsim/allocsim/device"
	"github.com/allocsim/allocsim/device/model"
	"github.com/allocsim/allocsim/internal/testsupport/testfiles"
	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/replay"
)

func TestPagedRules(t *testing.T) {
	// The hole that a leaves is too small for b.
	const hole = "alloc,a,40MiB alloc,x,10MiB free,a alloc,b,60MiB"
	const graph = "pool_retain,,,,g alloc,a,40MiB,0,g free,a "
	checkRules(t, []rule{
		{"the pages of a hole move to the request", "paged", 0, hole, "apart 70 40 0"},
		{"slack leaves some", "paged:slack=0.2", 0, hole, "apart 84 26 0"},
		{"a limit takes the place of the slack", "paged", 100, hole, "apart 100 10 0"},
		{"unless a slack is named", "paged:slack=0.01", 100, hole, "apart 70 40 0"},
		{"a request builds on the free block at the end", "paged", 0, "alloc,x,10MiB alloc,a,40MiB free,a alloc,b,60MiB", "10 70 0 0"},
		{"nothing moves below an earlier peak", "paged", 0, "alloc,p,200MiB free,p empty_cache " + hole, "apart 110 200 0"},
		{"a request that cannot fit moves nothing", "paged", 64, hole, "40 50 0 1"},
		{"a free that is awaited makes room", "paged", 64, "alloc,a,40MiB free_requested,a alloc,b,60MiB free,a", "0 60 0 0"},
		{"small requests pin no large piece", "paged", 0, "alloc,a,39MiB alloc,x,1KiB free,a empty_cache", "apart 2 40 0"},
		{"a stream prefers its own free block", "paged", 0, "alloc,a,10MiB alloc,x,2MiB alloc,b,20MiB,7 free,a free,b alloc,c,10MiB,7", "12 32 0 0"},
		{"and takes another's before it moves pages", "paged", 0, "alloc,a,10MiB free,a alloc,b,10MiB,7", "0 10 0 0"},
		{"a private pool keeps its pages", "paged", 0, graph + "alloc,b,40MiB empty_cache", "apart 80 0 0"},
		{"even at the limit", "paged", 64, graph + "alloc,b,40MiB", "0 40 0 1"},
		{"until it is released", "paged", 64, graph + "pool_release,,,,g alloc,b,40MiB", "apart 64 16 0"},
		{"its streams share nothing", "paged", 0, graph + "alloc,b,40MiB,7,g", "apart 80 0 0"},
		{"a capture takes new pages", "paged", 0, "alloc,a,40MiB free,a pool_begin,,,,g,capture alloc,b,40MiB,0,g", "apart 80 0 0"},
		{"other uses of a pool move pages", "paged", 0, "alloc,a,40MiB free,a pool_begin,,,,g alloc,b,40MiB,0,g", "apart 40 40 0"},
		{"and so does a capture that would fail", "paged", 64, "alloc,a,40MiB free,a pool_begin,,,,g,capture alloc,b,40MiB,0,g", "apart 64 16 0"},
	})
}

func TestPagedStaysNearThePeakOfRealPrograms(t *testing.T) {
	for _, name := range []string{
		"lora-trainer", "fsdp-training", "moe-training", "detection-training",
		"cnn-training", "transformer-training", "llm-generation", "gpt2-snapshot", "side-streams",
	} {
		result := replayed(t, testfiles.Path(t, "traces/"+name+".arrow"), "", replay.Options{Policy: parse(t, "paged")})
		requested := result.PeakRequested.Requested
		if reserved := result.PeakReserved.Reserved; reserved > requested+requested/100 {
			t.Errorf("%s: it holds %d bytes for %d, over 1%% more", name, reserved, requested)
		}
		// This allows for the programs that empty the cache themselves.
		if result.ReturnedBytes > 5*requested/2 {
			t.Errorf("%s: it gave back %d bytes, for a peak of %d", name, result.ReturnedBytes, requested)
		}
	}
}

func TestPagedLeavesTheMemoryOfGraphsAlone(t *testing.T) {
	for _, limit := range []int64{0, 1100 * units.MiB, 700 * units.MiB} {
		if replayed(t, testfiles.Path(t, "traces/cuda-graphs.arrow"), "", replay.Options{Policy: parse(t, "paged"), Limit: limit}).MixesPools {
			t.Errorf("under a limit of %d, memory left a private pool that was in use", limit)
		}
	}
}

// A real device refuses before its stated size is reached, and the policy learns of it only by asking.
func TestPagedCopesWithADeviceThatRefuses(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var rows strings.Builder
	rows.WriteString("op,id,size,stream\n")
	var live [12]int
	for id := 1; id < 3000; id++ {
		slot := &live[random.IntN(len(live))]
		if *slot != 0 {
			fmt.Fprintf(&rows, "free,%d,,\n", *slot)
		}
		*slot = id
		fmt.Fprintf(&rows, "alloc,%d,%d,%d\n", id, 1+random.Int64N(2*units.GiB), random.IntN(20))
	}
	spec := parse(t, "paged:slack=100")
	checked := *spec.Definition
	checked.Unchecked, spec.Definition = false, &checked
	peak := replayed(t, "-", rows.String(), replay.Options{Policy: spec}).PeakRequested.Requested
	result := replayed(t, "-", rows.String(), replay.Options{Policy: spec, Device: model.New(peak + peak/50)})
	if result.OOMs != 0 || result.ReturnedBytes == 0 {
		t.Errorf("with 2%% to spare, %d requests failed and %d bytes moved", result.OOMs, result.ReturnedBytes)
	}
}

func TestPagedGivesUpTheAddressesOfADrainedPool(t *testing.T) {
	const pools = 50
	var rows strings.Builder
	rows.WriteString("op,id,size,pool\n")
	for pool := range pools {
		fmt.Fprintf(&rows, "pool_retain,,,p%d\nalloc,a,4MiB,p%[1]d\nfree,a,,\npool_release,,,p%[1]d\n", pool)
	}
	rows.WriteString("alloc,b,1GiB,\n")
	d := &rangeCounter{Device: model.New(0)}
	result := replayed(t, "-", rows.String(), replay.Options{Policy: parse(t, "paged"), Device: d, Limit: units.GiB + 2*units.MiB})
	if result.OOMs != 0 || d.ranges > 3 {
		t.Errorf("%d requests failed, and %d ranges are left of %d pools", result.OOMs, d.ranges, pools)
	}
}

type rangeCounter struct {
	device.Device
	ranges int
}

func (d *rangeCounter) Reserve(size int64) (uint64, error) {
	d.ranges++
	return d.Device.Reserve(size)
}

func (d *rangeCounter) Unreserve(addr uint64, size int64) error {
	d.ranges--
	return d.Device.Unreserve(addr, size)
}
