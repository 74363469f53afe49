#!/usr/bin/env python3
"""Replay traces on GPU 0 under every policy, and hold NVML's peak to the model's.

TRACES  the files, with colons between (all of traces/)
JOBS    the most checked replays that run at once (4); the timed ones always run alone
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

from harness import MIB, Failure, MemoryBudget, allocsim, binary, mebibytes, name_of, print_header, print_row, traces

POLICIES = "bfc caching caching:expandable_segments=true paged slab tlsf buddy rmm planned cupy direct async".split()


def require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


def replay(trace: Path, policy: str, *flags: str) -> Any:
    result = allocsim("replay", trace, "--policy", policy, "--gpu", 0, *flags)
    require(result["gpu"]["left_bytes"] == 0, f"{policy} left {result['gpu']['left_bytes']} bytes on the GPU")
    return result


def checked_row(trace: Path, policy: str, budget: MemoryBudget) -> list[object]:
    try:
        modelled = allocsim("replay", trace, "--policy", policy.replace("async", "caching"))
        with budget.room_for(modelled["peak_reserved_bytes"]):
            result = replay(trace, policy, "--check")
    except Failure as failure:
        return [name_of(trace), policy, "", "", "", "", f"FAILED: {failure}"]
    gpu = result["gpu"]
    # NVIDIA's pool has no model, so it is held to its own account.
    expected = gpu["predicted"]["peak_bytes"] if "predicted" in gpu else result["peak_reserved_bytes"]
    difference = gpu["peak_bytes"] - expected
    verdict = "ok" if abs(difference) <= max(4 * MIB, expected / 100) else "FAILED"
    sizes = map(mebibytes, (expected, gpu["peak_bytes"], difference))
    return [name_of(trace), policy, *sizes, f"{gpu['check']['blocks']:,}", verdict]


def peaks_match_the_model(files: list[Path]) -> None:
    print_header(["trace", "policy", "model, MiB", "NVML, MiB", "difference", "blocks checked", "verdict"])
    budget, failures = MemoryBudget(), 0
    # Where NVML cannot tell processes apart, each replay needs the GPU to itself.
    alone = replay(files[0], "bfc")["gpu"]["whole_gpu"]
    with ThreadPoolExecutor(1 if alone else int(os.environ.get("JOBS", 4))) as pool:
        for row in pool.map(lambda case: checked_row(case[0], case[1], budget), product(files, POLICIES)):
            print_row(row)
            failures += row[-1] != "ok"
    require(failures == 0, f"{failures} replays failed")


def print_times(trace: Path) -> None:
    print_header([f"policy, on {name_of(trace)}", "driver calls", "in the driver, ms", "in the policy, ms"])
    for policy in POLICIES:
        gpu = replay(trace, policy)["gpu"]
        print_row(
            [policy, f"{gpu['driver_calls']:,}", f"{gpu['driver_ns'] / 1e6:.1f}", f"{gpu['policy_ns'] / 1e6:.1f}"]
        )


def write_requests(path: Path, rows: list[str]) -> Path:
    path.write_text("\n".join(["op,id,size", *rows, ""]))
    return path


def running_out_is_a_result(scratch: Path) -> None:
    trace = write_requests(scratch / "oom.csv", ["alloc,a,4096", f"alloc,huge,{1 << 40}", "alloc,b,4096"])
    for policy in ("caching", "async"):
        result = replay(trace, policy, "--check")
        require(result["ooms"] == 1 and result["gpu"]["check"]["blocks"] == 2, f"{policy}: {result}")


def the_limit_binds(scratch: Path) -> None:
    trace = write_requests(scratch / "limit.csv", [f"alloc,{i},{30 * MIB}" for i in range(20)])
    for policy in ("bfc", "caching:expandable_segments=true", "async"):
        result = replay(trace, policy, "--check", "--limit", "300MiB")
        require(result["ooms"] > 0 and 200 * MIB < result["gpu"]["peak_bytes"] <= 300 * MIB, f"{policy}: {result}")


def has_the_gpu_open(pid: int) -> bool:
    maps = Path(f"/proc/{pid}/maps")
    return "libnvidia-ml" in maps.read_text()


def ctrl_c_ends_it_in_good_order(scratch: Path) -> None:
    churn = [f"alloc,b,{64 * MIB}", "free,b,"] * 200_000
    trace = write_requests(scratch / "long.csv", [f"alloc,kept,{1024 * MIB}", *churn])
    command = [binary(), "replay", str(trace), "--policy", "direct", "--gpu", "0", "--check"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not has_the_gpu_open(process.pid):
            time.sleep(0.05)
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate()
    # The message comes only once the memory has been given back; a forced exit has none.
    require(process.returncode == 130 and "interrupted" in said, f"exit {process.returncode}: {said}")


def a_missing_gpu_is_one_sentence(scratch: Path) -> None:
    trace = write_requests(scratch / "one.csv", ["alloc,a,1"])
    done = subprocess.run([binary(), "replay", str(trace), "--gpu", "99"], capture_output=True, text=True)
    require(done.returncode == 2 and done.stderr.count("\n") == 1 and "model needs neither" in done.stderr, done.stderr)


def main() -> int:
    files = traces("TRACES", "*.arrow")
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tests: list[tuple[Any, object]] = [
            (peaks_match_the_model, files),
            (running_out_is_a_result, scratch),
            (the_limit_binds, scratch),
            (ctrl_c_ends_it_in_good_order, scratch),
            (a_missing_gpu_is_one_sentence, scratch),
            (print_times, files[0]),
        ]
        for test, argument in tests:
            try:
                test(argument)
                print(f"ok: {test.__name__}")
            except Failure as failure:
                failures += 1
                print(f"FAILED: {test.__name__}: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
