"""What the notebooks share: the way to call allocsim, and the look of their figures."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

TRACES = Path("../traces")
MIB, GIB = 2**20, 2**30

# Okabe and Ito's palette, as in `allocsim plot`.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"

plt.rc("figure", dpi=100)
plt.rc("figure.constrained_layout", use=True)
plt.rc("axes.spines", top=False, right=False)
plt.rc("axes", titlesize="medium")
plt.rc("legend", frameon=False)


def allocsim(*arguments: object) -> dict[str, Any]:
    """Run a command with --json, and return what it printed."""
    done = subprocess.run(["allocsim", *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result
