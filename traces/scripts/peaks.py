"""Prints PyTorch's own figures for a run, to hold a trace or a prediction against."""

import json

import torch


def report(**more: object) -> None:
    torch.cuda.synchronize()
    stats = torch.cuda.memory_stats()
    peaks = {f"peak_{kind}_bytes": stats[f"{kind}_bytes.all.peak"] for kind in ("requested", "allocated", "reserved")}
    print(json.dumps({**peaks, "allocations": stats["allocation.all.allocated"], "ooms": stats["num_ooms"], **more}))
