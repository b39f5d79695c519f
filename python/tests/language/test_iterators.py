import numpy as np
import pytest
from keelback import cuda
from kernels import as_in_python, device, values

pytestmark = pytest.mark.usefixtures("target")

DIGITS = np.array([3.0, 1, 4, 1.5, 9, 2, 6])


def test_next_takes_items_one_by_one():
    @as_in_python(np.zeros(6), DIGITS)
    def _(out, a):
        items, short = iter(a), iter((5,))
        out[:4] = next(items), next(items), next(short, -1), next(short, -1)
        for position, item in enumerate(items):
            out[4] += position * item + next(items, 100)
        out[5] = next(reversed(range(len(a))))


def test_a_second_loop_goes_on_where_the_first_ended():
    @as_in_python(np.zeros(4), DIGITS)
    def _(out, a):
        pairs = enumerate(zip(a, range(10, 99, 3)))
        for turn in range(len(out)):
            for position, (x, y) in pairs:
                out[turn] += position + x * y
                if x > 3:
                    break


def test_an_iterator_is_shared_with_callees_and_within_zip():
    @device
    def take(items):
        return next(items)

    @as_in_python(np.zeros(4), DIGITS)
    def _(out, a):
        items = iter(a)
        out[0] = take(items) - take(items)
        for x, y in zip(items, items):
            out[1] += x * y
        out[2] = next(items, -1)
        fresh = iter(a[1:]) if a[0] > 0 else iter(a[2:])
        out[3] = next(fresh) + sum(fresh) + sum(fresh)


def test_iterators_unpack_map_and_reduce():
    @as_in_python(np.zeros(4), DIGITS)
    def _(out, a):
        (_, first), (at, second) = enumerate(a[2:4])
        out[:2] = first + at * second, max(zip(a, range(len(a))))[1]
        out[2:] = sum(map(lambda x, y: x * y, a, a[1:])), min(map(abs, (-4, 2, -1)))


def test_ranges_of_different_widths_unify():
    @as_in_python(np.zeros(1), np.int32(4))
    def _(out, n):
        for i in range(n) if n > 2 else range(1, 9):
            out[0] += i


def test_running_out_raises():
    def kernel(out):
        out[0] = next(iter(out[1:]))

    with pytest.raises(StopIteration):
        values(kernel, count=1, debug=True, opt=False)


def test_a_loop_of_its_own_keeps_an_iterator_out_of_memory():
    @cuda.jit("void(float64[:])")
    def kernel(a):
        for turn in range(3):
            for i, x in enumerate(a):
                if x > turn:
                    continue
                a[i] = 0

    assert "kern.local" not in kernel.inspect_ir("typed", kernel.signatures[0])


@pytest.mark.parametrize("flag", [True, False])
def test_iterators_that_meet_at_a_join_keep_their_own_bounds(flag):
    @as_in_python(np.zeros(8), DIGITS, np.int32(7), flag)
    def _(out, a, n, flag):
        counts = iter(range(10)) if flag else iter(range(100, 130, 7))
        out[:2] = next(counts), next(counts)
        pairs = enumerate((1, 2, 3), 5) if flag else enumerate((4, 5, 6))
        out[2:4] = next(pairs)[0], next(pairs)[1]
        narrow = iter(range(n)) if flag else iter(range(3, 9))
        out[4] = next(narrow) + 10 * sum(narrow)
        used = zip(a, range(4))
        out[5] = next(used)[0]
        for x, k in used if flag else zip(a, range(2, 9)):
            out[6] += x * k
        out[7] = next(used, (-1.0, 0))[0]


def test_an_iterator_keeps_its_position_within_other_values():
    @device
    def begun(a):
        items = iter(a)
        next(items)
        return items

    @device
    def twice(function):
        return function() * 10 + function()

    @as_in_python(np.zeros(5), DIGITS)
    def _(out, a):
        nested = ((iter(a), 1), 2)
        out[0] = next(nested[0][0]) * 10 + next(nested[0][0])
        maybe = iter(a) if a[0] > 0 else None
        for _ in range(2):
            for x in maybe:
                out[1] += x
                break
        first, second = begun(a), begun(a)
        out[2] = next(first) + 10 * next(first) + 100 * next(second)
        captured = iter(a)
        out[3] = twice(lambda: next(captured))
        for x, y in zip(*(iter(a),) * 2):
            out[4] += x * y
