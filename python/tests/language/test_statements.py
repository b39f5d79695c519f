import enum
from collections import namedtuple

import numpy as np
import pytest
from keelback import cuda
from kernels import as_in_python, device, values

pytestmark = pytest.mark.usefixtures("target")

Point = namedtuple("Point", "x y")
SQUARES = tuple(n * n for n in range(20))


class Colour(enum.Enum):
    RED = 1
    BLUE = 5


class Level(enum.IntEnum):
    LOW = 2
    HIGH = 3


def test_loops_with_break_continue_and_else():
    @as_in_python(np.zeros(12, np.int64))
    def _(out):
        for n in range(len(out)):
            for divisor in range(2, n):
                if n % divisor == 0:
                    break
            else:
                out[n] = -1
                continue
            while (divisor := divisor + 1) < 5:
                if n == 9:
                    break
            else:
                out[n] = 100
            out[n] += divisor


def test_ranges():
    cases = [(0, 5, 1), (5, 0, -2), (3, 3, 1), (-4, 9, 5), (2**63 - 5, 2**63 - 1, 3), (-(2**63) + 4, -(2**63), -3)]

    @as_in_python(np.array(cases), np.zeros((len(cases), 5), np.int64))
    def _(cases, out):
        for row, (start, stop, step) in enumerate(cases):
            numbers = range(start, stop, step)
            for number in numbers:
                out[row, 0] += 1
                out[row, 1] = number
            for number in reversed(numbers):
                out[row, 2] = number
            out[row, 3:] = len(numbers), 1 in numbers


def test_iterators():
    @as_in_python(np.arange(12.0).reshape(3, 4).T, np.zeros(8))
    def _(a, out):
        for row in a:
            for x in row:
                out[0] = out[0] * 2 + x
        for i, x in enumerate(a.flat, 3):
            out[1] += i * x
        for x, y, (i, z) in zip(a[0], a[:, 1], enumerate((1.5, 2.5, 3.5, 4.5))):
            out[2] += x * y + z * i
        for (i, j), x in np.ndenumerate(a):
            out[3] += x * (i - j)
        for x in reversed(a[1]):
            out[4] = out[4] * 3 + x
        for square in SQUARES:
            out[5] += square
        for _nothing in ():
            out[6] = 1
        out[7] = any(a[0][1:]) + 2 * all(a.flat) + 4 * (7.0 in a)


def test_and_or_give_an_operand():
    @as_in_python(np.zeros(5), 0, 2.5)
    def _(out, zero, x):
        out[:] = zero or x, zero and x, x and 7, not x, (3 if zero else x)


def test_match():
    @as_in_python(np.zeros(5, np.int64))
    def _(out):
        for i in range(5):
            match i:
                case 0:
                    out[i] = 10
                case 1 | 3:
                    out[i] = 20
                case _:
                    out[i] = 30


def test_optionals():
    @device
    def first_above(a, limit):
        for i, x in enumerate(a):
            if x > limit:
                return i

    @as_in_python(np.array([1.0, 4.0, 9.0]), np.zeros(6))
    def _(a, out):
        previous = None
        for x in a:
            if previous is not None:
                out[0] += x - previous
            previous = x
        out[1:4] = first_above(a, 2) + 1, first_above(a, 10) is None, first_above(a, 2) == 1
        out[4:] = a[: first_above(a, 10)].size, bool(first_above(a, 0))


def test_tuples():
    @as_in_python(np.zeros(14), 1, np.array([3.0, 4.0]))
    def _(out, i, pair):
        t = (1, 2.5, (3, 4))
        a, b, (c, d) = t
        head, *rest = (5, 6, 7)
        x, y = pair
        p = Point(y=x, x=y)
        out[:7] = a + b + c + d, head, rest[i], t[-1][-i], len(t + t), SQUARES[i - 3], (1, 2, 3, 4)[::-2][i]
        out[7:] = p.x, p[1], 2.5 in t[:2], (0, 5, 5).index(5 * i), (pair, out)[i - 1][1], sum((*p, 1)), len((0,) * 3)


def test_enums():
    @as_in_python(np.zeros(6), Colour.BLUE, Level.LOW, 3)
    def _(out, colour, level, n):
        chosen = Colour.RED if n > 5 else colour
        out[:] = chosen is Colour.BLUE, chosen != colour, chosen.value, level + 1, Level(n) > level, out[Level.LOW]


def test_enums_of_other_values_can_be_compared():
    mode = enum.Enum("Mode", {"WRAP": "wrap", "CLIP": "clip", "CLAMP": "clip"})

    @as_in_python(np.zeros(3), mode.CLIP)
    def _(out, chosen):
        out[:] = chosen is mode.WRAP, chosen == mode.CLAMP, chosen != mode.WRAP


def test_strings():
    @as_in_python(np.zeros(6), 1, np.array(["pear", "fig", ""], "U5"), np.array([b"ab", b"wxyz"], "S4"))
    def _(out, n, words, raw):
        word = "fig" if n else "é"
        out[:] = len("héllo"), word == words[1], words[0] > word, len(words[0]), "ea" in words[0], ord(word[-1])
        words[2] = words[1]
        words[0] = "too long"
        raw[1] = raw[0]


def test_defaults_keywords_and_star_arguments():
    @device
    def blend(a, b=2, *rest, scale=None):
        total = a * b + sum(rest)
        return total if scale is None else total * scale

    @as_in_python(np.zeros(5), (1.5, 4))
    def _(out, pair):
        out[:] = blend(3), blend(b=1, a=4), blend(*pair, 5, 6), blend(1, scale=0.5), blend(*pair)


def test_closures():
    @device
    def twice(function, x):
        return function(function(x))

    @as_in_python(np.zeros(3), 4)
    def _(out, n):
        def shift(x):
            return x + n

        out[0] = shift(1)
        n = 10
        out[1] = shift(1)
        out[2] = twice(lambda x: x * 3, 1.5)


def test_types_choose_branches():
    @device
    def describe(x):
        if isinstance(x, tuple):
            return x[0]
        if isinstance(x, (int, float)):
            return x + 1
        return x[1, 1] if x.ndim == 2 else x[1]

    @as_in_python(np.zeros(4), np.eye(2) * 7)
    def _(out, m):
        out[:] = describe((5, None)), describe(1.5), describe(m), describe(m[1]) + hasattr(m, "shape")


def test_recursion(target):
    if target == "opencl":
        pytest.skip("OpenCL has no recursion")

    @cuda.jit(device=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @cuda.jit(device=True)
    def halve(n):
        return 1 if n == 0 else other(n - 1) / 2

    @cuda.jit(device=True)
    def other(n):
        return halve(n)

    def f(out):
        out[:] = fibonacci(12), halve(3)

    assert values(f, count=2) == [144, 0.125]


def test_a_declared_signature_converts_arguments_and_result():
    @cuda.jit(["int32(int32)", "float32(float32)"], device=True)
    def half(x):
        return x / 2

    def f(out):
        out[:] = half(np.int16(7)), half(np.float32(7))

    assert values(f, count=2) == [3, 3.5]


def test_raise_ends_the_thread_and_is_reported_with_debug():
    @cuda.jit(device=True)
    def check(n):
        if n > 1:
            raise ValueError("too large")

    def f(out, n):
        out[0] = 1
        check(n)
        assert n > 0, "too small"
        out[1] = 2

    assert values(f, 1, count=2) == [1, 2]
    out = np.zeros(2)
    with pytest.raises(ValueError, match="too large"):
        cuda.jit(f)[1, 1](out, 2)
    assert out.tolist() == [1, 0]
    with pytest.raises(AssertionError, match="too small"):
        values(f, 0, count=2, debug=True, opt=False)


def test_print(run_python):
    printed = run_python("""
        import numpy as np
        from keelback import cuda

        @cuda.jit
        def show(x):
            print("100%", -3, np.uint64(2**64 - 1), x, x > 1, cuda.blockDim, None, (1,))
            print(1, 2, sep="-", end="!\\n")

        show[1, 1](np.float32(1.5))
        cuda.synchronize()
    """).stdout
    assert printed == "100% -3 18446744073709551615 1.500000 True (1, 1, 1) None (1,)\n1-2!\n"


def test_values_of_enums_that_are_no_real_numbers():
    planet = enum.Enum("Planet", {"EARTH": (5.97e24, 6371), "MARS": (6.4e23, 3389.5)})
    word, root = enum.Enum("Word", {"ONE": "one", "THREE": "three"}), enum.Enum("Root", {"I": 1j, "J": -2 - 1j})

    @as_in_python(np.zeros(5), planet.MARS, word.THREE)
    def _(out, chosen, said):
        out[:] = *chosen.value, planet.EARTH.value[1], len(said.value), root.J.value.real


def test_string_methods():
    @as_in_python(np.zeros(12), np.array(["banana", "é"]), -3)
    def _(out, words, n):
        word = words[0]
        out[:5] = word.find("an"), word.rfind("an"), word.index("an", n), word.find("a", 2, n), word.find("", 7)
        out[5:9] = word.startswith(("x", "ba")), word.endswith("bananas"), word.isascii(), words[1].isascii()
        out[9:] = "Ab Cd".istitle(), "12".isdigit(), "aB".islower()


def test_isinstance_tells_widths_apart():
    @as_in_python(np.zeros(6), np.float32(1), np.int32(1), np.timedelta64(1, "s"))
    def _(out, x, n, span):
        out[:3] = isinstance(x, float), isinstance(n, int), isinstance(x, np.floating)
        out[3:] = isinstance(b"", bytes), isinstance(b"", str), isinstance(span, np.timedelta64)


def test_the_limits_of_floats():
    @as_in_python(np.zeros(7), np.float32(1))
    def _(out, x):
        limits = np.finfo(x)
        out[:4] = limits.nexp, limits.maxexp, limits.minexp, limits.machep
        out[4:] = limits.negep, limits.precision, limits.resolution
