#!/usr/bin/env python3
"""Capture a PyTorch workload under the default settings, predict its peak under others, then run it under each.

WORKLOAD  the script and its arguments (traces/scripts/transformer_training.py)
"""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT, Failure, MemoryBudget, allocsim, binary, mebibytes, print_header, print_row, run

SETTINGS = [
    "expandable_segments:True",
    "max_split_size_mb:1536",
    "roundup_power2_divisions:4",
    "large_segment_size_mb:64",
]

# Runs the workload as Python would, and then prints PyTorch's own figure.
REPORT_PEAK = """
import os, runpy, sys
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    import torch
    print("\\nreal peak reserved:", torch.cuda.max_memory_reserved())
"""


def real_peak(workload: list[str], setting: str, *launcher: object) -> int:
    output = run(*launcher, sys.executable, "-c", REPORT_PEAK, *workload, env={"PYTORCH_CUDA_ALLOC_CONF": setting})
    return int(re.findall(r"^real peak reserved: (\d+)$", output, re.MULTILINE)[-1])


def real_peak_when_it_fits(workload: list[str], setting: str, predicted: int, budget: MemoryBudget) -> int:
    with budget.room_for(predicted):
        return real_peak(workload, setting)


def tuned(trace: Path) -> tuple[str, int]:
    """Return the setting that tune tells the user to paste, empty if none helps, and its predicted peak."""
    line = re.search(r"PYTORCH_CUDA_ALLOC_CONF=(\S+)", run(binary(), "tune", trace))
    return line[1].strip("'\"") if line else "", allocsim("tune", trace)["best"]["peak_reserved_bytes"]


def replayed(trace: Path, setting: str) -> tuple[str, int]:
    return setting, allocsim("replay", trace, "--policy", f"caching:{setting}")["peak_reserved_bytes"]


def print_comparison(source: str, setting: str, predicted: int, real: int) -> bool:
    close = abs(predicted - real) <= real / 100
    error = f"{100 * (predicted - real) / real:+.2f}%"
    print_row(
        [source, setting or "(defaults)", mebibytes(predicted), mebibytes(real), error, "ok" if close else "FAILED"]
    )
    return close


def main() -> int:
    os.environ.pop("PYTORCH_ALLOC_CONF", None)
    workload = shlex.split(os.environ.get("WORKLOAD", "")) or [str(ROOT / "traces/scripts/transformer_training.py")]
    trace = Path(os.environ.get("OUT") or tempfile.mkdtemp()) / "predict.arrow"
    default_peak = real_peak(workload, "", binary(), "capture", "-o", trace, "--")
    recorded = allocsim("replay", trace)["peak_reserved_bytes"]

    passed = []
    with ThreadPoolExecutor(len(SETTINGS) + 1) as pool:
        predictions = [("replay", *pair) for pair in pool.map(lambda s: replayed(trace, s), SETTINGS)]
        try:
            predictions.append(("tune", *tuned(trace)))
        except Failure as failure:
            print(f"FAILED: {failure}")
            passed.append(False)
        # No real run starts until every prediction is made.
        budget, peaks = MemoryBudget(), {setting: peak for _, setting, peak in predictions}
        runs = {
            setting: pool.submit(real_peak_when_it_fits, workload, setting, peak, budget)
            for setting, peak in peaks.items()
        }
        print_header(["predicted by", "PYTORCH_CUDA_ALLOC_CONF", "predicted, MiB", "real, MiB", "error", "verdict"])
        passed.append(print_comparison("replay", "", recorded, default_peak))
        for source, setting, predicted in predictions:
            try:
                passed.append(print_comparison(source, setting, predicted, runs[setting].result()))
            except Failure as failure:
                print_row([source, setting, mebibytes(predicted), "", "", f"FAILED: {failure}"])
                passed.append(False)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
