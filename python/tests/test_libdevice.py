"""libdevice, called from kernels, against what each function returned on an H100."""

import csv
import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest
from keelback import cuda

TABLE = Path(__file__).parents[2] / "codegen/tests/codegen/libdevice-h100.tsv.gz"


def recorded():
    """Gives each function's name, its arguments and its results, as columns."""

    def columns(rows, types, bits):
        values = zip(*(row[bits].split() for row in rows), strict=True)
        dtypes = map(np.dtype, rows[0][types].split())
        return [
            np.array([int(it, 16) for it in column], f"u{dtype.itemsize}").view(dtype)
            for dtype, column in zip(dtypes, values, strict=True)
        ]

    with gzip.open(TABLE, "rt") as file:
        for name, group in itertools.groupby(csv.DictReader(file, delimiter="\t"), lambda row: row["function"]):
            rows = list(group)
            yield name, columns(rows, "argument types", "argument bits"), columns(rows, "result types", "result bits")


FUNCTIONS = {name: (arguments, results) for name, arguments, results in recorded()}


def compute(name):
    arguments, expected = FUNCTIONS[name]
    inputs, outputs = [f"a{n}" for n in range(len(arguments))], [f"r{n}" for n in range(len(expected))]
    targets, operands = (", ".join(f"{array}[i]" for array in arrays) for arrays in (outputs, inputs))
    names = {"cuda": cuda}
    statement = f"{targets} = cuda.libdevice.{name}({operands})"
    exec(f"def kernel({', '.join(inputs + outputs)}):\n i = cuda.threadIdx.x\n {statement}", names)
    results = [np.zeros_like(column) for column in expected]
    cuda.jit(names["kernel"])[1, len(results[0])](*arguments, *results)
    return results, expected


def test_the_table_has_every_function():
    assert len(FUNCTIONS) == 317


@pytest.mark.gpu
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_gpu_gives_the_same_bits(name):
    for result, expected in zip(*compute(name), strict=True):
        np.testing.assert_array_equal(result.view(f"u{result.itemsize}"), expected.view(f"u{result.itemsize}"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", FUNCTIONS)
def test_constants_give_the_same_bits(name):
    """LLVM and ptxas work out what they can of a function of constants, such as a hot variant's."""
    arguments, expected = FUNCTIONS[name]
    rows, outputs = range(0, len(expected[0]), 3), [f"r{n}" for n in range(len(expected))]
    names = {"cuda": cuda, "rows": tuple(zip(*arguments, strict=True))}
    calls = [f"{', '.join(f'{it}[{row}]' for it in outputs)} = cuda.libdevice.{name}(*rows[{row}])" for row in rows]
    exec("\n ".join([f"def kernel({', '.join(outputs)}):", *calls]), names)
    results = [np.zeros_like(column) for column in expected]
    cuda.jit(names["kernel"])[1, 1](*results)
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(found[rows], wanted[rows])
        np.testing.assert_array_equal(*(np.signbit(it[rows]) & (it[rows] == 0) for it in (found, wanted)))


@pytest.mark.usefixtures("target")
@pytest.mark.parametrize(
    "name", ["byte_perm", "dadd_ru", "float2half_rn", "float2ll_rn", "fmaf_rd", "frexp", "modff", "mul64hi"]
)
def test_exact_functions_agree_on_every_target(name):
    for result, expected in zip(*compute(name), strict=True):
        np.testing.assert_array_equal(result, expected)
