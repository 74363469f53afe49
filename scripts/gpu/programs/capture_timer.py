"""Takes a short turn for each line that arrives, and prints its seconds: capture_timer.py MODE CORE.

The mode is cupy, jax, off or a mode of PyTorch's history. The line `allocate` gives the time of one allocation with
its free. The line `generate N` begins a generation of N tokens, which stops after each token until the next line.
"""

import os
import sys
import time
from collections.abc import Callable

HISTORY: dict[str, dict[str, object]] = {"no-stacks": {"context": None}, "python": {"stacks": "python"}, "default": {}}
BATCH, PROMPT_LENGTH = 8, 128
Tasks = dict[str, Callable[..., float]]


def seconds_each(action: Callable[[], object], count: int) -> float:
    for _ in range(count // 5):  # another process had the CPU's caches
        action()
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count


def pytorch_tasks() -> Tasks:
    import llm_generation
    import torch

    pauses, start = 0, 0.0

    def pause(*_: object) -> None:
        nonlocal pauses, start
        if pauses:
            pauses -= 1
            torch.cuda.synchronize()
            print(time.perf_counter() - start, flush=True)
            sys.stdin.readline()
            start = time.perf_counter()

    def generate(tokens: int) -> float:
        nonlocal pauses, start
        pauses, start = tokens - 1, time.perf_counter()
        llm_generation.generate(model, BATCH, PROMPT_LENGTH, tokens)
        torch.cuda.synchronize()
        return time.perf_counter() - start

    device, model = torch.device("cuda", 0), llm_generation.load()
    model.lm_head.register_forward_hook(pause)
    if sys.argv[1] in HISTORY:
        torch.cuda.memory._record_memory_history(**HISTORY[sys.argv[1]])
    llm_generation.generate(model, BATCH, PROMPT_LENGTH, 32)  # loads the kernels
    return {"allocate": lambda: seconds_each(lambda: torch.empty(256, device=device), 500), "generate": generate}


def cupy_tasks() -> Tasks:
    import cupy

    return {"allocate": lambda: seconds_each(lambda: cupy.empty(256), 250)}


def jax_tasks() -> Tasks:
    import jax

    array, negate = jax.numpy.ones(256), jax.jit(jax.numpy.negative)
    return {"allocate": lambda: seconds_each(lambda: negate(array).block_until_ready(), 5)}


tasks = {"cupy": cupy_tasks, "jax": jax_tasks}.get(sys.argv[1], pytorch_tasks)()
print(tasks["allocate"](), flush=True)
# The timers take turns on one core, since cores of a virtual machine differ in speed.
os.sched_setaffinity(0, {int(sys.argv[2])})
for line in sys.stdin:
    task, *arguments = line.split()
    print(tasks[task](*map(int, arguments)), flush=True)
