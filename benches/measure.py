"""One measurement of one package, in a process of its own. compare.py runs this; the last line printed is JSON."""

import importlib
import json
import resource
import runpy
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

KERNELS = Path(__file__).with_name("kernels")
LAUNCHES = 20_000
WARM_UP_S = 0.5
# Rounding alone moves a spike in or out of these counts: NumPy's float32 and float64 differ by 0.6%.
TOLERANCES = {"spike_counts": 1e-2}


def wall_ms(action: Callable[[], object]) -> float:
    begin = time.perf_counter()
    action()
    return (time.perf_counter() - begin) * 1e3


def gpu_ms(cupy: Any, launch: Callable[[], object]) -> float:
    """The median of 7 batches of 10 launches between two events."""

    def batch() -> float:
        begin, end = cupy.cuda.Event(), cupy.cuda.Event()
        launch()  # keeps the queue full, so the first timed launch's host cost is hidden
        begin.record()
        for _ in range(10):
            launch()
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(begin, end)) / 10

    return statistics.median(batch() for _ in range(7))


def cases(cuda: Any, suite: str, rng: Any) -> Iterator[Any]:
    yield from runpy.run_path(str(KERNELS / f"{suite}.py"))["cases"](cuda, rng)


def on_device(cuda: Any, host: tuple[Any, ...]) -> list[Any]:
    return [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in host]


def tiny_kernel(cuda: Any) -> tuple[Any, list[Any]]:
    @cuda.jit
    def tiny(a, b, c):
        c[cuda.threadIdx.x] = a[0] + b[0]

    small = [cuda.to_device(np.ones(32, np.float32)) for _ in range(3)]
    tiny[128, 32](*small)
    cuda.synchronize()
    return tiny, small


def race_one(cuda: Any, cupy: Any, twins: Any, case: Any) -> dict[str, Any]:
    kernel, grid, block, host, output = case
    ours = on_device(cuda, host)
    theirs = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in host]
    flat = tuple(x for a in theirs for x in ([a, *map(np.int32, a.shape)] if isinstance(a, cupy.ndarray) else [a]))
    name = kernel.py_func.__name__
    twin = twins.get_function(name)
    shape = [sizes if isinstance(sizes, tuple) else (sizes,) for sizes in (grid, block)]
    twin(*shape, flat)
    cuda.synchronize()
    first = wall_ms(lambda: (kernel[grid, block](*ours), cuda.synchronize()))
    want, early = theirs[output].get().astype(np.float64), ours[output].copy_to_host()
    right = bool(np.linalg.norm(early - want) < TOLERANCES.get(name, 1e-3) * np.linalg.norm(want))
    soon = gpu_ms(cupy, lambda: kernel[grid, block](*ours))
    # Only a package that recompiles gains by more launches.
    until = time.perf_counter() + WARM_UP_S * all(hasattr(each, "variants") for each in kernel.overloads.values())
    while time.perf_counter() < until:
        kernel[grid, block](*ours)
        cuda.synchronize()
    run = gpu_ms(cupy, lambda: kernel[grid, block](*ours))
    # A hot kernel may have been recompiled, which must not change one bit, but for the order of atomics.
    ours[output].copy_to_device(host[output])
    kernel[grid, block](*ours)
    late, is_unordered = ours[output].copy_to_host(), "atomic" in kernel.py_func.__code__.co_names
    right &= bool(np.array_equal(late, early) or is_unordered and np.allclose(late, early, rtol=1e-9, atol=1e-9))
    variants = [variant for each in kernel.overloads.values() for variant in getattr(each, "variants", ())]
    recompile = sum(variant["compile_seconds"] * 1e3 for variant in variants if variant["hot"])
    twin_run = gpu_ms(cupy, lambda: twin(*shape, flat))
    return {"first": first - soon, "kernel": run, "twin": twin_run, "right": right, "recompile": recompile}


def race(package: str, *suites: str) -> dict[str, Any]:
    import cupy

    cupy.cuda.runtime.free(0)
    begin = time.perf_counter()
    cuda = importlib.import_module(package)
    tiny, (a, b, c) = tiny_kernel(cuda)
    result: dict[str, Any] = {"start": (time.perf_counter() - begin) * 1e3}

    def launches(a: Any, b: Any, c: Any) -> None:
        for _ in range(LAUNCHES):
            tiny[128, 32](a, b, c)
        cuda.synchronize()

    foreign = [cupy.ones(32, np.float32) for _ in range(3)]
    result["launch"] = min(wall_ms(lambda: launches(a, b, c)) for _ in range(3)) * 1e3 / LAUNCHES
    tiny[128, 32](*foreign)
    result["launch_cupy"] = wall_ms(lambda: launches(*foreign)) * 1e3 / LAUNCHES
    for suite in suites:
        twins = cupy.RawModule(code=(KERNELS / f"{suite}.cu").read_text(), options=(f"-I{KERNELS.resolve()}",))
        found = cases(cuda, suite, np.random.default_rng(0))
        result[suite] = {case[0].py_func.__name__: race_one(cuda, cupy, twins, case) for case in found}
    return result


class Shapes:
    """Stands in for a random generator where only the arrays' shapes and types matter."""

    def random(self, shape: Any, dtype: Any) -> Any:
        return np.zeros(shape, dtype)

    def integers(self, low: int, _high: int, shape: Any, dtype: Any = np.int64) -> Any:
        return np.full(shape, low, dtype) if low else np.zeros(shape, dtype)


def first_launches(package: str) -> float:
    """The first launch of each basic kernel, less a later one. Run twice, it shows the disk cache."""
    cuda = importlib.import_module(package)
    tiny_kernel(cuda)

    def overhead(kernel: Any, grid: Any, block: Any, host: Any, _output: int) -> float:
        arguments = on_device(cuda, host)
        cuda.synchronize()
        first, later = (wall_ms(lambda: (kernel[grid, block](*arguments), cuda.synchronize())) for _ in range(2))
        return max(first - later, 0.01)

    return statistics.geometric_mean(overhead(*case) for case in cases(cuda, "basic", Shapes()))


def signature(host: tuple[Any, ...]) -> str:
    types = (f"{a.dtype}[{':, ' * (a.ndim - 1)}::1]" if isinstance(a, np.ndarray) else str(a.dtype) for a in host)
    return f"void({', '.join(types)})"


def compile_ptx(package: str) -> float:
    """Source to PTX for the basic kernels: the best of three rounds on fresh functions, after one to warm up."""
    cuda = importlib.import_module(package)
    if package == "numba.cuda":
        # It asks the GPU what to compile a device function for.
        device = type("Device", (), {"compute_capability": (9, 0)})
        importlib.import_module("numba.cuda.dispatcher").get_current_device = device

    def one(kernel: Any, _grid: Any, _block: Any, host: Any, _output: int) -> float:
        return wall_ms(lambda: cuda.compile_ptx(kernel.py_func, signature(host), cc=(9, 0)))

    rounds = [[one(*case) for case in cases(cuda, "basic", Shapes())] for _ in range(4)]
    return statistics.geometric_mean(map(min, zip(*rounds[1:], strict=True)))


def memory(package: str) -> float:
    """The peak resident size, in MB, of a process that compiles one kernel."""
    cuda = importlib.import_module(package)

    def saxpy(a, x, y):
        i = cuda.grid(1)
        if i < y.size:
            y[i] += a * x[i]

    cuda.compile_ptx(saxpy, "void(float32, float32[::1], float32[::1])", cc=(9, 0))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.row_stack = np.vstack  # numba-cuda 0.30 needs this name, which NumPy 2.5 removed
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
