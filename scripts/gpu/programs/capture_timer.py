"""Times two workloads each time a line arrives. The argument picks a mode of PyTorch's own history."""

import sys
import time

import llm_generation
import torch

PAIRS = 50_000
HISTORY: dict[str, dict[str, object]] = {"no-stacks": {"context": None}, "python": {"stacks": "python"}, "default": {}}


def measure() -> tuple[float, float]:
    start = time.perf_counter()
    llm_generation.generate(model, 8, 128, 32)
    torch.cuda.synchronize()
    middle = time.perf_counter()
    for _ in range(PAIRS):
        torch.empty(256, device=device)
    return middle - start, (time.perf_counter() - middle) / PAIRS


device, model = torch.device("cuda", 0), llm_generation.load()
if sys.argv[1] in HISTORY:
    torch.cuda.memory._record_memory_history(**HISTORY[sys.argv[1]])
print(*measure(), flush=True)
for _ in sys.stdin:
    print(*measure(), flush=True)
