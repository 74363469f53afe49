"""What the notebooks share: the way to call allocsim, and the look of their figures."""

from __future__ import annotations

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

TRACES = Path("../traces")
MIB, GIB = 2**20, 2**30

# Okabe and Ito's palette, as in `allocsim plot`.
BLUE, VERMILION, GREEN = "#0072b2", "#d55e00", "#009e73"

plt.rc("figure", dpi=100)
plt.rc("figure.constrained_layout", use=True)
plt.rc("axes.spines", top=False, right=False)
plt.rc("axes", titlesize="medium")
plt.rc("legend", frameon=False)


def text(*arguments: object) -> str:
    """Run a command, and return what it printed."""
    done = subprocess.run(["allocsim", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def allocsim(*arguments: object) -> dict[str, Any]:
    """Run a command with --json, and return its result."""
    result: dict[str, Any] = json.loads(text(*arguments, "--json"))
    return result


def picture(*arguments: object) -> bytes:
    """Run `allocsim plot`, and return the figure as PNG."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "figure.png"
        text("plot", *arguments, "-o", path)
        return path.read_bytes()
