"""Each `cuda.local.array` is a new array, as `np.zeros` is."""

import numpy as np
import pytest
from keelback import cuda, types
from keelback.errors import TypingError

pytestmark = pytest.mark.usefixtures("target")

THREADS = 4


def carried(new, device):
    def body(out, n):
        state = new(2, np.float64)
        state[0], state[1] = 8, n
        for _ in range(n):
            fresh = new(2, np.float64)
            for j in range(2):
                fresh[j] += 0.5 * state[1 - j] + 1
            state = fresh
        out[0], out[1] = state

    return body


def three_generations(new, device):
    def body(out, n):
        oldest, older = new(1, np.int64), new(1, np.int64)
        older[0] = 1
        for _ in range(n + 4):
            fresh = new(1, np.int64)
            fresh[0] = oldest[0] + older[0]
            oldest, older = older, fresh
        out[0], out[1] = oldest[0], older[0]

    return body


def two_names(new, device):
    def body(out, n):
        best = last = new(2, np.float64)
        for k in range(n + 3):
            fresh = new(2, np.float64)
            last[1] += 1
            fresh[0] = last[0] + best[1] + k
            last = fresh
            if k % 3 == 1:
                best = fresh
        out[0], out[1], out[2] = best[0], best[1], last[0]

    return body


def large(new, device):
    def body(out, n):
        row = new(99, np.int16)
        row[0] = 1
        for _ in range(n + 5):
            below = new(99, np.int16)
            for j in range(99):
                below[j] += row[j] + row[j - 1]
            row = below
        out[:] = row[:4]

    return body


def views_in_a_tuple(new, device):
    def body(out, n):
        pair = out[::-1][:2], out[:2]
        for k in range(n + 1):
            fresh = new((2, 2), np.float64)
            fresh[0, 0], fresh[1, 0] = pair[0][1] + k, pair[1][0] + pair[0][0] + 1
            pair = fresh[::-1, 0], pair[0]
        out[2], out[3] = pair[0][0], pair[1][1]

    return body


def nested_loops(new, device):
    def body(out, n):
        kept = new((2, 1), np.complex64)
        for i in range(n + 1):
            inner = new((2, 1), np.complex64)
            inner[1, 0] = 1j + i
            for j in range(3):
                fresh = new((2, 1), np.complex64)
                fresh[1, 0] = inner[1, 0] + kept[1, 0] + j
                inner = fresh
            kept = inner
        out[0], out[1] = kept[1, 0].real, kept[1, 0].imag

    return body


def none_at_first(new, device):
    def body(out, n):
        last = None
        for k in range(n + 1):
            fresh = new(1, np.float32)
            fresh[0] = k + 1
            if last is not None:
                out[0] += last[0] * fresh[0]
            last = fresh

    return body


def returned(new, device):
    @device
    def point(x, y):
        made = new(2, np.float64)
        made[0], made[1] = x, y
        return made

    @device
    def turned(p):
        return point(p[1] + 1, -p[0]), p[1:]

    @device
    def lesser(p, q):
        return p if p[0] < q[0] else q

    def body(out, n):
        p, best = point(1, n), point(9, 9)
        for _ in range(n + 2):
            p, tail = turned(p)
            best = lesser(p, best)
            out[0] += tail[0] * p[1]
        out[1], out[2], out[3] = best[0], best[1], p[0]

    return body


def yielded(new, device):
    @device
    def rows(n):
        for k in range(n + 2):
            row = new(2, np.int64)
            row[k % 2] = k + 1
            yield row

    def body(out, n):
        last = new(2, np.int64)
        for row in rows(n):
            out[0] += row[0] * last[1] + row[1] * last[0]
            last = row

    return body


def iterated(new, device):
    def body(out, n):
        items = iter(new(3, np.float64))
        for k in range(n + 1):
            fresh = new(3, np.float64)
            fresh[:] = k, k + 1, k + 2
            following = iter(fresh)
            out[0] += next(following) + 10 * next(items) + 100 * next(items)
            items = following

    return body


@pytest.mark.parametrize(
    "program",
    [
        carried,
        three_generations,
        two_names,
        large,
        views_in_a_tuple,
        nested_loops,
        none_at_first,
        returned,
        yielded,
        iterated,
    ],
)
@pytest.mark.parametrize("way", ["default", "hot", "unoptimised", "calls"])
def test_an_array_that_outlives_its_turn_or_call_keeps_its_values(program, way, monkeypatch):
    if way == "hot":
        monkeypatch.setenv("KEELBACK_SPECIALIZE", "hot")
    options = {"opt": way != "unoptimised"}
    device = cuda.jit(device=True, **options, **({"inline": "never"} if way == "calls" else {}))
    body = device(program(cuda.local.array, device))

    @cuda.jit(**options)
    def kernel(out, n):
        body(out[cuda.grid(1)], n)
        body(out[cuda.grid(1) + THREADS], cuda.grid(1))

    found, expected = np.zeros((2, 2 * THREADS, 4))
    kernel[1, THREADS](found, 3)
    for row, n in zip(expected, [3] * THREADS + list(range(THREADS)), strict=True):
        program(np.zeros, lambda function: function)(row, n)
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("size", [2, 50])
def test_each_thread_carries_its_own_across_barriers(size):
    @cuda.jit
    def kernel(out, n):
        last = cuda.local.array(size, np.int64)
        last[1] = cuda.threadIdx.x
        for _ in range(n):
            fresh = cuda.local.array(size, np.int64)
            cuda.syncthreads()
            fresh[1] = 2 * last[1] + 1
            last = fresh
        out[cuda.threadIdx.x] = last[1]

    out = np.zeros(40, np.int64)
    kernel[1, 40](out, 3)
    assert out.tolist() == [8 * thread + 7 for thread in range(40)]


def test_a_function_with_a_signature_may_return_one():
    @cuda.jit("float64[::1](float64)", device=True)
    def filled(x):
        made = cuda.local.array(2, np.float64)
        made[:] = x
        return made

    @cuda.jit
    def kernel(out):
        first, second = filled(1.0), filled(2.0)
        out[0] = first[0] * 10 + second[1]

    out = np.zeros(1)
    kernel[1, 1](out)
    assert out[0] == 12
    with pytest.raises(TypingError, match="compiled by itself cannot return a local array"):
        cuda.compile_ptx(filled.py_func, (types.float64,), device=True)


def test_a_recursive_function_may_not_return_one():
    @cuda.jit(device=True)
    def count(n):
        made = cuda.local.array(1, np.int64)
        if n > 0:
            made[0] = count(n - 1)[0] + 1
        return made

    @cuda.jit
    def kernel(out):
        out[0] = count(out[0])[0]

    with pytest.raises(TypingError, match=r"(?s)recursive function cannot return a local array.*return made"):
        kernel[1, 1](np.ones(1, np.int64))
