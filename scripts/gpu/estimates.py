#!/usr/bin/env python3
"""Holds the model's estimates of time to the steps that run_speed.py measured. It needs no GPU itself.

    estimates.py RUN_SPEED_JSON...

It prints the table in docs/compare.md, and fails if the estimate puts two policies in the wrong order
where their measured times differ by over 5%.
"""

from __future__ import annotations

import json
import statistics
import sys
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from harness import print_header, print_row

BASE = "caching"
CLEAR_DIFFERENCE = 1.05


class Times(NamedTuple):
    """Medians over the repeats, in seconds."""

    measured: float  # all steps after the first
    estimated: float  # the driver and the waits, over the whole run


def read(paths: list[str]) -> dict[str, dict[str, Times]]:
    """The times by program and policy. PyTorch's own allocator has no estimate, and is left out."""
    repeats: dict[tuple[str, str], list[Times]] = defaultdict(list)
    for path in paths:
        for entry in json.loads(Path(path).read_text()):
            if entry.get("run"):
                estimated = entry["run"]["model"]["estimated_device_ns"] / 1e9
                repeats[entry["program"], entry["allocator"]].append(Times(entry["seconds"], estimated))
    programs: dict[str, dict[str, Times]] = defaultdict(dict)
    for (program, policy), times in repeats.items():
        programs[program][policy] = Times(*map(statistics.median, zip(*times, strict=True)))
    return {program: policies for program, policies in programs.items() if BASE in policies}


def cell(times: Times | None, base: Times) -> str:
    if times is None:
        return ""
    measured, estimated = times.measured / base.measured - 1, (times.estimated - base.estimated) / base.measured
    return f"{measured:+.1%} ({estimated:+.1%})"


def main() -> int:
    programs = read(sys.argv[1:])
    names = list(dict.fromkeys(name for policies in programs.values() for name in policies if name != BASE))
    print_header(["Program", f"`{BASE}`, s", *(f"`{name}`" for name in names)])
    pairs, wrong = 0, []
    for program, policies in programs.items():
        base = policies[BASE]
        print_row([program, f"{base.measured:.2f}", *(cell(policies.get(name), base) for name in names)])
        for slow, fast in permutations(policies, 2):
            if policies[slow].measured > CLEAR_DIFFERENCE * policies[fast].measured:
                pairs += 1
                if policies[slow].estimated <= policies[fast].estimated:
                    wrong.append(f"{program}: {slow} was slower than {fast}, but is not estimated to be")
    print(
        f"\nThe estimate orders {pairs - len(wrong)} of the {pairs} pairs that differ by over 5% rightly.",
        *wrong,
        sep="\n",
    )
    return 1 if wrong or not pairs else 0


if __name__ == "__main__":
    sys.exit(main())
