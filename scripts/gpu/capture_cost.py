#!/usr/bin/env python3
"""Times capture beside PyTorch's own history, and holds it to its budget: capture_cost.py BINARY.

A virtual machine's speed can halve within a tenth of a second, which is more than the costs in question. So each mode
runs in processes that stay alive, a repeat is made of many short turns among the modes, and costs are taken within it.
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

# Each batch has new processes, since one process can be a few percent faster than its twin.
BATCHES, TURNS = 2, 32
ALLOCATION_REPEATS, GENERATION_REPEATS = 30, 15  # in a batch
GENERATION_BUDGET = 0.1
TIMER = ROOT / "scripts/gpu/programs/capture_timer.py"
*OTHER_CORES, TIMED_CORE = sorted(os.sched_getaffinity(0))
# The sum of each repeat's turns, in seconds, by mode.
Times = dict[str, list[float]]


class Mode(NamedTuple):
    capture_flags: list[str] | None
    timer_argument: str
    baseline: str = "no recording"
    processes: int = 3


PYTORCH = {
    "no recording": Mode(None, "off"),
    "no recording, other processes": Mode(None, "off"),
    "capture --no-stacks": Mode(["--no-stacks"], "off"),
    "history, no stacks": Mode(None, "no-stacks"),
    "capture": Mode([], "off"),
    "history, Python stacks": Mode(None, "python"),
    "history, default": Mode(None, "default"),
}
OTHERS = {
    "CuPy": Mode(None, "cupy", "CuPy", 1),
    "CuPy under capture": Mode([], "cupy", "CuPy", 1),
    "JAX": Mode(None, "jax", "JAX", 1),
    "JAX under capture": Mode([], "jax", "JAX", 1),
}


class Timer:
    """A process that is stopped between its turns, so that the sampling of one capture slows no other mode."""

    def __init__(self, mode: Mode, output: str) -> None:
        command = [sys.executable, str(TIMER), mode.timer_argument, str(TIMED_CORE)]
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

    def await_seconds(self) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline() or sys.exit("FAIL a timer died")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return float(line)

    def take_turn(self, task: str) -> float:
        os.killpg(self.process.pid, signal.SIGCONT)
        print(task, file=self.process.stdin, flush=True)
        return self.await_seconds()

    def dismiss(self) -> None:
        assert self.process.stdin
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.stdin.close()


def interleave(timers: dict[str, list[Timer]], task: str, repeats: int, log: TextIO) -> Times:
    order = random.Random(0)
    times = {name: [0.0] * repeats for name in timers}
    for repeat in range(repeats):
        for _ in range(TURNS):
            for name in order.sample(list(timers), len(timers)):
                seconds = timers[name][repeat % len(timers[name])].take_turn(task)
                times[name][repeat] += seconds
                print(task, repeat, name, seconds, sep="\t", file=log)
    return times


def measure(folder: str, log: TextIO) -> tuple[Times, Times]:
    def start(modes: dict[str, Mode]) -> dict[str, list[Timer]]:
        return {
            name: [Timer(mode, f"{folder}/{name} {i}.arrow") for i in range(mode.processes)]
            for name, mode in modes.items()
        }

    pytorch, others = start(PYTORCH), start(OTHERS)
    everyone = [timer for group in (pytorch | others).values() for timer in group]
    for timer in everyone:
        timer.await_seconds()
    generations = interleave(pytorch, f"generate {TURNS}", GENERATION_REPEATS, log)
    allocations = interleave(pytorch, "allocate", ALLOCATION_REPEATS, log)
    allocations |= interleave(others, "allocate", ALLOCATION_REPEATS // 3, log)
    for timer in everyone:
        timer.dismiss()
    if any([timer.process.wait() for timer in everyone]):
        sys.exit("FAIL a timer did not end well")
    return allocations, generations


def joined(batches: tuple[Times, ...]) -> Times:
    return {name: [total for batch in batches for total in batch[name]] for name in batches[0]}


def quartiles(values: list[float], form: str) -> str:
    low, median, high = statistics.quantiles(values, n=4)
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def median_bounds(values: list[float]) -> tuple[float, float]:
    """Return the median's 95% interval by the sign test, which assumes no distribution."""
    rank = int(len(values) / 2 - 0.98 * math.sqrt(len(values)))
    ordered = sorted(values)
    return ordered[rank - 1], ordered[-rank]


def interval(values: list[float], form: str) -> str:
    low, high = median_bounds(values)
    return f"{statistics.median(values):{form}} ({low:{form}} to {high:{form}})"


def report(allocations: Times, generations: Times) -> None:
    microseconds = {name: [total / TURNS * 1e6 for total in totals] for name, totals in allocations.items()}

    def added(name: str, baseline: str) -> list[float]:
        return [own - other for own, other in zip(microseconds[name], microseconds[baseline])]

    def slowdown(name: str) -> list[float]:
        return [own / other - 1 for own, other in zip(generations[name], generations["no recording"])]

    print("\nTimes are medians with their quartiles, and costs are medians with their 95% intervals.")
    print_header(["", "An allocation and its free, µs", "Its cost, µs", "Llama generation, ms", "Its cost"])
    for name, mode in (PYTORCH | OTHERS).items():
        compared, generated = name != mode.baseline, name in generations
        print_row(
            [
                name,
                quartiles(microseconds[name], ".2f"),
                interval(added(name, mode.baseline), "+.2f") if compared else "",
                quartiles([seconds * 1e3 for seconds in generations[name]], ".0f") if generated else "",
                interval(slowdown(name), "+.1%") if compared and generated else "",
            ]
        )
    over_history = added("capture --no-stacks", "history, no stacks")
    print(f"\ncapture --no-stacks less the history without stacks: {interval(over_history, '+.2f')} µs")
    if median_bounds(over_history)[1] > 0:
        sys.exit("FAIL without stacks, an allocation may cost more than with PyTorch's history")
    if median_bounds(slowdown("capture"))[1] > GENERATION_BUDGET:
        sys.exit(f"FAIL capture may slow generation by more than {GENERATION_BUDGET:.0%}")


def main() -> None:
    # Else threads that wake with a timer, ours and allocsim's, would take its core while it is still idle.
    os.sched_setaffinity(0, OTHER_CORES or [TIMED_CORE])
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(os.environ.get("OUT", folder), "capture_cost.tsv"), "w") as log:
            allocations, generations = zip(*(measure(folder, log) for _ in range(BATCHES)))
    report(joined(allocations), joined(generations))


if __name__ == "__main__":
    main()
