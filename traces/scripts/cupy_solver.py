"""Jacobi sweeps and a spectrum on grids of several sizes with CuPy, which empties its pool halfway."""

import json

import cupy

pool = cupy.get_default_memory_pool()


def solve(n: int) -> None:
    source = cupy.zeros((n, n), dtype=cupy.float32)
    source[n // 2, n // 2] = 1
    field = cupy.zeros_like(source)
    for _ in range(40):
        neighbours = field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2]
        field[1:-1, 1:-1] = 0.25 * (neighbours + source[1:-1, 1:-1])
    abs(cupy.fft.rfft2(field))


peak = 0
for sizes in ([512, 1500, 3000, 1024, 4096], [2048, 6000, 700]):
    for size in sizes:
        solve(size)
    peak = max(peak, pool.total_bytes())
    pool.free_all_blocks()
print(json.dumps({"peak_reserved_bytes": peak}))
