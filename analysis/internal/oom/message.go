package oom

import (
	"fmt"

	"github.com/allocsim/allocsim/internal/units"
	"github.com/allocsim/allocsim/trace/formats/reports"
)

// FromText judges the failures that a text tells of.
func FromText(told []reports.Failure) *Findings {
	findings := newFindings()
	for _, failure := range told {
		f := judge(evidence{Failure: failure})
		if failure.Dump {
			f.readDump()
		}
		f.advise()
		findings.add(f)
	}
	return findings
}

func (f *Failure) remark(format string, args ...any) {
	f.remarks = append(f.remarks, fmt.Sprintf(format, args...))
}

// readDump trusts the list of chunks, if it is whole, over the dump's LargestFreeBlock.
func (f *Failure) readDump() {
	e := &f.evidence
	heap, listed := heapOf(e.Regions)
	switch {
	case listed > 0 && e.Reserved == exactly(listed):
		if f.inspect(heap); e.LargestFree.Known && (below(e.LargestFree, exactly(*f.LargestHole)) || below(exactly(*f.LargestHole), e.LargestFree)) {
			f.remark("The dump's LargestFreeBlock of %s is wrong; the hole is from its list of chunks.", size(e.LargestFree))
		}
	case e.LargestFree.Bytes > 0:
		f.LargestHole = e.LargestFree.OrNil()
		f.remark("The hole is the dump's own LargestFreeBlock, since there is no whole list of chunks to check it against.")
	case listed > 0:
		f.remark("The list of chunks has been shortened, so the holes are not known.")
	}
	switch {
	case f.Cause == Fragmentation && f.usableHole >= *f.Request:
		f.undecided("The dump lists a hole large enough for it, so another thread must have freed memory before the dump was written.", "the heap at the moment of the failure, which a trace has")
	case e.refusedGrowth():
		f.remark("The limit left %s for the pool to grow by, but the device refused: something else holds its memory.", size(e.underLimit()))
	case f.Cause == Fragmentation && !e.Reserved.Known && !atLeast(e.MostInUse.Minus(e.InUse), e.Request):
		f.remark("That holds if the pool had reached its limit, or could have: the text does not give its size.")
	case !e.Request.Known && e.free().Known:
		f.remark("Of the limit of %s, %s was free: a larger request failed for capacity, and a smaller one for fragmentation.", size(e.Limit), size(e.free()))
	}
}

func heapOf(regions [][]reports.Chunk) (heap []segment, listed int64) {
	for _, region := range regions {
		for i, chunk := range region {
			// Old releases list all regions as one.
			if i == 0 || chunk.Addr != region[i-1].Addr+uint64(region[i-1].Size) {
				heap = append(heap, segment{})
			}
			last := &heap[len(heap)-1]
			last.pieces, listed = append(last.pieces, piece{addr: chunk.Addr, size: chunk.Size, live: chunk.InUse}), listed+chunk.Size
		}
	}
	return heap, listed
}

// advise adds what a text allows: without the requests there is no replay to show that a setting works.
func (f *Failure) advise() {
	e := &f.evidence
	if e.refusedNearFull() {
		f.remark("The device's last %s do not count, since the driver would not hand them out.", size(e.DeviceFree))
	}
	if below(e.DeviceTotal, e.Reserved) {
		f.remark("The pool held more than fits in the device's %s, so part of it lay in host memory, as drivers for Windows and WSL allow.", size(e.DeviceTotal))
	}
	outside := e.DeviceTotal.Minus(e.DeviceFree).Minus(e.Reserved)
	if f.Cause != Limit && outside.Bytes > max(e.Request.Bytes, e.DeviceTotal.Bytes/4, units.GiB) {
		f.remark("%s of the device was held outside this pool, by other processes or libraries.", size(outside))
	}
	switch {
	case f.Cause == Limit:
		f.remark("The memory fraction works as set: the pool needs a cap of %s to get past this request.", size(e.Reserved.Plus(e.Request)))
	case f.Cause == Fragmentation && !e.Dump:
		f.remark("PyTorch's expandable_segments:True is meant for this; 'allocsim capture' and a replay would show whether it suffices.")
	case f.Cause == Capacity && e.Dump && !e.refusedGrowth():
		f.remark("A dump does not say whether its limit is the whole device or a memory fraction of it.")
	case f.Cause == Capacity && e.Limit.Known && !e.Dump && e.DeviceFree.Known:
		f.remark("Lifting the cap of %s would not be enough, since the device had only %s free.", size(e.Limit), size(e.DeviceFree))
	}
}
