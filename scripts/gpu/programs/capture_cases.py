"""Small PyTorch programs for scripts/gpu/capture. The argument names the one to run."""

import os
import signal
import sys

import torch
from peaks import report
from torch import nn


def train(model: nn.Module, batches: "torch.utils.data.DataLoader[torch.Tensor] | list[torch.Tensor]") -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        model(batch.cuda(non_blocking=True)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(256, 1024), nn.ReLU(inplace=True), nn.Linear(1024, 8)).cuda()


def dataloader() -> None:
    model = mlp()
    samples = list(torch.randn(640, 256))
    loader = torch.utils.data.DataLoader(samples, 64, num_workers=3, pin_memory=True, multiprocessing_context="fork")
    train(model, loader)


def ranks() -> None:
    torch.distributed.init_process_group("gloo")
    train(nn.parallel.DistributedDataParallel(mlp()), [torch.randn(64 << torch.distributed.get_rank(), 256)] * 10)
    torch.distributed.destroy_process_group()


def killed() -> None:
    train(mlp(), [torch.randn(64, 256)] * 500)
    report()
    sys.stdout.flush()
    os.kill(os.getpid(), signal.SIGKILL)


def out_of_memory() -> None:
    """Changes the cap and the settings in mid-run, and dies of the cap."""
    kept = [torch.empty(300 << 18, device="cuda") for _ in range(4)]
    del kept[::2]
    torch.cuda.set_per_process_memory_fraction(0.02)
    torch.cuda.memory._set_allocator_settings("max_split_size_mb:64")
    try:
        while True:
            kept.append(torch.empty(70 << 18, device="cuda"))
    finally:
        report()


def profilers() -> None:
    torch.cuda.memory._record_memory_history()
    with torch.profiler.profile(profile_memory=True) as profile:
        train(mlp(), [torch.randn(64, 256)] * 3)
    events = profile.events()
    history = torch.cuda.memory._snapshot()["device_traces"][0]
    own = {
        "kernels": sum(event.device_type.name == "CUDA" for event in events),
        "profiled_bytes": sum(max(0, event.self_device_memory_usage) for event in events),
        "history": sum(entry["action"] == "alloc" and bool(entry["frames"]) for entry in history),
    }
    report(**own)
    sys.exit()


def compiled() -> None:
    train(torch.compile(mlp(), fullgraph=True, backend="aot_eager"), [torch.randn(64, 256)] * 3)


def graph_trees() -> None:
    """Takes a new branch after replaying a graph, which makes PyTorch restore a checkpoint of the graphs' pool."""
    first = torch.compile(mlp(), mode="reduce-overhead")
    branches = [torch.compile(nn.Linear(8, width).cuda(), mode="reduce-overhead") for width in (4096, 16384)]
    batch = torch.randn(512, 256, device="cuda")
    for second in [branches[0]] * 4 + [branches[1]] * 4 + branches:
        torch.compiler.cudagraph_mark_step_begin()
        second(first(batch)).sum().backward()
        for model in (first, second):
            model.zero_grad()


def shapes() -> None:
    """Makes a tensor in each of the ways that capture knows."""
    first = torch.empty(3, 5, device="cuda")
    torch.empty_strided((5, 3), (1, 5), dtype=torch.bfloat16, device="cuda")
    torch.zeros((), dtype=torch.int64, device="cuda")
    torch.empty(0, dtype=torch.float16, device="cuda").resize_(7, 11)
    torch.ones(13, out=torch.empty(0, dtype=torch.complex64, device="cuda"))
    first.gt(0)


def pluggable() -> None:
    allocator = torch.cuda.memory.CUDAPluggableAllocator(os.environ["PLUGGABLE_ALLOCATOR"], "take", "give_back")
    torch.cuda.memory.change_current_allocator(allocator)
    torch.empty(1 << 20, device="cuda")
    sys.exit()  # it keeps no statistics


def plain() -> None:
    train(mlp(), [torch.randn(64, 256)] * 10)


def cpu_only() -> None:
    torch.cuda.set_per_process_memory_fraction(0.1)
    torch.empty(1 << 20)


globals()[sys.argv[1]]()
report()
