"""The processes that capture_cost.py times."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from typing import NamedTuple

from harness import ROOT, Failure, allocsim, binary

PROCESSES = 4
TIMER = ROOT / "scripts/gpu/programs/capture_timer.py"
*OTHER_CORES, TIMED_CORE = sorted(os.sched_getaffinity(0))


class Mode(NamedTuple):
    capture_flags: list[str] | None
    timer_argument: str
    baseline: str = "no recording"
    processes: int = PROCESSES
    other_binary: str = ""


class Timer:
    """A process that is stopped between its turns, so that the sampling of one capture slows no other mode."""

    def __init__(self, mode: Mode, output: str) -> None:
        command = [sys.executable, str(TIMER), mode.timer_argument, str(TIMED_CORE)]
        if mode.capture_flags is not None:
            command = [mode.other_binary or binary(), "capture", "-o", output, *mode.capture_flags, "--", *command]
        self.mode, self.output, self.turns = mode, output, 0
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
        self.turns += 1
        return self.await_seconds()

    def dismiss(self) -> None:
        assert self.process.stdin
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.stdin.close()

    def fault(self) -> str:
        """Wait for the end, and say why the times do not count. A capture that records less is cheaper."""
        if self.process.wait():
            return f"the timer of {self.output} did not end well"
        if self.mode.capture_flags is None:
            return ""
        try:
            info = allocsim("info", self.output)
        except Failure as failure:
            return str(failure)
        wanted = {"stacks", "scopes"} if self.mode.capture_flags == [] and self.mode.timer_argument == "off" else set()
        losses = [note for note in info["notes"] if not note.startswith("NVML does not list")]
        whole = info["level"] == "pool" and info["allocations"] > self.turns and not info["meta"].get("cut_short")
        return "" if whole and wanted <= set(info["has"]) and not losses else f"a trace is not whole: {info}"
