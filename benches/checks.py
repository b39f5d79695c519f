"""Times the example kernels on the CPU with KEELBACK_CHECK=1 and without it, and the checking passes when they are off.

python benches/checks.py

A launch is timed by the processor time of all its threads, and the best of several counts.
"""

import importlib
import os
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

os.environ |= {"KEELBACK_TARGET": "cpu", "KEELBACK_CHECK": "0"}
EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))
KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]
ROUNDS = 5


def launches() -> dict[str, tuple[Any, ...]]:
    """For each example: a grid, a block and the arguments."""
    rng, n = np.random.default_rng(0), 1 << 22

    def floats(*shape: int) -> Any:
        return rng.random(shape, dtype=np.float32) + 1

    rows = n // 16
    sparse = np.arange(0, n + 1, 16, dtype=np.int32), rng.integers(0, rows, n, dtype=np.int32), floats(n)
    return {
        "saxpy": (n // 256, 256, 2.5, floats(n), floats(n), floats(n)),
        "stride_add": (256, 256, floats(n), floats(n), floats(n)),
        "stencil": ((64, 256), (32, 8), floats(2048, 2048), floats(2048, 2048)),
        "transpose": ((64, 64), (32, 8), floats(2048, 2048), floats(2048, 2048)),
        "matmul_naive": ((8, 32), (32, 8), floats(256, 256), floats(256, 256), floats(256, 256)),
        "matmul_tiled": ((8, 8), (32, 32), floats(256, 256), floats(256, 256), floats(256, 256)),
        "block_sum": (256, 256, floats(n), floats(256)),
        "histogram": (256, 256, rng.integers(0, 256, n, dtype=np.uint8), np.zeros(256, np.int32)),
        "black_scholes": (rows // 256, 256, floats(rows), floats(rows), floats(rows), 0.02, 0.3, floats(rows)),
        "nbody": (16, 128, floats(2048, 4), floats(2048, 3)),
        "mandelbrot": ((32, 32), (16, 16), np.zeros((512, 512), np.int32), 100),
        "spmv": (rows // 256, 256, *sparse, floats(rows), floats(rows)),
    }


def best_time(name: str, launch: tuple[Any, ...], checked: bool) -> float:
    from keelback import cuda

    os.environ["KEELBACK_CHECK"] = str(int(checked))
    kernel = getattr(importlib.import_module(name), name)
    kernel.recompile()
    grid, block, *arguments = (cuda.to_device(it) if isinstance(it, np.ndarray) else it for it in launch)
    times = []
    for _ in range(ROUNDS):
        started = time.process_time()
        kernel[grid, block](*arguments)
        times.append(time.process_time() - started)
    return min(times)


def idle_share(name: str) -> float:
    """The part of an ordinary compilation that the two checking passes take."""
    command = [*KEELBACK, "compile", str(EXAMPLES / f"{name}.py"), "--mlir-timing"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    times = {step: float(ms) for ms, step in re.findall(r"([\d.]+) ms +[\d.]+% +(\S+)", report)}
    return (times["check-bounds"] + times["check-threads"]) / times["Total"]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Grid size")
    print(f"{'kernel':14} {'unchecked':>12} {'checked':>12} {'ratio':>6}   idle passes' share of compiling")
    for name, launch in launches().items():
        plain, checked = (best_time(name, launch, checked) * 1e3 for checked in (False, True))
        print(f"{name:14} {plain:9.2f} ms {checked:9.2f} ms {checked / plain:6.1f}   {idle_share(name):.2%}")
