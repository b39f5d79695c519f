import cmath
import itertools
import math
import operator

import numpy as np
import pytest
from keelback import cuda
from kernels import as_in_python, on_device, values

pytestmark = pytest.mark.usefixtures("target")

LEAST = -(2**63)


def pairs(numbers, dtype):
    return np.array(list(itertools.product(numbers, repeat=2)), dtype)


def test_integer_operators_follow_pythons_signs():
    @as_in_python(pairs([-7, -2, -1, 1, 2, 3, 7, 1000], np.int64), np.zeros((64, 14)))
    def _(operands, out):
        for row, (a, b) in enumerate(operands):
            out[row, :7] = a + b, a - b, a * b, a / b, a // b, a % b, a ** (b % 5)
            out[row, 7:] = a & b, a | b, a ^ b, a << (b & 7), a >> (b & 7), ~a, divmod(a, b)[0] + divmod(a, b)[1]


def test_float_division_follows_python_and_is_exact():
    numbers = [-7.5, -2.0, -0.1, 0.1, 2.0, 7.5, 1e17, 3.0]

    @as_in_python(pairs(numbers, np.float64), np.zeros((64, 4)))
    def _(operands, out):
        for row, (a, b) in enumerate(operands):
            out[row] = a / b, a // b, a % b, math.copysign(1.0, a % b)


def test_operands_widen_before_and_unary_results_after():
    def f(out, i, u, byte):
        out[:] = i + i, i << 8, -u, ~byte, -(i > 0), ~(i > 0), u - np.uint32(2), np.int32(i + i)

    found = values(f, np.int32(2**31 - 1), np.uint32(1), np.uint8(5), count=8, dtype=np.int64)
    assert found == [2**32 - 2, (2**31 - 1) << 8, 2**32 - 1, 250, -1, 0, -1, -2]


def test_what_is_undefined_in_c_has_a_value():
    def f(out, zero, least, wide):
        out[:6] = 5 // zero, 5 % zero, least // (zero - 1), 1 << wide, -8 >> wide, np.uint64(8) >> wide
        out[6:] = 2 ** (zero - 1), (zero - 1) ** (zero - 3), zero ** (zero - 1), 3 ** (41 + zero)

    wrapped = (3**41 + 2**63) % 2**64 - 2**63
    assert values(f, 0, LEAST, 64, count=10, dtype=np.int64) == [0, 0, 0, 0, -1, 0, 0, -1, LEAST, wrapped]


def test_literals_at_the_edges_of_64_bits():
    def f(out, top):
        out[:] = -9223372036854775808, 0xFFFFFFFFFFFFFFFF == top, top > 5, 18446744073709551616 - 18446744073709551615

    assert values(f, np.uint64(2**64 - 1), count=4, dtype=np.int64) == [LEAST, 1, 1, 1]


def test_comparisons_across_types_and_nan():
    def f(out, nan, i, u, single):
        out[:6] = nan == nan, nan != nan, nan < 1, bool(nan), i < u, np.int64(2**53 + 1) == np.uint64(2**53)
        out[6:] = single == 0.1, single < 1, 1 < 2 <= single, (1, 2) < (1, 3), (1, 2) == (1, 2, 3), True > False

    found = values(f, math.nan, np.int32(-1), np.uint32(1), np.float32(0.1), count=12, dtype=np.bool_)
    assert found == [False, True, False, True, True, False, False, True, False, True, False, True]


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_signed_integers_compare_exactly_with_uint64(dtype):
    limits = np.iinfo(dtype)
    signed = [n for n in (limits.min, -1, 0, 1, 2**53, 2**53 + 1, limits.max - 1, limits.max) if n <= limits.max]
    unsigned = [0, 1, 127, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]

    def f(truths, least, greatest, signed, unsigned):
        for row, i in enumerate(signed):
            for column, u in enumerate(unsigned):
                out = truths[row, column]
                out[:6] = i == u, i != u, i < u, i <= u, i > u, i >= u
                out[6:12] = u == i, u != i, u < i, u <= i, u > i, u >= i
                out[12:17] = i in (u, u), u in (i, 5), i in unsigned, u in signed, u in range(i, 2**53 + 1)
                out[17:22] = u == 2**53 + 1, u > -1, u == -1, i < 2**63, (i, 1) < (u, 0)
                out[22:] = np.equal(i, u), np.less(i, u), np.greater_equal(u, i)
                least[row, column], greatest[row, column] = min(i, u), max(u, i)

    shape = len(signed), len(unsigned)
    wanted = np.zeros((*shape, 25), bool), np.zeros(shape, np.int64), np.zeros(shape, np.uint64)
    found = on_device(f, *wanted, np.array(signed, dtype), np.array(unsigned, np.uint64))
    f(*wanted, signed, unsigned)
    for ours, theirs in zip(found, wanted, strict=False):
        np.testing.assert_array_equal(ours, theirs)


def test_stores_convert_silently():
    def f(out, x):
        out[:5] = np.int32(x), np.int32(-x), np.uint8(x + 256), np.int8(np.int64(200)), np.bool_(x - 2.5)
        out[5:] = np.int16(x * 1e9), np.uint32(-x), np.float32(1.0).view(np.int32), np.float16(x)

    assert values(f, 2.75, count=9) == [2, -2, 2, -56, 1, 32767, 0, 0x3F800000, 2.75]


def test_powers():
    @as_in_python(np.array([0.5, -3.0, 7.0, 1.25]), np.array([0, 1, -2, 9]), np.zeros((4, 6)), rtol=1e-14)
    def _(bases, exponents, out):
        for i, (x, n) in enumerate(zip(bases, exponents)):
            out[i] = x**n, x**3, x**-2, abs(x) ** 0.3, 2.0**n, pow(int(n) + 20, 1000003, 1000000000039)


def test_powers_of_whole_numbers_are_exact():
    @as_in_python(np.arange(2.0, 14.0), np.zeros((12, 9, 3), np.int64))
    def _(bases, out):
        for i, n in np.ndindex(out.shape[:2]):
            out[i, n] = math.pow(bases[i], n), bases[i] ** float(n), math.pow(int(bases[i]), n)


def test_builtin_functions():
    @as_in_python(np.array([2.5, 3.5, -2.5, -0.4, 1234.5678]), np.zeros((5, 12)))
    def _(xs, out):
        for i, x in enumerate(xs):
            out[i, :6] = round(x), round(x, 2), round(x, -2), abs(x), int(x), float(int(x))
            out[i, 6:] = min(x, 0, 1), max((x, 1)), sum((x, 1, 2)), round(int(x * 10), -1), min(xs), sum(xs)


def test_min_and_max_of_an_array():
    @as_in_python(np.array([2, -5, 9, 3], np.int16), np.zeros(2))
    def _(a, out):
        out[:] = min(a), max(a)


def test_bits_of_an_integer():
    @as_in_python(np.zeros(5), -37, np.array(3))
    def _(out, n, at):
        out[:3] = n.bit_count(), n.bit_length(), (n - n).bit_length()
        out[at] = 9


def test_min_and_max_ignore_nan():
    def f(out, nan):
        out[:] = min(nan, 1.0), min(1.0, nan), max(nan, 2), np.fmax(nan, 3.0), np.isnan(np.maximum(nan, 3.0))

    assert values(f, math.nan, count=5) == [1, 1, 2, 3, 1]


def test_operator_module():
    @as_in_python(np.zeros(6), 7, 2)
    def _(out, a, b):
        out[:3] = operator.add(a, b), operator.ifloordiv(a, b), operator.not_(a)
        out[3:] = operator.contains((1, 2), b), operator.xor(a, b), operator.getitem((4, 5, 6), b)


@pytest.mark.parametrize("dtype, rtol", [(np.float64, 1e-14), (np.float32, 2e-6)])
def test_math(dtype, rtol):
    @as_in_python(np.array([0.1, 0.45, 0.8], dtype), np.zeros((3, 44)), rtol=rtol)
    def _(xs, out):
        for i, x in enumerate(xs):
            y = x + xs[0] * dtype(20)
            out[i, :7] = (
                math.acos(x),
                math.acosh(y),
                math.asin(x),
                math.asinh(x),
                math.atan(x),
                math.atanh(x),
                math.cos(x),
            )
            out[i, 7:13] = math.cosh(x), math.degrees(x), math.erf(x), math.erfc(x), math.exp(x), math.expm1(x)
            out[i, 13:19] = math.fabs(-x), math.gamma(x), math.lgamma(x), math.log(x), math.log10(x), math.log1p(x)
            out[i, 19:25] = math.log2(x), math.radians(x), math.sin(x), math.sinh(x), math.sqrt(x), math.tan(x)
            out[i, 25:31] = (
                math.tanh(x),
                math.ceil(y),
                math.floor(y),
                math.trunc(-float(y)),
                math.exp2(x),
                math.log(y, 3),
            )
            out[i, 31:35] = math.atan2(x, y), math.copysign(x, -y), math.fmod(y, xs[2]), math.hypot(x, y)
            out[i, 35:39] = math.pow(x, y), math.ldexp(x, i + 3), math.gcd(12, 8 + i), math.isclose(x, xs[1])
            out[i, 39:43] = math.frexp(y) + math.modf(xs[i])
            out[i, 43] = math.isnan(x) + 2 * math.isinf(x) + 4 * math.isfinite(x)


def test_complex_arithmetic():
    numbers = [1 + 2j, -0.5 + 0.25j, 3j, -4 + 0j, 1e200 + 2e200j]

    @as_in_python(pairs(numbers, np.complex128)[:20], np.zeros((20, 10), np.complex128), rtol=1e-13)
    def _(operands, out):
        for row, (a, b) in enumerate(operands):
            out[row, :6] = a + b, a - 2, a * b, a / b, -a.conjugate(), complex(a.imag, abs(b))
            out[row, 6:] = a**3, a**-2, a ** (0.5 + 1j), a == b


EDGES = [0.0, -0.0, 0.3, -1.0, 1.0, 2.5, -40.0, 1e-200, 1e200, -1e308, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize(
    "names", ["sqrt exp log log10", "sinh cosh tanh sin cos tan", "acos acosh asinh asin atanh atan"]
)
def test_cmath_with_branch_cuts_and_infinities(names):
    functions = tuple(getattr(cmath, name) for name in names.split())
    # The sine of a huge angle differs too much between libraries.
    finite = [x for x in EDGES if "acos" in names or not 1e100 < abs(x) < math.inf]
    points = np.array([complex(x, y) for x in finite for y in finite])

    def f(points, out):
        for row, z in enumerate(points):
            column = 0
            for function in cuda.literal_unroll(functions):
                out[row, column] = function(z)
                column += 1

    out = on_device(f, points, np.zeros((points.size, len(functions)), complex))[1]
    for (row, z), (column, function) in itertools.product(enumerate(points), enumerate(functions)):
        try:
            wanted = function(z)
        except (ValueError, OverflowError):
            continue
        found = out[row, column]
        for part, other in ((found.real, wanted.real), (found.imag, wanted.imag)):
            # C leaves the sign of an infinity beside a NaN open.
            part, other = (abs(part), abs(other)) if cmath.isnan(wanted) else (part, other)
            assert part == pytest.approx(other, rel=1e-13, abs=1e-305, nan_ok=True), f"{function.__name__}({z})"


def test_polar_forms():
    @as_in_python(np.array([1 + 2j, -3 + 0.5j], np.complex64), np.zeros((2, 5), np.complex128), rtol=1e-6)
    def _(points, out):
        for i, z in enumerate(points):
            r, phi = cmath.polar(z)
            out[i] = r, phi, cmath.phase(z), cmath.rect(r, phi), cmath.isfinite(z) + cmath.isnan(z)


def test_ufuncs_on_scalars():
    @as_in_python(np.zeros(16), 2.25, np.int32(-7), rtol=1e-14)
    def _(out, x, n):
        out[:8] = np.sqrt(x), np.exp(x), np.abs(n), np.floor(x), np.add(x, n), np.sign(n), np.square(x), np.rint(x)
        out[8:13] = np.clip(n, -2, 2), np.arctan2(x, n), np.logical_xor(x, n), np.fmod(n, 4), np.mod(n, 4)
        out[13:] = np.finfo(np.float32).eps, np.iinfo(np.int16).min, np.finfo(np.float64).max


def test_multiply_and_add_can_be_kept_apart():
    def f(out, x):
        out[0] = x * x - 1.0

    x = 1 + 2.0**-30
    assert values(f, x, count=1, fma=False) == [2.0**-29]


def test_division_by_zero_raises_only_with_debug():
    def f(out, n):
        out[0] = 1 / n

    assert values(f, 0, count=1) == [math.inf]
    with pytest.raises(ZeroDivisionError):
        values(f, 0, count=1, debug=True, opt=False)


def test_times():
    days = np.array(["2024-02-28", "1969-12-31", "NaT"], "M8[D]")
    months = np.array(["2023-03", "1900-03", "2000-01"], "M8[M]")

    @as_in_python(
        days, months, np.array([90, -7, 5], "m8[h]"), np.zeros(3, "M8[h]"), np.zeros((3, 4), "m8[h]"), np.zeros((3, 4))
    )
    def _(days, months, spans, later, gaps, facts):
        for i in range(3):
            later[i] = days[i] + spans[i]
            gaps[i] = days[i] - months[i], spans[i] * 3, -spans[i] / 2, abs(spans[i])
            facts[i] = days[i] > months[i], days[i] != days[i], spans[i] / spans[0], np.isnat(days[i])
