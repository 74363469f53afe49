"""Prints PyTorch's own figures for a run, to hold a trace or a prediction against."""

import json

import torch


def report(**more: object) -> None:
    torch.cuda.synchronize()
    stats = torch.cuda.memory_stats()
    peaks = {f"peak_{kind}_bytes": stats[f"{kind}_bytes.all.peak"] for kind in ("requested", "allocated", "reserved")}
    print(json.dumps({**peaks, "allocations": stats["allocation.all.allocated"], "ooms": stats["num_ooms"], **more}))


def tensor_bytes(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, int]:
    """Returns the device bytes of each kind of tensor. Call it after a step, before the gradients are dropped."""
    kinds = {
        "parameters": list(model.parameters()),
        "gradients": [parameter.grad for parameter in model.parameters()],
        "optimizer": [value for state in optimizer.state.values() for value in state.values()],
    }
    return {
        kind: sum(tensor.nbytes for tensor in tensors if torch.is_tensor(tensor) and tensor.is_cuda)
        for kind, tensors in kinds.items()
    }
