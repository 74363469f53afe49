"""Does nothing but make and drop tensors. A step makes the requests of $REQUESTS, a CSV of replay --events."""

from __future__ import annotations

import csv
import os

import torch
from peaks import report
from workload import StepTimer, start

with open(os.environ["REQUESTS"], newline="") as file:
    rows = [row for row in csv.DictReader(file) if row["op"] in ("alloc", "free")]
requests = [(int(row["id"]), int(row["size"]) if row["op"] == "alloc" else 0) for row in rows]

options, timer = start(__doc__, steps=10), StepTimer()
like = torch.empty(0, dtype=torch.uint8, device="cuda")
for _ in range(options.steps):
    alive: list[torch.Tensor | None] = [None] * (1 + len(requests))
    for number, size in requests:
        alive[number] = like.new_empty(size) if size else None
    timer.step_ended()
report(**timer.figures())
