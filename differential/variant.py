"""Runs generated kernels in one way, and prints a digest of each: `variant.py NAME exact|inexact|nests SEED...`."""

import hashlib
import math
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from keelback._native import random_kernel, random_nest

ON_DEVICE = """
@kernel
def launch({names}):
    thread(cuda.grid(1), cuda.local.array(4, np.int32), {names})
"""
IN_TURN = """
@kernel
def launch({names}):
    for i in range({threads}):
        thread(i, np.zeros(4, np.int32), {names})
"""


def argument(random: np.random.Generator, dtype: str, shape: list[int], is_input: bool) -> Any:
    if not is_input:
        return np.zeros(shape, dtype)
    if not shape:
        number = random.normal() if "float" in dtype else random.integers(-3, random.choice([4, 50]))
        return np.dtype(dtype).type(number)
    numbers = random.normal(0, 10.0 ** random.integers(0, 3, shape))
    array = (numbers if "float" in dtype else numbers.astype(np.int64)).astype(dtype)
    return np.asfortranarray(array) if random.random() < 0.3 else array


def least(a: Any, b: Any) -> Any:
    """A GPU's `min`, which ignores a NaN and takes -0 to be less than 0."""
    return a if b != b or a < b or (a == b and math.copysign(1.0, a) < 0) else b


def greatest(a: Any, b: Any) -> Any:
    return a if b != b or a > b or (a == b and math.copysign(1.0, b) < 0) else b


def toolkit(name: str, inexact: bool) -> dict[str, Any]:
    """The names that kernels use. `device`, `called`, which is not inlined, and `kernel` are decorators."""
    extremes = {"least": min, "greatest": max}
    if name == "numba-cpu":
        import numba

        jit = numba.njit(error_model="numpy")
        extremes = {"least": jit(least), "greatest": jit(greatest)}
        return {"cuda": None, "new_array": np.zeros, "device": jit, "called": jit, "kernel": jit, **extremes}
    if name == "numba-cuda":
        # numba-cuda has no switch for fusing multiplications and additions, and still uses a name that NumPy dropped.
        vars(np).setdefault("row_stack", np.vstack)
        from numba import cuda
        from numba.cuda.cudadrv import nvvm

        compile_ir = nvvm.compile_ir
        nvvm.compile_ir = lambda irs, **options: compile_ir(irs, **options | {"fma": False})
        return {"cuda": cuda, "device": cuda.jit(device=True), "kernel": lambda it: cuda.jit(it, lto=False), **extremes}
    from keelback import cuda

    options = {"fma": inexact, "opt": "unoptimised" not in name}
    # Only a kernel that links something becomes LTO-IR.
    linking = {"lto": True, "link": [cuda.CUSource("")]} if name == "cuda-lto" else {}
    return {
        "cuda": cuda,
        "new_array": cuda.local.array,
        "device": cuda.jit(device=True, **options),
        "called": cuda.jit(device=True, inline="never", **options),
        "kernel": cuda.jit(**options, **linking),
        **extremes,
    }


def digest(seed: int, inexact: bool, folder: Path, tools: dict[str, Any]) -> str:
    (source, parameters, blocks, block), cuda = random_kernel(seed, inexact), tools["cuda"]
    if (cuda is None and "cuda." in source) or ("new_array" in source and "new_array" not in tools):
        return "skipped"
    # The source frontend reads the file.
    path = folder / f"kernel_{seed}.py"
    launcher = ON_DEVICE if cuda else IN_TURN
    path.write_text(source + launcher.format(names=", ".join(it[0] for it in parameters), threads=blocks * block))
    names = {"np": np, "math": math, "__name__": path.stem, **tools}
    exec(compile(path.read_text(), path, "exec"), names)
    random = np.random.default_rng(seed)
    given = [argument(random, *it[1:]) for it in parameters]
    (names["launch"][blocks, block] if cuda else names["launch"])(*given)
    ints, floats = given[-2:]
    # Targets differ in which NaN they give.
    return hashlib.sha256(ints.tobytes() + np.where(np.isnan(floats), np.nan, floats).tobytes()).hexdigest()[:16]


def nest_digest(seed: int, folder: Path) -> str:
    """It ends in `*` if a variant was launched on a grid of its own."""
    from keelback import cuda

    source, grid, block, launches = random_nest(seed)
    path, names, digest = folder / f"kernel_{seed}.py", dict[str, Any](), hashlib.sha256()
    path.write_text(source)
    exec(compile(source, path, "exec"), names)
    for buffers, views in launches:
        dtypes = {number: dtype for dtype, number, *_ in views}
        on_device = [cuda.to_device(np.frombuffer(it, dtypes[number]).copy()) for number, it in enumerate(buffers)]
        arrays = [
            cuda.devicearray.DeviceNDArray(
                tuple(shape), tuple(strides), dtype, gpu_data=on_device[number].gpu_data.view(offset)
            )
            for dtype, number, offset, shape, strides in views
        ]
        names["kernel"][tuple(grid), tuple(block)](*arrays)
        for result in (it.copy_to_host() for it in on_device):
            digest.update(np.where(result != result, 99, result).tobytes())
    variants = [variant for code in names["kernel"].overloads.values() for variant in code.variants]
    return digest.hexdigest()[:16] + "*" * any(variant["rearranged"] for variant in variants)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    inexact, is_nest = sys.argv[2] == "inexact", sys.argv[2] == "nests"
    tools = toolkit(sys.argv[1], inexact)
    with tempfile.TemporaryDirectory() as folder:
        for seed in map(int, sys.argv[3:]):
            try:
                outcome = nest_digest(seed, Path(folder)) if is_nest else digest(seed, inexact, Path(folder), tools)
            except Exception as error:
                outcome = f"error: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
            print(seed, outcome, flush=True)
