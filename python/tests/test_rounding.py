"""A float has one value, whichever ops use it and whichever variant computes it."""

import itertools
import math
import re

import numpy as np
import pytest
from keelback import cuda, types

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")]


def in_each_variant(function, out, *arguments, monkeypatch):
    """What the general code writes to `out`, once the hot variant has written the same bits."""
    results = []
    for mode in ("0", "hot"):
        monkeypatch.setenv("KEELBACK_SPECIALIZE", mode)
        results.append(out.copy())
        cuda.jit(function)[1, len(out)](results[-1], *arguments)
    general, hot = (np.where(np.isnan(it), np.nan, it).view(f"u{it.itemsize}") for it in results)
    np.testing.assert_array_equal(hot, general)
    return results[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_product_that_was_compared_is_subtracted_as_it_was_compared(dtype, monkeypatch):
    def roots(out, x, y, z):
        i, one = cuda.grid(1), x.dtype.type(1)
        v = x[i] * y[i]
        if v >= one:
            out[i, 0] = math.sqrt(v - one)
        if x[i] * z[i] >= one:
            out[i, 1] = math.sqrt(x[i] * z[i] - one)

    x = np.linspace(1, 9, 256, dtype=dtype)
    assert not in_each_variant(roots, np.zeros((256, 2), dtype), x, 1 / x, 1 / x, monkeypatch=monkeypatch).any()


def test_a_product_of_constants_is_fused_as_any_other(monkeypatch):
    def residue(out, x, n):
        out[cuda.grid(1)] = n * 0.1 - x[cuda.grid(1)]

    assert in_each_variant(residue, np.zeros(8), np.ones(8), 10, monkeypatch=monkeypatch).tolist() == [2.0**-54] * 8


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_minus_zero_is_the_lesser_zero(dtype, monkeypatch):
    def extremes(out, x, n):
        i = cuda.grid(1)
        a, b = x[i], x.dtype.type(n)
        out[i] = min(a, b), min(b, a), min(a, -b), max(a, b), max(a, -b), max(-b, a), min(b, -b), max(-b, b)

    x = np.array([0.0, -0.0, np.nan] * 6, dtype)
    signs = np.signbit(in_each_variant(extremes, np.ones((18, 8), dtype), x, 0, monkeypatch=monkeypatch))
    assert signs.tolist() == [[0, 0, 1, 0, 0, 0, 1, 0], [1, 1, 1, 0, 1, 1, 1, 0], [0, 0, 1, 0, 1, 1, 1, 0]] * 6


UNARY = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1"
UNARY += " gamma lgamma log log10 log1p log2 sin sinh tan tanh"
FORMULAS = [f"math.{name}({argument})" for name, argument in itertools.product(UNARY.split(), ["m", "m / t(16)"])]
FORMULAS += ["m ** v", "v ** m", "math.atan2(v, m)", "math.atan2(m, t(7))", "math.hypot(m, t(2))", "v / m", "v % m"]
FORMULAS += ["cuda.libdevice.rsqrtf(m)", "cuda.libdevice.rsqrt(m)", "cuda.libdevice.fast_sinf(m)"]


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 3), (np.float32, 10), (np.float64, 3), (np.float64, 10)])
def test_functions_give_the_same_bits_for_a_constant(dtype, n, monkeypatch):
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL's compiler may fold functions within their error bounds, and has no variants by default")
    lines = ["i, t = cuda.grid(1), x.dtype.type", "v, m = x[i], t(n)"]
    lines += [f"out[i, {column}] = {formula}" for column, formula in enumerate(FORMULAS)]
    names = {"cuda": cuda, "math": math}
    exec("\n ".join(["def functions(out, x, n):", *lines]), names)
    out, x = np.zeros((32, len(FORMULAS)), dtype), np.linspace(0.1, 9, 32, dtype=dtype)
    found = in_each_variant(names["functions"], out, x, n, monkeypatch=monkeypatch)
    np.testing.assert_allclose(found[:, FORMULAS.index("math.exp(m)")], math.exp(n), rtol=1e-6)


def test_only_constants_are_hidden_from_ptxas():
    def ptx(function):
        return cuda.compile_ptx(function, (types.float32,), device=True)[0]

    assert "keelback_zero" in ptx(lambda x: x + math.exp(np.float32(3)))
    assert "keelback_zero" not in ptx(lambda x: math.exp(x))


def test_ptxas_is_left_no_product_of_a_function_to_fuse():
    ptx, _ = cuda.compile_ptx(lambda x: math.erfc(math.exp(x)), (types.float64,), device=True)
    assert "mul.rn.f64" in ptx
    assert not re.findall(r"(?:mul|add|sub)\.f64", ptx)


def halves(a, out):
    out[0], out[1], out[2], out[3] = a[0] + a[1], a[2] * a[2], cuda.fp16.hfma(a[2], a[2], a[1] - a[1]), a[0] > a[1]
    out[4], out[5] = max(-a[0], -a[1]), types.bfloat16(a[0]) < types.bfloat16(a[2])


def test_fastmath_keeps_the_subnormals_of_float16():
    a, out = np.array([5e-5, 4e-5, 5e-3], np.float16), np.zeros(6, np.float16)
    cuda.jit(halves, fastmath=True)[1, 1](a, out)
    assert out.tolist() == [a[0] + a[1], a[2] * a[2], a[2] * a[2], 1, -a[1], 1]


@pytest.mark.parametrize("cc", [(7, 5), (8, 0), (9, 0)])
def test_fastmath_flushes_no_16_bit_float_in_ptx(cc):
    ptx, _ = cuda.compile_ptx(halves, (types.float16[::1],) * 2, fastmath=True, cc=cc)
    assert "add.rn.f16" in ptx
    assert not re.findall(r"\.ftz\S*f16", ptx)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_beyond_an_integers_range_converts_as_a_variable_does(dtype, monkeypatch):
    def convert(out, x, n):
        zero, one = x.dtype.type(n), x.dtype.type(n + 1)
        for row, v in enumerate((zero / zero, one / zero, -one / zero, -one)):
            out[0, row] = np.int16(v), np.int32(v), np.uint32(v), np.int64(v), np.uint64(v)

    found = in_each_variant(convert, np.zeros((1, 4, 5)), np.zeros(1, dtype), 0, monkeypatch=monkeypatch)
    assert found[0, 3].tolist() == [-1, -1, 0, -1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_min_and_max_skip_a_nan_beside_a_converted_integer(dtype):
    @cuda.jit
    def kernel(x, n, out):
        out[0], out[1] = min(dtype(n), x[0]), max(dtype(n), x[0])

    out = cuda.to_device(np.zeros(2, dtype))
    kernel[1, 1](cuda.to_device(np.array([np.nan], dtype)), 3, out)
    assert list(out.copy_to_host()) == [3, 3]
