"""Each intrinsic on each type, for each architecture: ptxas accepts it, or Keelback says why not."""

import importlib.util
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from keelback import cuda, errors
from keelback.cuda import types

INTEGERS = ["int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
REALS = ["int8", "uint16", *INTEGERS, *FLOATS]
ATOMICS = {
    "add sub": INTEGERS + FLOATS,
    "max min nanmax exch": [*INTEGERS, "float32", "float64"],
    "and_ or_ xor": INTEGERS,
    "inc dec": ["uint32", "uint64"],
}
# `X` is an array of each of the types, and `T` is that type.
EVERYWHERE = {
    "X[i] = X[j] * X[k] + min(X[i], abs(X[j])) / max(-X[k], X[j]) + (X[i] < X[k])": REALS,
    "X[i] = float64[j]; X[j] = uint64[i]; X[k] = float16[i]; bfloat16[k] = X[j + 1]; float16[j] = X[j + 2]": REALS,
    "X[i] = math.sqrt(X[j]) + math.tanh(X[k]) + math.floor(X[i]) + cuda.fma(X[i], X[j], X[k])": FLOATS,
    "X[i] = cuda.popc(X[j]) + cuda.clz(X[j]) + cuda.ffs(X[j]) + cuda.brev(X[j])": INTEGERS,
    "X[i] = cuda.shfl_sync(i, X[j], k) + cuda.shfl_up_sync(i, X[j], k) + cuda.shfl_xor_sync(i, X[j], k)": REALS,
    "cuda.stcg(X, i, cuda.ldca(X, j)); cuda.stwt(X, i, cuda.ldlu(X, j)); print(X[k])": REALS,
    "X[i] = cuda.all_sync(i, j) + cuda.ballot_sync(i, j) + cuda.activemask() + cuda.syncthreads_count(j)": ["int32"],
    "if cuda.laneid > X[i]: cuda.syncthreads(); cuda.syncwarp(); cuda.threadfence_system()": ["int32"],
    "X[i] = cuda.fp16.hmax_nan(cuda.fp16.hexp2(X[j]), cuda.fp16.hfma_relu(X[i], X[j], X[k]))": ["float16"],
    "X[i] = cuda.bf16.hmin_nan(cuda.bf16.hrint(X[j]), cuda.bf16.hfma(X[i], X[j], X[k]))": ["bfloat16"],
}
for place in ("X", "cuda.shared.array(8, T)", "cuda.local.array(8, T)"):
    EVERYWHERE[f"X[i] = cuda.atomic.cas({place}, j, X[k], 2)"] = INTEGERS
    for names, dtypes in ATOMICS.items():
        EVERYWHERE |= {f"X[i] = cuda.atomic.{name}({place}, j, X[k])": dtypes for name in names.split()}
NEWER = {
    "float16[i] = cuda.fp16.hfma(float16[i], float16[j], float16[k])": 53,
    "cuda.cg.this_grid().sync()": 60,
    "int32[i] = cuda.match_any_sync(i, int64[j]) + cuda.match_all_sync(i, j)[0]": 70,
    "cuda.nanosleep(i)": 70,
}


def ptx_of(statements, capability):
    names = {"cuda": cuda, "math": math, "types": types}
    exec(f"def kernel({', '.join(REALS)}, i, j, k):\n " + "\n ".join(statements), names)
    signature = (*(getattr(types, name)[::1] for name in REALS), types.int32, types.int32, types.int32)
    return cuda.compile_ptx(names["kernel"], signature, cc=divmod(capability, 10))[0]


def installed_ptxas():
    wheels = importlib.util.find_spec("nvidia")
    found = [
        path for root in getattr(wheels, "submodule_search_locations", []) for path in Path(root).glob("*/bin/ptxas")
    ]
    return found[0] if found else pytest.skip("needs the wheel nvidia-cuda-nvcc-cu12")


# These are the architectures at which LLVM starts to use further instructions, and the newest.
@pytest.mark.parametrize("capability", [50, 53, 60, 70, 80, 90, 100, 121])
def test_ptxas_accepts_every_intrinsic(capability, tmp_path):
    statements = [statement for statement, least in NEWER.items() if capability >= least]
    for statement, dtypes in EVERYWHERE.items():
        statements += [statement.replace("X", dtype).replace("T", f"types.{dtype}") for dtype in dtypes]
    (tmp_path / "kernel.ptx").write_text(ptx_of(statements, capability))
    command = [installed_ptxas(), "-O0", f"-arch=sm_{capability}", "kernel.ptx"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if "not defined for option 'gpu-name'" in result.stderr:
        pytest.skip(f"this ptxas does not know sm_{capability}")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("statement", "least"), NEWER.items())
def test_what_a_gpu_lacks_is_refused_at_its_line(statement, least):
    with pytest.raises(errors.UnsupportedError, match=f":3:.* needs sm_{least} or newer, not sm_52"):
        ptx_of(["int32[0] = 1", statement], 52)


def test_alignment_counts_towards_local_memory():
    with pytest.raises(errors.UnsupportedError, match="local arrays take more than the 512 KiB"):
        ptx_of(["own = cuda.local.array(8, types.int32, alignment=1 << 28)", "own[i] = 1", "int32[0] = own[j]"], 75)


@pytest.mark.parametrize(("capability", "arch", "version"), [(89, 89, 8.0), (107, 103, 8.8), (990, 121, 8.8)])
def test_an_unknown_gpu_gets_the_ptx_of_an_earlier_one(capability, arch, version):
    assert f".version {version}\n.target sm_{arch}\n" in ptx_of(["int32[0] = 1"], capability)


def test_a_ptxas_that_lacks_the_architecture_gives_way(tmp_path):
    (tmp_path / "bin").mkdir()
    refusal = "ptxas fatal : Value 'sm_75' is not defined for option 'gpu-name'"
    (tmp_path / "bin/ptxas").write_text(f'#!/bin/sh\ntouch "$0.ran"; echo "{refusal}" >&2; exit 255\n')
    (tmp_path / "bin/ptxas").chmod(0o755)
    (tmp_path / "kernel.py").write_text("from numba import cuda\n@cuda.jit('void()')\ndef nothing(): pass\n")
    main = "import sys; from keelback._command import main; sys.exit(main())"
    environment = os.environ | {"CUDA_HOME": str(tmp_path), "CUDA_PATH": str(installed_ptxas().parents[1])}
    command = [sys.executable, "-c", main, "compile", "kernel.py", "--emit", "cubin"]
    result = subprocess.run(command, cwd=tmp_path, env=environment | {"KEELBACK_PTXAS": ""}, capture_output=True)
    assert result.stdout.startswith(b"\x7fELF") and (tmp_path / "bin/ptxas.ran").exists(), result.stderr


@pytest.mark.usefixtures("target")
@pytest.mark.filterwarnings("ignore:Grid size")
def test_atomics_work_on_a_local_array():
    @cuda.jit
    def kernel(out, wide):
        counts, most = cuda.local.array(4, np.int32), cuda.local.array(4, np.float64)
        i = out[0]
        counts[i], most[i] = 5, 1.5
        out[0] = cuda.atomic.cas(counts, i, 4, 6)
        out[1] = cuda.atomic.cas(counts, i, 5, 7)
        out[2] = cuda.atomic.add(counts, i, 1)
        out[3] = counts[i]
        wide[0] = cuda.atomic.max(most, i, 2.5)
        wide[1] = most[i]

    out, wide = cuda.to_device(np.ones(4, np.int32)), cuda.device_array(2)
    kernel[1, 1](out, wide)
    assert (out.copy_to_host().tolist(), wide.copy_to_host().tolist()) == ([5, 5, 7, 8], [1.5, 2.5])
