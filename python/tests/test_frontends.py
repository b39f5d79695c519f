"""Each function gives the same values in CPython, through the bytecode frontend and through the source frontend."""

import random
import runpy

import numpy as np
import pytest
from keelback import cuda
from keelback.errors import TypingError, UnsupportedError

LIMIT = 3


@pytest.fixture(params=["bytecode", "source"])
def frontend(request, monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", request.param)
    return request.param


def check(*functions):
    """Calls each function with every pair of small integers."""
    pairs = np.array([(a, b) for a in range(-2, 6) for b in range(-2, 6)])
    for function in functions:
        callee = cuda.jit(function, device=True)

        @cuda.jit
        def kernel(pairs, out):
            i = cuda.grid(1)
            out[i] = callee(pairs[i, 0], pairs[i, 1])  # noqa: B023

        out = np.zeros(len(pairs), np.int64)
        kernel[1, len(pairs)](pairs, out)
        assert out.tolist() == [function(a, b) for a, b in pairs.tolist()], function.__name__


def conditions(a, b):
    total = (a and b) + 10 * (a or b or 7) + 100 * (0 < a < b <= 4) + 1000 * (not a)
    if a < b < LIMIT or not (a or b) or (a if b > 2 else b > 1):
        total += 10_000
    elif a in (1, 4) and b not in [0, a] or b in {-1, 5}:
        total -= 5
    return total + (a if a > b else b if b else -1)


def loops(a, b):
    total = 0
    for i in range(a):
        for j in [1, b]:
            if j == i:
                break
            if j < 0:
                continue
            total += j
        else:
            total += 100
        if total > 400:
            return -total
    while a < b and total != 3:
        a += 1
        if a == 4:
            break
    else:
        total += 1000
    while True:
        b -= 2
        if b < 0:
            return total + a + b


def assignments(a, b):
    a, b = b, a + 1
    x = y = a - b
    (p, q), r = (a, b), x
    first, *rest = p, q, r, y
    *_, last = (*rest, a, *(b, 2))[:4]
    [u, v] = [a, -b]
    w: int = +u
    if (z := u * v) > 2:
        w += z
    w <<= 2
    w ^= ~a
    w //= 3
    return first + 3 * rest[0] + 5 * rest[-1] + 7 * last + w + (1 << 70 >> 68) + -7 // 2


def closures(a, b):
    total = 0

    def add(amount: int, times=a, *more, scale=2):
        nonlocal total
        if amount < 0:
            return 0
        total += amount * times * scale + len(more)
        return total

    def adder(by):
        return lambda x: x + by + b

    a += 1
    add(b)
    add(1, 2, 3, 4, scale=b)
    add(*(a, 2), scale=3)
    for i in range(3):
        total += adder(i)(a) + (lambda x, i=i: x * i)(b)
    return total + add(times=1, amount=a)


def matches(a, b):
    match a:
        case 0:
            return 10
        case 1 | 2 if b > 1:
            return 20
        case (3 | -1) as found:
            b += found
        case other if other > b:
            return other
        case _:
            b *= 2
    return b


def optionals(a, b):
    found = None
    if a > b:
        found = a
    if found is None:
        return -1
    return found + (1 if found is not None else 2)


@pytest.mark.parametrize("function", [conditions, loops, assignments, closures, matches, optionals])
def test_the_language(target, frontend, function):
    check(function)


def test_arrays_and_device_functions(target, frontend):
    @cuda.jit(device=True)
    def twice(f, x, *, shift=0):
        return f(f(x)) + shift

    @cuda.jit
    def kernel(m, out):
        k = 1
        m[0, 1:] = 9
        m[1][::2] = m[0, 0], m[0, 1]
        m[k, -1] += 5
        row = m[k]
        row[1:2] = 7
        k = 3
        out[0] = twice(lambda x: x * k, m[0, 0], shift=1)
        out[1], out[2] = row[:2]

    m, out = np.arange(1, 9).reshape(2, 4), np.zeros(3, np.int64)
    kernel[1, 1](m, out)
    assert m.tolist() == [[1, 9, 9, 9], [1, 7, 9, 13]]
    assert out.tolist() == [10, 1, 7]


def random_function(rng, name):
    def expression(depth):
        if depth == 0:
            return rng.choice(["a", "b", "c", "1", "2", "-1"])
        form = rng.choice(
            ["{} + {}", "{} and {}", "{} or {}", "{} if {} else {}", "0 + ({} < {} <= {})", "0 + (not {})", "c := {}"]
        )
        return "(" + form.format(*(expression(rng.randrange(depth)) for _ in range(3))) + ")"

    def suite(depth, in_loop):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["set", "set", "if", "for", "while"] if depth else ["set"])
            if kind == "set":
                lines.append(f"{rng.choice('abc')} = ({expression(2)} + {rng.choice('abc')}) % 7")
                continue
            heading = {
                "if": f"if {expression(3)}:",
                "for": f"for {rng.choice('abc')} in range({expression(1)}):",
                "while": f"while (fuel := fuel - 1) > 0 and {expression(2)}:",
            }
            lines += [heading[kind], *suite(depth - 1, in_loop or kind != "if")]
            if rng.random() < 0.5:
                lines += ["else:", *suite(depth - 1, in_loop)]
        if depth < 3 and rng.random() < 0.3:
            lines.append(rng.choice(["break", "continue"] if in_loop else [f"return {expression(2)}"]))
        return ["    " + line for line in lines]

    return "\n".join([f"def {name}(a, b):", "    c, fuel = 0, 9", *suite(3, False), "    return a + 7 * b + 49 * c\n"])


@pytest.mark.cpu
def test_random_control_flow(frontend, tmp_path):
    rng, names = random.Random(1), [f"f{number}" for number in range(12)]
    path = tmp_path / "generated.py"
    path.write_text("\n".join(random_function(rng, name) for name in names))
    check(*map(runpy.run_path(str(path)).get, names))


@pytest.mark.parametrize("count", [15, 16, 17, 31, 40, 300])
def test_large_calls_and_displays(frontend, tmp_path, count):
    """CPython builds these item by item from some size on."""
    names = [f"p{n}" for n in range(count)]
    values = [f"(a if b > {n % 5} else {n})" if n % 7 == 3 else f"a + {n}" for n in range(count)]
    keywords = [f"{name}={value}" for name, value in zip(names, values, strict=True)]
    weighted = " + ".join(f"{n + 1} * {name}" for n, name in enumerate(names))
    listed = ", ".join
    path = tmp_path / "large.py"
    path.write_text(f"""
def function(a, b):
    def plain({listed(names)}):
        return {weighted}
    def defaults(*, {listed(keywords)}):
        return {weighted}
    {listed(names)} = items = {listed(values)}
    total = plain({listed(reversed(keywords))}) + 3 * plain({listed(values[:2] + keywords[2:])})
    total += 5 * plain({listed(values)}) + 7 * plain(*items[:1], {listed(keywords[1:])}) + 11 * defaults(p1=b)
    return total + (b in [{listed(values)}]) + 2 * (b in {{{listed(values)}}}) + 4 * (b in {{*(1, 2), a}}) + {weighted}
""")
    check(runpy.run_path(str(path))["function"])


def test_a_copied_tail_has_one_type(target, frontend):
    # CPython 3.12 copies the squaring into both arms.
    @cuda.jit(device=True)
    def square(x):
        return (np.float32(0.1) if x > 0 else x) ** 2

    @cuda.jit
    def kernel(a):
        a[0] = square(a[0])

    a = np.ones(1)
    kernel[1, 1](a)
    assert a[0] == float(np.float32(0.1)) ** 2


def test_no_barrier_is_copied(frontend):
    # CPython repeats a loop's test, and copies a short tail into the branches before it.
    @cuda.jit("void(int64[:])")
    def kernel(a):
        while cuda.syncthreads_or(a[0] > 0) and a[1]:
            while cuda.syncthreads_or(a[2] > 0):
                a[0] -= 1
        if a[1]:
            a[2] = 1
        else:
            a[2] = 2
        cuda.syncthreads()

    text = kernel.inspect_ir("py", kernel.signatures[0])
    assert (text.count('"cuda.syncthreads_or"'), text.count('"cuda.syncthreads"')) == (2, 1)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = [[a]]", "lists of lists"),
        ("x = {1: a}", "dicts"),
        ("x = {**a}", "dicts"),
        ("x = {" + ", ".join(f"{n}: a" for n in range(40)) + "}", "dicts"),
        ("x = {" + ", ".join(f"'k{n}': a" for n in range(16)) + "}", "dicts"),
        ("x = {1, 2, 3}", "sets"),
        ("x = {" + "a, " * 40 + "}", "sets"),
        ("x = {i for i in a}", "comprehensions"),
        ("x = {i: i for i in a}", "comprehensions"),
        ("x = sum(i for i in a)", "comprehensions"),
        ("print(f'{a}')", "f-strings"),
        ("del a", "`del`"),
        ("import math", "`import`"),
        ("with a: pass", "`with`"),
        ("try: a[0] = 1\n    except: pass", "`try`"),
        ("class C: pass", "`class`"),
        ("global g; g = 1", "assignment to a global"),
        ("max(**a)", r"`\*\*` arguments"),
        ("a[0] = 1 << 200 or 0x1" + "0" * 40, "more than 64 bits"),
    ],
)
def test_both_refuse_in_the_same_words(frontend, tmp_path, statement, message):
    path = tmp_path / "refused.py"
    path.write_text(f"def kernel(a):\n    a[0] = 0\n    {statement}\n")
    with pytest.raises(UnsupportedError, match=message) as caught:
        cuda.jit("void(int64[:])")(runpy.run_path(str(path))["kernel"])
    assert "refused.py:3:" in str(caught.value)


def test_a_bare_raise_has_no_exception_to_raise_again(frontend):
    @cuda.jit(debug=True, opt=False)
    def kernel(n):
        if n:
            raise

    kernel[1, 1](0)
    with pytest.raises(RuntimeError, match="No active exception"):
        kernel[1, 1](1)


def test_an_undefined_name_is_underlined(frontend):
    with pytest.raises(TypingError, match="name 'absent' is not defined") as caught:

        @cuda.jit("void(int64[:])")
        def kernel(größe):
            größe[0] = absent  # noqa: F821

    lines = str(caught.value).splitlines()
    line = next(number for number, text in enumerate(lines) if "größe[0]" in text)
    assert lines[line + 1].index("^^^^^^") == lines[line].index("absent")
