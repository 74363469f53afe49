#!/usr/bin/env python3
"""Measure GPU 0's table of costs, and hold the estimated driver time of replays to the measured one.

TRACES   the files, with colons between (the snapshots, and the CNN, JAX and side-stream traces)
REPEATS  the replays on the GPU whose median is taken (3)
OUT      a folder in which to leave costs.json and times.json
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from harness import allocsim, name_of, print_header, print_row, traces

POLICIES = ["caching", "caching:expandable_segments=true", "paged", "bfc", "slab", "cupy", "direct"]
FACTOR = 1.5


def main() -> int:
    out = Path(os.environ.get("OUT") or tempfile.mkdtemp())
    costs = out / "costs.json"
    allocsim("replay", "--gpu", 0, "--save-costs", costs)
    print_header(["trace", "policy", "driver calls", "measured, ms", "by this GPU's costs", "by the shipped costs", ""])
    failures, times = 0, {}
    for trace in traces("TRACES", "*snapshot.arrow", "cnn*.arrow", "jax*.arrow", "side*.arrow"):
        for policy in POLICIES:
            replay = ("replay", trace, "--policy", policy)
            runs = [allocsim(*replay, "--gpu", 0)["gpu"] for _ in range(int(os.environ.get("REPEATS", 3)))]
            measured = times[f"{name_of(trace)} {policy}"] = sorted(run["driver_ns"] / 1e6 for run in runs)
            median = statistics.median(measured)
            own = allocsim(*replay, "--costs", costs)["estimated_driver_ns"] / 1e6
            shipped = allocsim(*replay)["estimated_driver_ns"] / 1e6
            close = 1 / FACTOR <= own / median <= FACTOR
            failures += not close
            spread = f"{median:.1f} ({measured[0]:.1f} to {measured[-1]:.1f})"
            cells = [name_of(trace), policy, f"{runs[0]['driver_calls']:,}", spread, f"{own:.1f}", f"{shipped:.1f}"]
            print_row([*cells, "ok" if close else "FAILED"])
            (out / "times.json").write_text(json.dumps(times))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
