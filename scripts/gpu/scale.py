#!/usr/bin/env python3
"""Predict larger runs and the largest size under 8 GiB from three small runs of each program, and then make those runs.

PROGRAMS  the names to run, with spaces between (all)
"""

from __future__ import annotations

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Failure, allocsim, binary, mebibytes, print_header, print_row, run

LIMIT = 8 << 30
SCRIPT = Path(__file__).resolve().parent / "programs/scale_programs.py"
FOLDER = Path(os.environ.get("OUT", ".")).resolve() / "scale"
# Each large run takes up to 9 GiB with its context.
LARGE_RUNS = threading.Semaphore(4)


@dataclass
class Case:
    program: str
    parameter: str
    small: list[int]
    large: int

    def command(self, size: object) -> list[object]:
        return [sys.executable, SCRIPT, self.program, size]

    def trace(self, size: int) -> Path:
        return FOLDER / self.program / f"{self.parameter}{size}.arrow"

    def parameter_flag(self) -> str:
        return f"--param={self.parameter}={','.join(map(str, self.small))}"

    def scale(self, *question: object) -> Any:
        answer = allocsim("scale", *map(self.trace, self.small), self.parameter_flag(), *question)
        print(self.program, *answer["answer"], flush=True)
        return answer

    def capture(self, size: int) -> Any:
        return last_json(run(binary(), "capture", "-o", self.trace(size), "--", *self.command(size)))

    def large_peak(self) -> int:
        with LARGE_RUNS:
            return int(self.capture(self.large)["peak_reserved_bytes"])

    def runs(self, size: int) -> bool:
        with LARGE_RUNS:
            return bool(last_json(run(*self.command(size), LIMIT))["ran"])


# The compiled program is first because it takes longest. The U-Net's large run has nine times the pixels.
CASES = [
    Case("compiled", "batch", [2, 4, 6], 48),
    Case("bert", "batch", [2, 4, 6], 48),
    Case("t5", "length", [64, 128, 192], 1536),
    Case("densenet", "batch", [2, 4, 6], 48),
    Case("unet", "side", [128, 192, 256], 768),
    Case("lstm", "batch", [4, 8, 12], 96),
]


def last_json(output: str) -> Any:
    return json.loads(output.splitlines()[-1])


def capture_small(case: Case, pool: ThreadPoolExecutor) -> None:
    case.trace(0).parent.mkdir(parents=True, exist_ok=True)
    if case.program == "lstm":  # one program is left to scale's own captures, which are made one after another
        flags = [case.parameter_flag(), "--largest", case.parameter, "--steps=3", "--runs", case.trace(0).parent]
        print(run(binary(), "scale", *flags, "--", *case.command(f"{{{case.parameter}}}")), flush=True)
    else:
        list(pool.map(case.capture, case.small))


def try_largest(case: Case, search: Any, pool: ThreadPoolExecutor) -> tuple[str, bool]:
    """Run the predicted largest size and 1% more, or the next multiple. On a surprise, run that end of the range."""
    largest, bounds = search["largest"], search["largest_range"]
    step = search["multiple_of"]
    more = largest + step * max(1, largest // 100 // step)
    ran = dict(zip([largest, more], pool.map(case.runs, [largest, more])))
    if not ran[largest] and bounds["low"] < largest:
        ran[bounds["low"]] = case.runs(bounds["low"])
    if ran[more] and bounds["high"] >= more:
        ran[bounds["high"] + step] = case.runs(bounds["high"] + step)
    outcome = ", ".join(f"{size} {'runs' if ran[size] else 'fails'}" for size in sorted(ran))
    return outcome, ran[min(ran)] and not ran[max(ran)]


def check(case: Case, pool: ThreadPoolExecutor) -> list[object]:
    try:
        capture_small(case, pool)
        predicted = case.scale(f"--to={case.parameter}={case.large}")
        search = case.scale("--largest", case.parameter, "--limit", LIMIT)
        large_run = pool.submit(case.large_peak)
        outcome, largest_holds = try_largest(case, search, pool)
        real = large_run.result()
    except Failure as failure:
        print(case.program, failure, file=sys.stderr, flush=True)
        return [case.program, *[""] * 7, "FAILED"]
    peak, peaks, sizes = (
        predicted["peak_reserved_bytes"],
        predicted["peak_reserved_range_bytes"],
        search["largest_range"],
    )
    peak_holds = abs(peak - real) <= real / 100 or peaks["low"] <= real <= peaks["high"]
    return [
        case.program,
        f"{case.parameter} {', '.join(map(str, case.small))} to {case.large}",
        mebibytes(peak),
        f"{mebibytes(peaks['low'])} to {mebibytes(peaks['high'])}",
        mebibytes(real),
        f"{100 * (peak - real) / real:+.2f}%",
        f"{search['largest']} ({sizes['low']} to {sizes['high']})",
        outcome,
        "ok" if peak_holds and largest_holds else "FAILED",
    ]


def main() -> int:
    for variable in ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"):
        os.environ.pop(variable, None)
    os.environ.update(OMP_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="2")
    wanted = os.environ.get("PROGRAMS", "").split()
    cases = [case for case in CASES if not wanted or case.program in wanted]
    with ThreadPoolExecutor(5 * len(cases)) as pool:
        rows = list(pool.map(lambda case: check(case, pool), cases))
    print_header(["Program", "Sizes", "Predicted MiB", "Range", "Real MiB", "Error", "Largest", "Under 8 GiB", ""])
    for row in rows:
        print_row(row)
    return int(any(row[-1] != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
