"""A short run of the random kernels in differential/."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[2] / "differential" / "run.py"


def compare(*variants, count):
    command = [sys.executable, RUN, *variants, "--count", str(count), "--jobs", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split()[0]) > count / 2
    return result.stdout


def test_pipelines_frontends_and_targets_agree(target):
    compare("cpu-unoptimised", target, count=6 if target == "opencl" else 24)


def test_hot_variants_agree_on_inexact_kernels(target):
    if target == "opencl":
        pytest.skip("OpenCL has no variants by default")
    compare(f"{target}-general", f"{target}-hot", "--inexact", count=8)


def test_hot_variants_agree_on_contractions_row_loops_and_atomics(target):
    if target == "opencl":
        pytest.skip("OpenCL has no variants by default")
    printed = compare(f"{target}-general", f"{target}-hot", "--nests", count=24)
    assert int(printed.splitlines()[-1].split()[0]) >= 8, "too few were rearranged"


def test_a_kernel_that_llvm_optimises_into_ill_typed_code():
    compare("cpu-unoptimised", "cpu-hot", "--first", "72186", count=1)


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="Numba is not installed")
def test_numba_agrees():
    compare("numba-cpu", "cpu", count=9)


def test_damaged_kernels_are_refused_or_compile():
    result = subprocess.run(
        [sys.executable, RUN.with_name("mutate.py"), "--count", "150"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
