"""Prints its timings each time a line arrives. The argument is cupy, jax or a mode of PyTorch's history."""

import os
import sys
import time
from collections.abc import Callable

HISTORY: dict[str, dict[str, object]] = {"no-stacks": {"context": None}, "python": {"stacks": "python"}, "default": {}}
Timer = Callable[[], list[float]]


def microseconds(action: Callable[[], object], count: int) -> float:
    for _ in range(count // 10):  # another process had the caches
        action()
    start = time.perf_counter()
    for _ in range(count):
        action()
    return round((time.perf_counter() - start) / count * 1e6, 3)


def time_pytorch() -> Timer:
    import llm_generation
    import torch

    def generate() -> None:
        llm_generation.generate(model, 8, 128, 8)
        torch.cuda.synchronize()

    device, model = torch.device("cuda", 0), llm_generation.load()
    if sys.argv[1] in HISTORY:
        torch.cuda.memory._record_memory_history(**HISTORY[sys.argv[1]])
    return lambda: [microseconds(lambda: torch.empty(256, device=device), 5000), microseconds(generate, 1) / 1000]


def time_cupy() -> Timer:
    import cupy

    return lambda: [microseconds(lambda: cupy.empty(256), 5000)]


def time_jax() -> Timer:
    import jax

    array, negate = jax.numpy.ones(256), jax.jit(jax.numpy.negative)
    return lambda: [microseconds(lambda: negate(array).block_until_ready(), 50)]


timer = {"cupy": time_cupy, "jax": time_jax}.get(sys.argv[1], time_pytorch)()
print(*timer(), flush=True)
# The timers take turns on one core, since cores of a virtual machine differ in speed.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
for _ in sys.stdin:
    print(*timer(), flush=True)
