#!/usr/bin/env python3
"""Records real programs and holds each trace against the program's own figures: capture.py BINARY [CHECK...].

The files of traces/ are left in $OUT/corpus.tar.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas
from harness import ROOT

SCRIPTS, PROGRAMS = ROOT / "traces/scripts", ROOT / "scripts/gpu/programs"
BINARY = str(Path(sys.argv[1]).resolve())
WORK = Path(tempfile.mkdtemp())
CORPUS = WORK / "traces"


@dataclass
class Run:
    trace: Path
    figures: list[dict[str, int]]
    stderr: str

    def rows(self, level: str = "pool", memory: str = "device") -> Any:
        events = pandas.read_feather(self.trace)
        return events[(events.level == level) & (events.memory == memory)]


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got}, want {want}")


def execute(command: list[str], status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "PYTHONPATH": str(SCRIPTS), "OMP_NUM_THREADS": "1", **variables}
    done = subprocess.run(command, cwd=SCRIPTS, env=environment, capture_output=True, text=True, timeout=180)
    expect(f"the status of {command}, which said {done.stdout[-500:]} {done.stderr[-1500:]}", done.returncode, status)
    return done


def figures_in(output: str) -> list[dict[str, int]]:
    return [json.loads(line) for line in output.replace("}{", "}\n{").splitlines() if line.startswith("{")]


def capture(trace: Path, command: list[str], status: int = 0, **variables: str) -> Run:
    done = execute([BINARY, "capture", "-o", str(trace), "--", *command], status, **variables)
    return Run(trace, figures_in(done.stdout), done.stderr)


def case(name: str, status: int = 0, label: str = "", **variables: str) -> Run:
    command = ["python3", str(PROGRAMS / "capture_cases.py"), name]
    return capture(WORK / f"{label or name}.arrow", command, status, **variables)


def allocsim(*arguments: object) -> Any:
    return json.loads(execute([BINARY, *map(str, arguments), "--json"]).stdout)


def peaks_of(rows: Any) -> dict[str, int]:
    """Adds up the events themselves, and does not look at the totals that were recorded with them."""

    def peak(column: str, rises: Any, falls: Any) -> int:
        sizes = rows[column].fillna(0).astype("int64")
        return int((sizes * rises - sizes * falls).cumsum().max())

    alloc, free = rows.kind == "alloc", rows.kind == "free"
    asked = rows.kind.isin(["free_requested", "free"])
    first_asked = asked & ~rows.id.where(asked).duplicated()
    grows, shrinks = rows.kind.isin(["segment_alloc", "segment_map"]), rows.kind.isin(["segment_free", "segment_unmap"])
    return {
        "peak_requested_bytes": peak("size", alloc, free),
        "peak_allocated_bytes": peak("block_size", alloc, first_asked),
        "peak_reserved_bytes": peak("size", grows, shrinks),
        "allocations": int(alloc.sum()),
        "ooms": int((rows.kind == "oom").sum()),
    }


def verified(trace: Path) -> int:
    result = allocsim("verify", trace)
    expect("addresses matched", result["matched"], result["allocations"])
    return int(result["matched"])


def exact(run: Run) -> str:
    found = peaks_of(run.rows())
    expect("the trace's figures", found, {key: run.figures[0][key] for key in found})
    expect("NVML has samples", bool((pandas.read_feather(run.trace).kind == "sample").any()), True)
    return f"{found}, {verified(run.trace)} addresses"


def expect_scope(run: Run, text: str) -> None:
    expect(f"a scope with {text!r}", bool(run.rows().scope.astype(str).str.contains(text, regex=False).any()), True)


def workload(name: str, *scopes: str) -> str:
    command = ["python3", name.replace("-", "_") + ".py"]
    run = capture(CORPUS / f"{name}.arrow", command)
    bare = figures_in(execute(command).stdout)[0]
    expect("peak allocated without capture", bare["peak_allocated_bytes"], run.figures[0]["peak_allocated_bytes"])
    for scope in scopes:
        expect_scope(run, scope)
    return exact(run)


def logger(effect: str, moved: str) -> str:
    commands = {variant: ["python3", "logger.py", effect, variant] for variant in ("quiet", "logged")}
    runs = [capture(CORPUS / f"logger-{effect}-{variant}.arrow", command) for variant, command in commands.items()]
    lines = []
    for run, command in zip(runs, commands.values()):
        own, bare = run.figures[0], figures_in(execute(command).stdout)[0]
        if effect == "gc":
            expect("collections differ by at most one", abs(own["collections"] - bare["collections"]) <= 1, True)
        else:
            expect("peak allocated without capture", bare["peak_allocated_bytes"], own["peak_allocated_bytes"])
        lines.append(f"{command[-1]}: {exact(run)}, {own['collections']} collections; without capture {bare}")
    low, high = sorted(run.figures[0][moved] for run in runs)
    expect(f"a gap between {low} and {high}", high > 2 * low, True)
    return "\n     ".join(lines)


def expandable() -> str:
    command = ["python3", "transformer_training.py", "--steps", "6"]
    return exact(capture(WORK / "expandable.arrow", command, PYTORCH_ALLOC_CONF="expandable_segments:True"))


def jax(trace: Path, preallocate: str) -> str:
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": preallocate, "XLA_CLIENT_MEM_FRACTION": "0.05"}
    run = capture(trace, ["python3", "jax_training.py"], 0, **(variables if preallocate == "true" else {}))
    expect("the log stays off stderr", "bfc_allocator" in run.stderr, False)
    replayed = allocsim("replay", trace)
    expect("replayed peaks", {key: replayed[key] for key in run.figures[0]}, run.figures[0])
    return f"{run.figures[0]}, {verified(trace)} addresses"


def cupy() -> str:
    run = capture(CORPUS / "cupy-solver.arrow", ["python3", "cupy_solver.py"])
    found = peaks_of(run.rows())
    expect("peak reserved", found["peak_reserved_bytes"], run.figures[0]["peak_reserved_bytes"])
    return str(found)


def cuda_program() -> str:
    execute(["nvcc", "-g", "-arch=native", "-o", str(WORK / "particles"), "particles.cu"])
    run = capture(CORPUS / "cuda-particles.arrow", [str(WORK / "particles")])
    found = peaks_of(run.rows("driver"))
    expect("calls", {key: found[key] for key in run.figures[0]}, run.figures[0])
    stacks = run.rows("driver")["stack"].astype(str)
    expect("arrays that grow made", int(stacks.str.contains(r"particles.cu\t\d+\tgrow").sum()), 9)
    expect("pinned bytes", peaks_of(run.rows("driver", "host"))["peak_requested_bytes"], 64 << 20)
    return str(found)


def libtorch() -> str:
    torch = Path(execute(["python3", "-c", "import torch; print(torch.__path__[0])"]).stdout.strip())
    program = str(WORK / "fraction")
    libraries = [f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib,--no-as-needed", "-ltorch", "-ltorch_cpu", "-ltorch_cuda"]
    sources = [str(PROGRAMS / "capture_fraction.cc"), f"-I{torch}/include", "-I/usr/local/cuda/include"]
    execute(["g++", "-std=c++17", *sources, *libraries, "-lc10", "-lc10_cuda", "-o", program])
    run = capture(WORK / "libtorch.arrow", [program], 134)
    found, replayed = peaks_of(run.rows()), allocsim("replay", run.trace)
    expect("failures recorded and replayed", (found["ooms"], replayed["ooms"]), (1, 1))
    expect("sizes", set(run.rows().query("kind in ['alloc', 'oom']")["size"]), {100_000_001})
    expect("cause", allocsim("explain", run.trace)["failures"][0]["cause"], "limit")
    return f"{found}, {verified(run.trace)} addresses"


def torchrun() -> str:
    command = ["torchrun", "--nproc-per-node=2", "--master-addr=127.0.0.1", str(PROGRAMS / "capture_cases.py"), "ranks"]
    both = capture(WORK / "ranks.arrow", command, GLOO_SOCKET_IFNAME="lo")
    figures = sorted(both.figures, key=lambda own: own["peak_requested_bytes"])
    expect("traces", sorted(path.name for path in WORK.glob("ranks*")), ["ranks.rank0.arrow", "ranks.rank1.arrow"])
    return "; ".join(exact(Run(WORK / f"ranks.rank{rank}.arrow", [figures[rank]], "")) for rank in (0, 1))


def cut_short(name: str, status: int, reason: str) -> str:
    run = case(name, status)
    expect(f"{reason!r} in {run.stderr}", f"cut short: {reason}" in run.stderr, True)
    return exact(run)


def profilers() -> str:
    run = case("profilers")
    bare = figures_in(execute(["python3", str(PROGRAMS / "capture_cases.py"), "profilers"]).stdout)[0]
    expect("what the profiler and the history saw", run.figures[0], bare)
    expect("they saw something", min(bare["kernels"], bare["profiled_bytes"], bare["history"]) > 0, True)
    return f"{bare}, {verified(run.trace)} addresses"


def graph_trees() -> str:
    run = case("graph_trees", TORCHINDUCTOR_COMPILE_THREADS="1")
    expect(f"a note in {run.stderr}", "restored a pool's checkpoint" in run.stderr, True)
    found = peaks_of(run.rows())
    expect("the trace's figures", found, {key: run.figures[0][key] for key in found})
    return str(found)


def without_compiler() -> str:
    cache = str(WORK / "empty-cache")
    run = case("plain", label="fallback", CXX="no-such-compiler", XDG_CACHE_HOME=cache)
    expect(f"a note in {run.stderr}", "PyTorch's own history" in run.stderr, True)
    found = peaks_of(run.rows())
    for key in ("peak_requested_bytes", "peak_reserved_bytes", "allocations"):
        expect(key, found[key], run.figures[0][key])
    return f"{verified(run.trace)} addresses"


def async_backend() -> str:
    run = case("plain", label="async", PYTORCH_ALLOC_CONF="backend:cudaMallocAsync")
    calls = run.rows("driver")
    found = peaks_of(calls[calls.label.str.endswith("Async")])  # cuBLAS takes memory of its own
    expect("peak", found["peak_requested_bytes"], run.figures[0]["peak_allocated_bytes"])
    return str(found)


def cpu_only() -> str:
    run = case("cpu_only")
    expect("a message and no trace", ("may be on the CPU" in run.stderr, run.trace.exists()), (True, False))
    return ""


partial = functools.partial
CHECKS: dict[str, Callable[[], str]] = {
    "logger-gc": partial(logger, "gc", "peak_allocated_bytes"),
    "logger-sync": partial(logger, "sync", "peak_reserved_bytes"),
    "logger-retain": partial(logger, "retain", "peak_allocated_bytes"),
    "libtorch": libtorch,
    "graph-trees": graph_trees,
    "transformer-training": partial(workload, "transformer-training", "module:h.11\nmodule:mlp", "backward:h.11"),
    "llm-generation": partial(workload, "llm-generation", "module:layers.15\nmodule:self_attn"),
    "cnn-training": partial(workload, "cnn-training", "backward:relu", "range:evaluation\nmodule:ResNet"),
    "side-streams": partial(workload, "side-streams", "range:prefetch"),
    "cuda-graphs": partial(workload, "cuda-graphs"),
    "jax": partial(jax, CORPUS / "jax-training.arrow", "false"),
    "jax-preallocated": partial(jax, WORK / "jax-preallocated.arrow", "true"),
    "cupy": cupy,
    "cuda-program": cuda_program,
    "torchrun": torchrun,
    "expandable": expandable,
    "profilers": profilers,
    "without-compiler": without_compiler,
    "async-backend": async_backend,
    "cpu-only": cpu_only,
    "dataloader": lambda: exact(case("dataloader")),
    "compiled": lambda: exact(case("compiled")),
    "killed": partial(cut_short, "killed", 137, "killed by SIGKILL"),
    "out-of-memory": partial(cut_short, "out_of_memory", 1, "exited with status 1 after OutOfMemoryError"),
}


def passes(name: str) -> bool:
    try:
        print(f"ok   {name}: {CHECKS[name]()}", flush=True)
    except Exception as error:
        print(f"FAIL {name}: {error if isinstance(error, AssertionError) else traceback.format_exc()}", flush=True)
        return False
    return True


def main() -> None:
    CORPUS.mkdir()
    case("plain")  # compiles the hook and the shim once for all
    with ThreadPoolExecutor(8) as pool:  # as many as fit 80 GB
        results = list(pool.map(passes, sys.argv[2:] or CHECKS))
    if "OUT" in os.environ:
        with tarfile.open(Path(os.environ["OUT"], "corpus.tar"), "w") as archive:
            archive.add(CORPUS, "traces")
    print(f"{sum(results)} of {len(results)} checks of capture passed; their traces are in {WORK}")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
