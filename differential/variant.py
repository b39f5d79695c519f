"""Runs generated kernels in one way, and prints a digest of each one's results: `variant.py NAME SEED...`."""

import hashlib
import math
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from generate import ARRAYS, BLOCK, BLOCKS, PARAMETERS, RESULTS, generate

THREADS = BLOCK * BLOCKS
ON_DEVICE = f"""
@kernel
def launch({PARAMETERS}):
    thread(cuda.grid(1), cuda.local.array(4, np.int32), {PARAMETERS})
"""
IN_TURN = f"""
@kernel
def launch({PARAMETERS}):
    for i in range({THREADS}):
        thread(i, np.zeros(4, np.int32), {PARAMETERS})
"""


def arguments(seed: int) -> list[Any]:
    random = np.random.default_rng(seed)
    arrays = []
    for dtype, shape in ARRAYS.values():
        numbers = random.normal(0, 10.0 ** random.integers(0, 3, shape))
        array = (numbers if "float" in dtype else numbers.astype(np.int64)).astype(dtype)
        arrays.append(np.asfortranarray(array) if random.random() < 0.3 else array)
    results = [np.zeros((THREADS + 1, RESULTS), dtype) for dtype in (np.int64, np.float64)]
    return [*arrays, np.int32(random.integers(-3, 50)), np.float32(random.normal()), *results]


def toolkit(name: str) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
    """`cuda`, and the decorators for device functions and kernels."""
    if name == "numba-cpu":
        import numba

        return None, numba.njit(error_model="numpy"), numba.njit(error_model="numpy")
    if name == "numba-cuda":
        # numba-cuda has no switch for fusing multiplications and additions, and still uses a name that NumPy dropped.
        vars(np).setdefault("row_stack", np.vstack)
        from numba import cuda
        from numba.cuda.cudadrv import nvvm

        compile_ir = nvvm.compile_ir
        nvvm.compile_ir = lambda irs, **options: compile_ir(irs, **options | {"fma": False})
        return cuda, cuda.jit(device=True), lambda function: cuda.jit(function, lto=False)
    from keelback import cuda

    options = {"fma": False, "opt": "unoptimised" not in name}
    # Only a kernel that links something becomes LTO-IR.
    linking = {"lto": True, "link": [cuda.CUSource("")]} if name == "cuda-lto" else {}
    return cuda, cuda.jit(device=True, **options), cuda.jit(**options, **linking)


def digest(seed: int, folder: Path, cuda: Any, device: Callable[..., Any], kernel: Callable[..., Any]) -> str:
    source = generate(seed)
    if cuda is None and "cuda." in source:
        return "skipped"
    # The source frontend reads the file.
    path = folder / f"kernel_{seed}.py"
    path.write_text(source + (ON_DEVICE if cuda else IN_TURN))
    names = {"np": np, "math": math, "cuda": cuda, "device": device, "kernel": kernel, "__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), names)
    given = arguments(seed)
    (names["launch"][BLOCKS, BLOCK] if cuda else names["launch"])(*given)
    ints, floats = given[-2:]
    # Targets differ in which NaN they give.
    return hashlib.sha256(ints.tobytes() + np.where(np.isnan(floats), np.nan, floats).tobytes()).hexdigest()[:16]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tools = toolkit(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        for seed in map(int, sys.argv[2:]):
            try:
                outcome = digest(seed, Path(folder), *tools)
            except Exception as error:
                outcome = f"error: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
            print(seed, outcome, flush=True)
