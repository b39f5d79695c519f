"""The cost of being able to raise: kernels with an `assert` that holds, a `return` in its place, or neither.

python benches/raising.py
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from keelback import _native, cuda

TESTS = {"neither": "pass", "return": "if not ({}): return", "assert": "assert {}"}
# Each has the condition to test in braces.
KERNELS = """
def tiny(a, b, c):
    {a[0] >= 0}
    c[cuda.threadIdx.x] = a[0] + b[0]

def saxpy(x, y, out):
    i = cuda.grid(1)
    if i < out.size:
        {x[i] >= 0}
        out[i] = np.float32(2) * x[i] + y[i]

def matmul(a, b, out):
    j, i = cuda.grid(2)
    {a.shape[1] == b.shape[0]}
    total = np.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total

def block_sum(x, y, out):
    tile, t = cuda.shared.array(256, np.float32), cuda.threadIdx.x
    value = x[cuda.grid(1)]
    {value >= 0}
    tile[t], step = value, 128
    while step > 0:
        cuda.syncthreads()
        if t < step:
            tile[t] += tile[t + step]
        step //= 2
    if t == 0:
        out[cuda.blockIdx.x] = tile[0]
"""


def kernels(test: str) -> dict[str, Any]:
    def spell(line: str) -> str:
        indent, brace, condition = line.partition("{")
        return indent + test.format(condition[:-1]) if brace else line

    names: dict[str, Any] = {}
    exec("\n".join(map(spell, KERNELS.splitlines())), {"cuda": cuda, "np": np}, names)
    return {name: cuda.jit(function) for name, function in names.items()}


def launches() -> Iterator[tuple[str, Any, tuple[int, ...], int]]:
    """Each kernel's name, its launch shape, the shape of its arrays, and how many launches to time at once."""
    size, side, count = (1 << 21, 256, 3) if _native.current_device().is_cpu else (1 << 26, 2048, 20)
    yield "tiny", (1, 32), (32,), 2000
    yield "tiny", (1, 32, cuda.stream()), (32,), 2000
    yield "saxpy", (size // 256, 256), (size,), count
    yield "matmul", ((side // 16,) * 2, (16, 16)), (side, side), count
    yield "block_sum", (size // 256, 256), (size,), count


def microseconds(launch: Any, arrays: list[Any], count: int) -> float:
    begin = time.perf_counter()
    for _ in range(count):
        launch(*arrays)
    cuda.synchronize()
    return (time.perf_counter() - begin) / count * 1e6


def main() -> None:
    warnings.simplefilter("ignore")
    forms = [kernels(test) for test in TESTS.values()]
    print(f"{'µs':10}", *(f"{name:>10}" for name in TESTS))
    for name, configuration, shape, count in launches():
        arrays = [cuda.to_device(np.ones(shape, np.float32)) for _ in range(3)]
        rounds = []
        for _ in range(15):
            rounds.append([microseconds(form[name][configuration], arrays, count) for form in forms])
            _native.wait_for_hot_variants()
        print(f"{name:10}", *(f"{min(times):10.2f}" for times in zip(*rounds, strict=True)), flush=True)


if __name__ == "__main__":
    main()
