#!/usr/bin/env python3
"""Times capture beside PyTorch's own history, and holds it to its budget: capture_cost.py BINARY.

Each mode runs in several processes that stay alive and take turns, so drift and luck fall on all modes alike.
"""

from __future__ import annotations

import os
import random
import statistics
import subprocess
import sys
import tempfile
from typing import TextIO

from harness import ROOT, binary, print_header, print_row

PROCESSES, ROUNDS = 2, 16
# Whether a mode is captured, with which flags, and the timer's argument.
Mode = tuple["list[str] | None", str]
PYTORCH: dict[str, Mode] = {
    "no recording": (None, "off"),
    "capture --no-stacks": (["--no-stacks"], "off"),
    "history, no stacks": (None, "no-stacks"),
    "capture": ([], "off"),
    "history, Python stacks": (None, "python"),
    "history, default": (None, "default"),
}
OTHERS: dict[str, Mode] = {
    "CuPy": (None, "cupy"),
    "CuPy under capture": ([], "cupy"),
    "JAX": (None, "jax"),
    "JAX under capture": ([], "jax"),
}


def start(mode: Mode, output: str) -> subprocess.Popen[str]:
    flags, argument = mode
    command = [sys.executable, str(ROOT / "scripts/gpu/programs/capture_timer.py"), argument]
    if flags is not None:
        command = [binary(), "capture", "-o", output, *flags, "--", *command]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "traces/scripts"), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def read(timer: subprocess.Popen[str]) -> list[float]:
    assert timer.stdout
    return [float(word) for word in timer.stdout.readline().split()] or sys.exit("FAIL a timer died")


def measure(folder: str, log: TextIO) -> dict[str, list[list[float]]]:
    modes = [*PYTORCH.items()] * PROCESSES + [*OTHERS.items()]
    timers = [(name, start(mode, f"{folder}/{i}.arrow")) for i, (name, mode) in enumerate(modes)]
    for _, timer in timers:
        read(timer)
    times: dict[str, list[list[float]]] = {name: [] for name, _ in modes}
    for round_number in range(ROUNDS):
        for name, timer in random.Random(round_number).sample(timers, len(timers)):
            print(file=timer.stdin, flush=True)
            times[name].append(read(timer))
            print(name, *times[name][-1], sep="\t", file=log, flush=True)
    for _, timer in timers:
        assert timer.stdin
        timer.stdin.close()
    if any([timer.wait() for _, timer in timers]):
        sys.exit("FAIL a timer did not end well")
    return times


def spread(values: list[float], digits: int) -> str:
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(os.environ.get("OUT", folder), "capture_cost.tsv"), "w") as log:
            times = measure(folder, log)
    pairs = {name: [sample[0] for sample in samples] for name, samples in times.items()}
    runs = {name: [sample[1] for sample in times[name]] for name in PYTORCH}
    costs = {name: statistics.median(runs[name]) / statistics.median(runs["no recording"]) - 1 for name in runs}
    print_header(["Median (quartiles)", "An allocation and its free, µs", "Llama generation, ms", "Its cost"])
    for name in times:
        generation = [spread(runs[name], 0), f"{costs[name]:+.1%}"] if name in runs else ["", ""]
        print_row([name, spread(pairs[name], 2), *generation])
    if statistics.median(pairs["capture --no-stacks"]) > statistics.median(pairs["history, no stacks"]):
        sys.exit("FAIL without stacks, an allocation costs more than with PyTorch's history")
    if costs["capture"] > 0.1:
        sys.exit("FAIL capture slows generation by more than 10%")


if __name__ == "__main__":
    main()
