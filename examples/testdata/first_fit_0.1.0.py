#!/usr/bin/env python3
"""A first-fit policy: allocsim replay TRACE --policy exec:examples/first_fit.py

Stdout carries the protocol (docs/extending.md), so print anything else to stderr.
"""

from __future__ import annotations

import sys

ALIGNMENT = 512
GROWTH = 32 << 20

segments: dict[int, int] = {}  # size by address
holes: dict[int, int] = {}


def call(*words: object) -> list[str]:
    print(*words, flush=True)
    return sys.stdin.readline().split()


def alloc(size: int) -> str:
    size += -size % ALIGNMENT
    while not (fitting := [address for address, room in holes.items() if room >= size]):
        if not (grow(size) or wait() or release()):
            return "oom"
    address = min(fitting)
    if rest := holes.pop(address) - size:
        holes[address + size] = rest
    return f"block {address} {size}"


def free(address: int, size: int) -> None:
    """Merges the block with the holes beside it, but not across a segment's edge."""
    if address + size not in segments:
        size += holes.pop(address + size, 0)
    below = [start for start, room in holes.items() if start + room == address]
    if below and address not in segments:
        holes[below[0]] += size
    else:
        holes[address] = size


def grow(size: int) -> bool:
    size += -size % GROWTH
    reply = call("device_alloc", size)
    if reply[0] == "segment":
        segments[int(reply[1])] = holes[int(reply[1])] = size
    return reply[0] == "segment"


def wait() -> bool:
    """Waits for the GPU, which completes the frees that a stream holds up."""
    reply = call("wait")
    while reply[0] == "free":
        free(int(reply[1]), int(reply[2]))
        reply = call("ok")
    return reply == ["waited", "1"]


def release() -> bool:
    unused = [address for address, size in segments.items() if holes.get(address) == size]
    for address in unused:
        call("device_free", address, segments.pop(address))
        del holes[address]
    return bool(unused)


request = sys.stdin.readline().split()
while request:
    answer = "ok"  # which is all that "start" needs
    if request[0] == "alloc":
        answer = alloc(int(request[1]))
    elif request[0] == "free":
        free(int(request[1]), int(request[2]))
    elif request[0] == "release":
        release()
    request = call(answer)
