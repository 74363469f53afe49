"""What the sections of scripts/gpu-test share."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
TIMEOUT_SECONDS = float(os.environ.get("TIMEOUT", 300))


class Failure(Exception):
    """A test that did not pass, or could not be run."""


def binary() -> str:
    """Return the allocsim under test."""
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} BINARY")
    return sys.argv[1]


def run(*command: object, env: Mapping[str, str] | None = None) -> str:
    """Run a command that must succeed, and return its stdout."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, env={**os.environ, **(env or {})}, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)}: exit {done.returncode}: {done.stderr[-1500:]}{done.stdout[-500:]}")
    return done.stdout


def allocsim(*arguments: object) -> Any:
    """Run a command of allocsim and return its JSON."""
    return json.loads(run(binary(), *arguments, "--json"))


def traces(variable: str, *default_patterns: str) -> list[Path]:
    """Return the files that a variable lists with colons between, or else those of traces/ that match."""
    if listed := os.environ.get(variable):
        return [Path(path).resolve() for path in listed.split(":")]
    found = [path for pattern in default_patterns for path in sorted((ROOT / "traces").glob(pattern))]
    if not found:
        sys.exit(f"no trace found: list some in {variable}")
    return found


class MemoryBudget:
    """Lets jobs run side by side only while they all fit GPU 0, so that none changes another's result."""

    def __init__(self) -> None:
        self.total = self.left = MIB * int(
            run("nvidia-smi", "-i", 0, "--query-gpu=memory.free", "--format=csv,noheader,nounits")
        )
        self.changed = threading.Condition()

    @contextmanager
    def room_for(self, peak: int) -> Iterator[None]:
        """Wait until a job with about this peak fits, with its context."""
        share = min(self.total, peak + peak // 10 + 1024 * MIB)
        with self.changed:
            self.changed.wait_for(lambda: share <= self.left)
            self.left -= share
        try:
            yield
        finally:
            with self.changed:
                self.left += share
                self.changed.notify_all()


def name_of(trace: Path) -> str:
    return trace.name.split(".")[0]


def mebibytes(size: int) -> str:
    return f"{size / MIB:,.0f}"


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_header(titles: Sequence[str]) -> None:
    """Start a Markdown table."""
    print()
    print_row(titles)
    print_row("---" for _ in titles)
