#!/usr/bin/env python3
"""Time PyTorch's real allocator and our policies on the same requests, on one core, in one run.

ALLOCSIM_BENCH_TRACES  the files, with colons between (the CNN, transformer and LLM traces)
REPLAY_BENCH           the output of `go test -c ./replay`, for a machine without Go
REPEATS                the turns that each side takes (15)
"""

from __future__ import annotations

import csv
import ctypes
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from harness import ROOT, Failure, binary, name_of, print_header, print_row, run, traces

POLICIES = ["caching", "bfc", "slab", "paged"]
WARM_UP_PASSES = 3
REPEATS = int(os.environ.get("REPEATS", 15))
EVENTS_A_REPEAT = 500_000


def build_peer(scratch: Path) -> ctypes.CDLL:
    package = Path(torch.__file__).parent
    toolkit = (
        os.environ.get("CUDA_HOME") or Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    )
    source, library = Path(__file__).with_name("torch_peer.cpp"), scratch / "torch_peer.so"
    run("g++", "-std=c++20", "-O2", "-shared", "-fPIC", source, "-o", library, f"-I{package}/include",
        f"-I{toolkit}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lc10", "-lc10_cuda")  # fmt: skip
    peer = ctypes.CDLL(str(library))
    peer.time_events.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64]
    peer.time_events.restype = ctypes.c_int64
    return peer


def read_events(trace: Path, scratch: Path) -> list[tuple[int, int, int]]:
    """Return the trace's allocations and frees as the Events of torch_peer.cpp."""
    exported = scratch / "requests.csv"
    run(binary(), "replay", trace, "--events", exported)
    streams: dict[str, int] = defaultdict(lambda: int(torch.cuda.Stream().cuda_stream), {"": 0, "0": 0})
    slots: dict[str, int] = {}
    events: list[tuple[int, int, int]] = []
    allocations = 0
    with exported.open(newline="") as file:
        for row in csv.DictReader(file):
            if row["op"] == "alloc" and int(row["size"]) > 0:
                slots[row["id"]] = allocations
                events.append((allocations, int(row["size"]), streams[row.get("stream", "")]))
                allocations += 1
            elif row["op"] == "free" and row["id"] in slots:
                events.append((slots.pop(row["id"]), 0, 0))
    return events


def warm_peer(peer: ctypes.CDLL, events: list[tuple[int, int, int]]) -> Callable[[], float]:
    """Return a function that gives the nanoseconds an event of one repeat."""
    packed = (ctypes.c_int64 * (3 * len(events)))(*(field for event in events for field in event))
    slots = 1 + max(event[0] for event in events)

    def mean_of(passes: int) -> float:
        return float(sum(peer.time_events(packed, len(events), slots) for _ in range(passes)) / passes / len(events))

    torch.cuda.empty_cache()
    mean_of(WARM_UP_PASSES)
    return lambda: mean_of(1 + EVENTS_A_REPEAT // len(events))


def time_ours(benchmark: Path, trace: Path) -> dict[str, float]:
    """Return the same for each policy."""
    output = run(benchmark, "-test.run=^$", "-test.bench=^BenchmarkReplay$", "-test.benchtime=50ms", "-test.cpu=1",
                 env={"ALLOCSIM_BENCH_TRACES": str(trace)})  # fmt: skip
    times = {}
    for name, nanoseconds in re.findall(r"^BenchmarkReplay/(\S+)\s+\d+\s+([\d.]+) ns/op", output, re.MULTILINE):
        for policy in set(name.split("/")) & set(POLICIES):
            times[policy] = float(nanoseconds)
    if set(times) != set(POLICIES):
        raise Failure(f"the benchmark lacks a policy:\n{output}")
    return times


def with_spread(times: list[float]) -> str:
    return f"{statistics.median(times):.0f} ({min(times):.0f} to {max(times):.0f})"


def print_speeds(peer: ctypes.CDLL, benchmark: Path, trace: Path, scratch: Path) -> None:
    """The two sides take turns, since a virtual machine's speed can halve from one second to the next."""
    events = read_events(trace, scratch)
    time_peer = warm_peer(peer, events)
    repeats = [(time_peer(), time_ours(benchmark, trace)) for _ in range(REPEATS)]
    cells = [name_of(trace), f"{len(events):,}", with_spread([theirs for theirs, _ in repeats])]
    for policy in POLICIES:
        multiple = statistics.median(theirs / ours[policy] for theirs, ours in repeats)
        cells.append(f"{with_spread([ours[policy] for _, ours in repeats])}, {multiple:.1f}x")
    print_row(cells)


def main() -> int:
    files = traces("ALLOCSIM_BENCH_TRACES", "cnn*.arrow", "transformer*.arrow", "llm*.arrow")
    torch.empty(1, device="cuda")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        benchmark = Path(os.environ.get("REPLAY_BENCH") or scratch / "replay.test").resolve()
        if "REPLAY_BENCH" not in os.environ:
            run("go", "test", "-C", ROOT, "-c", "-o", benchmark, "./replay")
        peer = build_peer(scratch)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # for our benchmark too, which inherits it
        processor = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]
        print(f"Nanoseconds an allocation or free: median of {REPEATS}, range, and times PyTorch's rate.", *processor)
        print_header(["trace", "events", f"PyTorch {torch.__version__}", *POLICIES])
        for trace in files:
            try:
                print_speeds(peer, benchmark, trace, scratch)
            except Failure as failure:
                failures += 1
                print(f"FAILED: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
