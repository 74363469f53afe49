#!/usr/bin/env python3
"""Memory and time of the corpus's programs under PyTorch's allocator and under allocsim run.

For each program, one process for each allocator runs the same steps, and they take turns on the GPU.
The programs at real size fill the GPU, so their processes run one after another.
Every repeat starts new processes. $OUT/run_speed.json keeps each step's time.

PROGRAMS chooses among those below, and ALLOCATORS may name any policies, with spaces between. REPEATS is a count.
"""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import MIB, ROOT, Failure, MemoryBudget, binary, mebibytes, print_header, print_row, run

HERE = Path(__file__).resolve().parent
CORPUS = ROOT / "traces/scripts"
# Each program's script, and how many of its steps are timed.
SCRIPTS = {
    "lora": (CORPUS / "lora_trainer.py", 200),
    "fsdp": (CORPUS / "fsdp_training.py", 90),
    "moe": (CORPUS / "moe_training.py", 120),
    "detection": (CORPUS / "detection_training.py", 30),
    "server": (CORPUS / "threaded_server.py", 40),
    "allocations": (HERE / "programs/run_allocations.py", 20),
}
# The flags of each program at real size, and how many of its steps are timed.
TRAIN = ROOT / "traces/large/programs/train.py"
LARGE = {
    "llama-3b-varying": ("llama-3b --batch 2 --vary", 15),
    "llama-7b": ("llama-7b --vocabulary 128256 --recompute --loss-chunks 8", 10),
    "moe-4b-varying": ("moe-4b --batch 4 --vary", 15),
    "llama-70b-fsdp64": ("llama-70b --kv-heads 64 --hidden 22528 --vocabulary 128256 --fsdp 64 --recompute", 6),
}
SEVERAL_STREAMS = "fsdp", "server", "llama-70b-fsdp64"
PYTORCH_SETTINGS = {"native": "", "expandable": "expandable_segments:True"}
PROGRAMS = os.environ.get("PROGRAMS", " ".join([*SCRIPTS, *LARGE])).split()
REPEATS = int(os.environ.get("REPEATS", 3))
STEPS_A_TURN = 5
GROUP_BYTES = 60 << 30  # the most that one program takes under all its allocators together
OUT = Path(os.environ.get("OUT") or tempfile.mkdtemp())


def allocators_for(program: str) -> list[str]:
    default = "native caching paged" if program == "allocations" else "native expandable paged bfc slab"
    return os.environ.get("ALLOCATORS", "expandable paged" if program in LARGE else default).split()


class Contestant:
    """One program under one allocator, paused between its turns."""

    def __init__(self, program: str, allocator: str, repeat: int) -> None:
        self.figures: dict[str, Any] = {"program": program, "allocator": allocator, "repeat": repeat}
        self.seconds: list[float] = []
        self.pid = self.nvml_peak = 0
        self.log = OUT / f"run_speed.{program}.{allocator}.{repeat}.log"
        self.report = self.log.with_suffix(".json")
        script, steps = (TRAIN, LARGE[program][1]) if program in LARGE else SCRIPTS[program]
        flags = [*(LARGE[program][0].split() if program in LARGE else []), "--steps", steps + 1]
        steps_a_turn = steps if program in LARGE else STEPS_A_TURN
        self.turns = steps // steps_a_turn
        command = [sys.executable, HERE / "programs/run_turns.py", steps_a_turn, script, *flags]
        if allocator not in PYTORCH_SETTINGS:
            command = [binary(), "run", "--policy", allocator, "--report", self.report, "--", *command]
        environment = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": PYTORCH_SETTINGS.get(allocator, "")}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )

    def await_pause(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(b"@"):
                said = json.loads(line[1:])
                self.pid = said["pid"]
                self.seconds += said["seconds"]
                return

    def take_turn(self) -> None:
        if self.process.poll() is None:
            assert self.process.stdin
            self.process.stdin.write(b"\n")
            self.process.stdin.flush()
            self.await_pause()

    def finish(self) -> dict[str, Any]:
        output, _ = self.process.communicate(b"\n")
        if self.process.returncode != 0:
            return {**self.figures, "failure": self.log.read_text()[-600:]}
        served = json.loads(self.report.read_text())["pools"][0] if self.report.exists() else None
        own = json.loads(output.splitlines()[-1])
        if not math.isfinite(own.get("loss", 0)):
            return {**self.figures, "failure": "the loss is not finite, and a GPU computes faster with NaNs"}
        timing = {
            "steps": self.seconds,
            "seconds": sum(self.seconds),
            "median_step_ms": 1000 * statistics.median(self.seconds),
        }
        return {**self.figures, **own, **timing, "nvml_peak_bytes": self.nvml_peak, "run": served}


def sample_nvml(group: list[Contestant]) -> None:
    listed = run("nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits")
    held = dict(line.split(", ") for line in listed.splitlines())
    for each in group:
        each.nvml_peak = max(each.nvml_peak, MIB * int(held.get(str(each.pid), 0)))


def race(groups: list[list[Contestant]]) -> list[dict[str, Any]]:
    """Builds the models and takes the first steps side by side. Then it times one process at a time."""
    everyone = [each for group in groups for each in group]
    with ThreadPoolExecutor(len(everyone)) as pool:
        list(pool.map(Contestant.take_turn, everyone))
        for group in groups:
            for turn in range(group[0].turns):
                first = turn % len(group)
                for each in group[first:] + group[:first]:
                    each.take_turn()
                if (group[0].turns - turn) % 4 == 1:
                    sample_nvml(group)
        return list(pool.map(Contestant.finish, everyone))


def run_alone(each: Contestant) -> dict[str, Any]:
    for _ in range(1 + each.turns):
        each.take_turn()
    sample_nvml([each])
    return each.finish()


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{value:.{digits}f}" for value in (min(values), statistics.median(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def over_first(result: dict[str, Any], results: list[dict[str, Any]], skipped: float) -> float:
    """Returns a run's time over that of the first allocator in its repeat, less a share of the steps at the start."""
    key = result["program"], result["repeat"], allocators_for(result["program"])[0]
    rival = next((r for r in results if (r["program"], r["repeat"], r["allocator"]) == key), None)
    first = int(skipped * len(result["steps"]))
    return float(sum(result["steps"][first:]) / sum(rival["steps"][first:]) if rival else "nan")


def print_table(results: list[dict[str, Any]]) -> None:
    memory = ["Reserved, MiB", "Over requested", "NVML, MiB"]
    print_header(["Program", "Allocator", *memory, "Median step, ms", "Time over the first", "In the last quarter"])
    for program in PROGRAMS:
        for allocator in allocators_for(program):
            if runs := [r for r in results if (r["program"], r["allocator"]) == (program, allocator)]:
                print_row([
                    program,
                    allocator,
                    mebibytes(max(r["peak_reserved_bytes"] for r in runs)),
                    spread([r["peak_reserved_bytes"] / r["peak_requested_bytes"] for r in runs], 3),
                    mebibytes(max(r["nvml_peak_bytes"] for r in runs)),
                    spread([r["median_step_ms"] for r in runs], 1),
                    *(spread([over_first(r, results, skipped) for r in runs], 3) for skipped in (0, 0.75)),
                ])  # fmt: skip


def check(results: list[dict[str, Any]]) -> None:
    """Holds the figures that do not depend on timing. With several streams, even PyTorch's own peak varies."""
    peaks = {(r["program"], r["allocator"]): r for r in results if r["program"] not in SEVERAL_STREAMS}
    for (program, allocator), r in peaks.items():
        native = peaks.get((program, "native"), r)["peak_reserved_bytes"]
        if allocator == "caching" and r["peak_reserved_bytes"] != native:
            raise Failure(f"{program}: caching reserved {r['peak_reserved_bytes']} bytes and PyTorch {native}")
        if allocator == "paged" and r["peak_reserved_bytes"] > 1.02 * r["peak_requested_bytes"]:
            raise Failure(f"{program}: paged is not within 2% of the requested peak")


def main() -> None:
    os.environ["REQUESTS"] = str(OUT / "run_speed.requests.csv")
    run(binary(), "replay", ROOT / "traces/moe-training.arrow", "--events", os.environ["REQUESTS"])
    results: list[dict[str, Any]] = []
    at_once = max(1, MemoryBudget().total // GROUP_BYTES)
    for repeat in range(REPEATS):
        # All import at once, and have finished importing before anything is timed.
        groups = [
            [Contestant(program, allocator, repeat) for allocator in allocators_for(program)] for program in PROGRAMS
        ]
        for group in groups:
            for each in group:
                each.await_pause()
        small = [group for program, group in zip(PROGRAMS, groups, strict=True) if program not in LARGE]
        for first in range(0, len(small), at_once):
            results += race(small[first : first + at_once])
        for group in groups:
            if group not in small:
                results += map(run_alone, group[::-1] if repeat % 2 else group)
        (OUT / "run_speed.json").write_text(json.dumps(results))
        if any("failure" in r for r in results):
            break
    failed = [r for r in results if "failure" in r]
    results = [r for r in results if "failure" not in r]
    print_table(results)
    if failed:
        raise Failure("\n".join(f"{r['program']} under {r['allocator']}: {r['failure']}" for r in failed))
    check(results)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
