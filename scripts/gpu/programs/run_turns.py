"""Runs a program of traces/scripts a few steps at a time, so that several can take turns on one GPU.

    run_turns.py STEPS_A_TURN SCRIPT [ARGUMENT...]

It prints a line that starts with @ whenever it pauses, and goes on when it reads a line. The pauses come
after the imports, after the first step and after each turn. The line has the seconds of the turn's steps.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
import threading
import time
from functools import cache
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "traces/scripts"))
import workload

steps_a_turn, sys.argv = int(sys.argv[1]), sys.argv[2:]
timers: list[TimerThatPauses] = []
start_workload = workload.start


def pause() -> None:
    slowest = max((timer.turn for timer in timers), key=sum, default=[])
    print("@", json.dumps({"pid": os.getpid(), "seconds": slowest}), flush=True)
    if not sys.stdin.readline():
        os._exit(1)


@cache
def meeting() -> threading.Barrier:
    """A threaded program has a timer for each thread, and all its threads pause together."""
    return threading.Barrier(len(timers), action=pause)


class TimerThatPauses(workload.StepTimer):
    def __init__(self) -> None:
        super().__init__()
        self.turn: list[float] = []
        self.began = 0.0
        timers.append(self)
        meeting.cache_clear()

    def step_ended(self) -> None:
        super().step_ended()
        if self.began:
            self.turn.append(self.ends[-1] - self.began)
        if len(self.ends) % steps_a_turn == 1 % steps_a_turn:
            with lock:
                barrier = meeting()
            barrier.wait()
            self.turn = []
        self.began = time.perf_counter()


def start(*arguments: Any, **named: Any) -> Any:
    pause()
    return start_workload(*arguments, **named)


lock = threading.Lock()
torch.set_num_threads(2)  # idle workers of the other processes would otherwise spin during this one's turn
# cuDNN would plan its attention anew for every length, which takes most of a step and would hide the allocator.
torch.backends.cuda.enable_cudnn_sdp(False)
vars(workload).update(start=start, StepTimer=TimerThatPauses)
runpy.run_path(sys.argv[0], run_name="__main__")
