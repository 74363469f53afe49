"""Does nothing but make and drop tensors: 10,000 in a step, of eight sizes, with 64 alive."""

import torch
from peaks import report
from workload import StepTimer, start

options, timer = start(__doc__, steps=10), StepTimer()
like = torch.empty(0, dtype=torch.uint8, device="cuda")
alive = [like] * 64
requests = [(n * 7 % len(alive), 300 * 4 ** (n * n // 3 % 8)) for n in range(10_000)]
for _ in range(options.steps):
    for slot, size in requests:
        alive[slot] = like.new_empty(size)
    timer.step_ended()
report(**timer.figures())
