#!/usr/bin/env python3
"""Times capture beside PyTorch's own history, and holds it to its budget: capture_cost.py BINARY.

A virtual machine's speed can halve within a tenth of a second, which is more than the costs in question. So each mode
runs in processes that stay alive, a repeat is made of many short turns among the modes, and costs are taken within it.

If BASELINE names another build of allocsim, this times the two builds' captures against each other instead.
"""

from __future__ import annotations

import itertools
import math
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import TextIO

from harness import print_header, print_row
from timers import OTHER_CORES, PROCESSES, TIMED_CORE, Mode, Timer

# One process can be a few percent faster than its twin, so the samples are processes. Each batch has new ones.
BATCHES, TURNS = 2, 32
STUDENT_T = 2.365  # for a 95% interval from 8 samples, which is BATCHES times PROCESSES
ALLOCATION_REPEATS, GENERATION_REPEATS = 32, 16  # in a batch
GENERATION_BUDGET = 0.1
# The sum of each repeat's turns, in seconds, by mode.
Times = dict[str, list[float]]
Batches = tuple[Times, ...]


PYTORCH = {
    "no recording": Mode(None, "off"),
    "no recording, other processes": Mode(None, "off"),
    "capture --no-stacks": Mode(["--no-stacks"], "off"),
    "history, no stacks": Mode(None, "no-stacks"),
    "capture": Mode([], "off"),
    "history, Python stacks": Mode(None, "python", processes=1),
    "history, default": Mode(None, "default", processes=1),
}
OTHERS = {
    "CuPy": Mode(None, "cupy", "CuPy", 1),
    "CuPy under capture": Mode([], "cupy", "CuPy", 1),
    "JAX": Mode(None, "jax", "JAX", 1),
    "JAX under capture": Mode([], "jax", "JAX", 1),
}


def interleave(timers: dict[str, list[Timer]], task: str, repeats: int, log: TextIO) -> Times:
    order = random.Random(0)
    times = {name: [0.0] * repeats for name in timers}
    for repeat in range(repeats):
        for _ in range(TURNS):
            for name in order.sample(list(timers), len(timers)):
                seconds = timers[name][repeat % len(timers[name])].take_turn(task)
                times[name][repeat] += seconds
                print(task, repeat, name, seconds, sep="\t", file=log, flush=True)
    return times


def measure(folder: str, log: TextIO) -> tuple[Times, Times, list[str]]:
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
    allocations |= interleave(others, "allocate", 2 * PROCESSES, log)
    for timer in everyone:
        timer.dismiss()
    return allocations, generations, [fault for timer in everyone if (fault := timer.fault())]


def by_process(batches: Batches, name: str, baseline: str, cost: Callable[[float, float], float]) -> list[float]:
    """Return the median cost over the repeats of each pair of processes."""
    costs = [list(map(cost, batch[name], batch[baseline])) for batch in batches]
    return [statistics.median(repeats[first::PROCESSES]) for repeats in costs for first in range(PROCESSES)]


def added_microseconds(own: float, baseline: float) -> float:
    return (own - baseline) / TURNS * 1e6


def slowdown(own: float, baseline: float) -> float:
    return own / baseline - 1


def quartiles(batches: Batches, name: str, scale: float, form: str) -> str:
    low, median, high = statistics.quantiles([total * scale for batch in batches for total in batch[name]], n=4)
    return f"{median:{form}} ({low:{form}} to {high:{form}})"


def margin(samples: list[float]) -> float:
    return STUDENT_T * statistics.stdev(samples) / math.sqrt(len(samples))


def interval(samples: list[float], form: str) -> str:
    mean = statistics.mean(samples)
    return f"{mean:{form}} ({mean - margin(samples):{form}} to {mean + margin(samples):{form}})"


def cost_cell(batches: Batches, name: str, cost: Callable[[float, float], float], form: str) -> str:
    """A mode with few processes gets no interval."""
    mode = (PYTORCH | OTHERS)[name]
    if name == mode.baseline:
        return ""
    samples = by_process(batches, name, mode.baseline, cost)
    return interval(samples, form) if mode.processes == PROCESSES else f"{statistics.mean(samples):{form}}"


def print_table(allocations: Batches, generations: Batches) -> None:
    print("\nTimes are medians with their quartiles. Costs are means over processes, with their 95% intervals.")
    print_header(["", "An allocation and its free, µs", "Its cost, µs", "Llama generation, ms", "Its cost"])
    for name in PYTORCH | OTHERS:
        cells = [name, quartiles(allocations, name, 1e6 / TURNS, ".2f")]
        cells.append(cost_cell(allocations, name, added_microseconds, "+.2f"))
        if name in PYTORCH:
            cells += [quartiles(generations, name, 1e3, ".0f"), cost_cell(generations, name, slowdown, "+.1%")]
        print_row(cells if name in PYTORCH else [*cells, "", ""])


def bounds_not_shown(allocations: Batches, generations: Batches) -> Iterator[str]:
    over_history = by_process(allocations, "capture --no-stacks", "history, no stacks", added_microseconds)
    print(f"\ncapture --no-stacks less the history without stacks: {interval(over_history, '+.2f')} µs")
    if statistics.mean(over_history) + margin(over_history) > 0:
        yield "without stacks, an allocation may cost more than with PyTorch's history"
    slowdowns = by_process(generations, "capture", "no recording", slowdown)
    if statistics.mean(slowdowns) + margin(slowdowns) > GENERATION_BUDGET:
        yield f"capture may slow generation by more than {GENERATION_BUDGET:.0%}"


def compare_builds(baseline: str, folder: str, log: TextIO) -> None:
    count = BATCHES * PROCESSES
    modes = {"this": Mode([], "off"), "baseline": Mode([], "off", other_binary=baseline)}
    timers = {name: [Timer(mode, f"{folder}/{name} {i}.arrow") for i in range(count)] for name, mode in modes.items()}
    everyone = [*timers["this"], *timers["baseline"]]
    for timer in everyone:
        timer.await_seconds()
    for title, task, repeats, cost, form in (
        ("Generation", f"generate {TURNS}", GENERATION_REPEATS, slowdown, "+.1%"),
        ("An allocation and its free, µs", "allocate", ALLOCATION_REPEATS, added_microseconds, "+.2f"),
    ):
        times = interleave(timers, task, repeats, log)
        costs = list(map(cost, times["this"], times["baseline"]))
        samples = [statistics.median(costs[first::count]) for first in range(count)]
        print(f"{title}, beside the baseline: {interval(samples, form)}", flush=True)
    for timer in everyone:
        timer.dismiss()
    if faults := [fault for timer in everyone if (fault := timer.fault())]:
        sys.exit("\n".join(f"FAIL {fault}" for fault in faults))


def main() -> None:
    # Else threads that wake with a timer, ours and allocsim's, would take its core while it is still idle.
    os.sched_setaffinity(0, OTHER_CORES or [TIMED_CORE])
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(os.environ.get("OUT", folder), "capture_cost.tsv"), "w") as log:
            if "BASELINE" in os.environ:
                return compare_builds(os.environ["BASELINE"], folder, log)
            batches = [measure(tempfile.mkdtemp(dir=folder), log) for _ in range(BATCHES)]
    allocations, generations, faults = zip(*batches)
    print_table(allocations, generations)
    if failures := [*itertools.chain(*faults), *bounds_not_shown(allocations, generations)]:
        sys.exit("\n".join(f"FAIL {failure}" for failure in failures))


if __name__ == "__main__":
    main()
