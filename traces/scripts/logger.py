"""Three programs in which one logging line moves the peak: logger.py gc|sync|retain quiet|logged."""

import gc
import sys

import torch
from peaks import report

effect, logged = sys.argv[1], {"quiet": False, "logged": True}[sys.argv[2]]


class Workspace:
    """Sits in a reference cycle, so only Python's collector frees its buffer."""

    def __init__(self) -> None:
        self.buffer = torch.empty(48 << 20, dtype=torch.uint8, device="cuda")
        self.on_resize = self.resize

    def resize(self, size: int) -> None:
        self.buffer.resize_(size)


def render(points: torch.Tensor) -> torch.Tensor:
    Workspace()
    return points * 2


def collector() -> None:
    """memory_allocated() makes a few hundred containers, so the collector runs sooner."""
    points = torch.randn(1 << 20, device="cuda", requires_grad=True)
    for _ in range(1000):
        render(points).sum().backward()
        if logged:
            torch.cuda.memory_allocated()


def sync() -> None:
    """item() waits for the GPU, so the frees that record_stream holds back complete."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    weight = torch.randn(8192, 8192, device="cuda")
    for _ in range(40):
        with torch.cuda.stream(side):
            batch = torch.ones(8192, 8192, device="cuda")
        main.wait_stream(side)
        batch.record_stream(main)
        loss = (batch @ weight).sum()
        if logged:
            loss.item()


def retain() -> None:
    """The log keeps each loss, and with it the graph's saved activations."""
    layer, log = torch.nn.Linear(2048, 2048, device="cuda"), []
    for _ in range(40):
        loss = layer(torch.randn(4096, 2048, device="cuda")).tanh().square().mean()
        if logged:
            log.append(loss)


def collections() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())


torch.cuda.init()
before = collections()
{"gc": collector, "sync": sync, "retain": retain}[effect]()
report(collections=collections() - before)
