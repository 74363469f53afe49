#!/usr/bin/env python3
"""Times capture beside PyTorch's own history, and holds it to its budget: capture_cost.py BINARY.

Each mode runs in several processes that stay alive. In a round, one process of each mode takes a short turn, and
modes are compared within the round, since a virtual machine's speed drifts by more than the costs in question.
"""

from __future__ import annotations

import math
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple, TextIO

from harness import ROOT, binary, print_header, print_row

ROUNDS = 120
GENERATION_BUDGET = 0.1


class Mode(NamedTuple):
    capture_flags: list[str] | None
    timer_argument: str
    baseline: str = "no recording"
    processes: int = 3


MODES = {
    "no recording": Mode(None, "off"),
    "no recording, other processes": Mode(None, "off"),
    "capture --no-stacks": Mode(["--no-stacks"], "off"),
    "history, no stacks": Mode(None, "no-stacks"),
    "capture": Mode([], "off"),
    "history, Python stacks": Mode(None, "python"),
    "history, default": Mode(None, "default"),
    "CuPy": Mode(None, "cupy", "CuPy", 1),
    "CuPy under capture": Mode([], "cupy", "CuPy", 1),
    "JAX": Mode(None, "jax", "JAX", 1),
    "JAX under capture": Mode([], "jax", "JAX", 1),
}


class Timer:
    """A process that is stopped between its turns, so that the sampling of one capture slows no other mode."""

    def __init__(self, mode: Mode, output: str) -> None:
        command = [sys.executable, str(ROOT / "scripts/gpu/programs/capture_timer.py"), mode.timer_argument]
        if mode.capture_flags is not None:
            command = [binary(), "capture", "-o", output, *mode.capture_flags, "--", *command]
        variables = {"PYTHONPATH": str(ROOT / "traces/scripts"), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **variables},
            preexec_fn=os.setpgrp,
        )

    def await_times(self) -> list[float]:
        assert self.process.stdout
        times = [float(word) for word in self.process.stdout.readline().split()] or sys.exit("FAIL a timer died")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return times

    def take_turn(self) -> list[float]:
        os.killpg(self.process.pid, signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        return self.await_times()

    def dismiss(self) -> None:
        assert self.process.stdin
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.stdin.close()


def measure(folder: str, log: TextIO) -> dict[str, list[list[float]]]:
    timers = {
        name: [Timer(mode, f"{folder}/{name} {i}.arrow") for i in range(mode.processes)] for name, mode in MODES.items()
    }
    everyone = [timer for group in timers.values() for timer in group]
    for timer in everyone:
        timer.await_times()
    times: dict[str, list[list[float]]] = {name: [] for name in MODES}
    for round_number in range(ROUNDS):
        for name in random.Random(round_number).sample(list(MODES), len(MODES)):
            which = round_number % len(timers[name])
            times[name].append(timers[name][which].take_turn())
            print(round_number, name, which, *times[name][-1], sep="\t", file=log, flush=True)
    for timer in everyone:
        timer.dismiss()
    if any([timer.process.wait() for timer in everyone]):
        sys.exit("FAIL a timer did not end well")
    return times


def quartiles(values: list[float], form: str) -> str:
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def median_bounds(values: list[float]) -> tuple[float, float]:
    """Return the median's 95% interval by the sign test, which assumes no distribution."""
    outside = int(len(values) / 2 - 0.98 * math.sqrt(len(values)))
    ordered = sorted(values)
    return ordered[outside - 1], ordered[-outside]


def interval(values: list[float], form: str) -> str:
    low, high = median_bounds(values)
    return f"{statistics.median(values):{form}} ({low:{form}} to {high:{form}})"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(os.environ.get("OUT", folder), "capture_cost.tsv"), "w") as log:
            times = measure(folder, log)

    def added(name: str, baseline: str) -> list[float]:
        return [own[0] - other[0] for own, other in zip(times[name], times[baseline])]

    def slowdown(name: str) -> list[float]:
        return [own[1] / other[1] - 1 for own, other in zip(times[name], times["no recording"])]

    print("\nTimes are medians with quartiles. Costs are medians over the rounds, with their 95% intervals.")
    print_header(["", "An allocation and its free, µs", "Its cost, µs", "Llama generation, ms", "Its cost"])
    for name, mode in MODES.items():
        compared, (pairs, *runs) = name != mode.baseline, map(list, zip(*times[name]))
        cells = [name, quartiles(pairs, ".2f"), interval(added(name, mode.baseline), "+.2f") if compared else ""]
        cells += [quartiles(runs[0], ".0f"), interval(slowdown(name), "+.1%") if compared else ""] if runs else ["", ""]
        print_row(cells)
    over_history = added("capture --no-stacks", "history, no stacks")
    print(f"\ncapture --no-stacks less the history without stacks: {interval(over_history, '+.2f')} µs")
    if median_bounds(over_history)[1] > 0:
        sys.exit("FAIL without stacks, an allocation may cost more than with PyTorch's history")
    if median_bounds(slowdown("capture"))[1] > GENERATION_BUDGET:
        sys.exit(f"FAIL capture may slow generation by more than {GENERATION_BUDGET:.0%}")


if __name__ == "__main__":
    main()
