"""Lists and list comprehensions do what they do in Python, through both frontends."""

from collections import namedtuple

import numpy as np
import pytest
from keelback import cuda, errors, types
from kernels import as_in_python, device, values

SHADOWED = 100
Visit = namedtuple("Visit", "node cost")


@pytest.fixture(autouse=True, params=["bytecode", "source"])
def frontend(request, monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", request.param)


@device
def digest(items):
    total = len(items)
    for item in items:
        total = total * 3 + item
    return total


def test_append_pop_and_indexing():
    @as_in_python(np.zeros(8), 6)
    def _(out, n):
        items = []
        out[0] = not items
        for k in range(n):
            items.append(k * k)
        items[1] += 10
        items[-1] = 7
        out[1], out[2], out[3] = items.pop(), items.pop(0), items.pop(-2)
        first, *_ = items[0], items[-1]
        a, b, c = items
        out[4], out[5], out[6], out[7] = digest(items), first + a * b - c, 16 in items, sum(items) + max(items)


def test_methods_and_operators():
    @as_in_python(np.zeros(14), np.array([5, 3, 8, 3]))
    def _(out, a):
        items = list(a)
        items.insert(1, 9)
        items.insert(-100, 4)
        items.extend((1, 2))
        items.remove(3)
        out[0], out[1], out[2] = digest(items), items.index(8), items.count(3)
        out[3], out[4] = digest(sorted(items)), digest(sorted(a, reverse=True))
        out[5], out[6] = digest(items[1:-1:2] + [7] + items[::-3]), digest(2 * [0, 1] * len(a))
        copy = items.copy()
        items.reverse()
        items += items
        copy *= 2
        out[7], out[8] = digest(items), digest(copy)
        out[9] = (copy == copy[:]) + 2 * (copy < items) + 4 * (copy != []) + 8 * (copy is items)
        out[10] = digest(list(reversed(copy))) + digest(list(range(2, 9, 3)))
        items.sort()
        out[11] = digest(items)
        items.clear()
        out[12], out[13] = len(items), isinstance(items, list)


def test_a_list_is_shared_by_its_names():
    @device
    def push(stack, item):
        stack.append(item)
        return stack

    @device
    def squares(n):
        return [k * k for k in range(n)]

    @as_in_python(np.zeros(6), 3)
    def _(out, n):
        a = b = []
        pair = (a, squares(n))
        push(b, 1).append(2)
        pair[0].append(3)
        chosen = a if n > 2 else pair[1]
        chosen.append(4)
        out[0], out[1], out[2] = digest(a), digest(pair[1]), chosen is b
        older, newer = [1], [2]
        for step in range(5):
            older, newer = newer, [*(step, 1)] + older
        out[3], out[4], out[5] = digest(older), digest(newer), digest(squares(n + 1))


def test_the_item_type_is_that_of_all_that_is_put_in():
    @device
    def halve(items):
        items.append(items[-1] / 2)

    @as_in_python(np.zeros(5), 3)
    def _(out, n):
        grown, stored, passed, positions = [1], [0] * n, [3], [0] * n
        grown.append(0.5)
        stored[1] = 0.25
        halve(passed)
        joined = [1, 2] if n > 2 else [0.5]
        joined.append(0.125)
        out[positions[0]], out[1], out[2], out[3], out[4] = sum(grown), sum(stored), sum(passed), sum(joined), n

    def narrow(x):
        items = []
        items.append(x)
        return items[0]

    assert cuda.compile_ptx(narrow, (types.float32,), device=True)[1] == types.float32


def test_tuples_as_items_and_a_loop_that_sees_its_list_grow():
    @as_in_python(np.zeros(4), np.array([[1, 2], [3, 4], [5, -1], [-1, -1], [-1, -1], [-1, -1]]))
    def _(out, children):
        queue = [Visit(0, 0.5)]
        for node, cost in queue:
            for child in children[node]:
                if child >= 0:
                    queue.append(Visit(child, cost * 2))
        stack, order = [(True, np.int8(0), 1j)], []
        while stack:
            is_left, node, turn = stack.pop()
            order.append(int(node) + is_left + int(turn.real))
            for side in range(2):
                if children[node, side] >= 0:
                    stack.append((side == 0, np.int8(children[node, side]), turn * 1j))
        out[0], out[1], out[2] = queue[-1].cost, digest([visit.node for visit in queue]), digest(order)
        out[3] = sorted([(-cost, node) for node, cost in queue])[1][1]


def test_comprehensions():
    scale = 3

    @as_in_python(np.zeros(9), np.arange(6.0).reshape(2, 3))
    def _(out, m):
        x = 0.5
        out[0] = digest([x * scale for x in range(5) if x != 2 if x or scale]) + x
        out[1] = digest([i * x for i, row in enumerate(m) for x in row if x > i])
        out[2] = digest([SHADOWED for SHADOWED in (1, 2)]) + SHADOWED  # noqa: C416
        out[3] = digest([scale for scale in range(scale)]) + scale  # noqa: C416
        out[4] = digest([sum([a * b for a, b in zip(row, m[0])]) for row in m])  # noqa: B905
        out[5] = digest([last := (k if k % 2 else -k) for k in [3, 4]]) + last
        out[6] = digest([(lambda: k + x)() for k in range(3)])  # noqa: B023
        x = [x + 1 for x in range(2)]
        out[7], out[8] = digest(x), len([k for k in range(0) if k])


def test_a_list_that_may_be_none():
    @device
    def below(n):
        return None if n < 0 else list(range(n))

    @as_in_python(np.zeros(4))
    def _(out):
        for n in range(-1, 3):
            found = below(n)
            out[n] = found.pop() + 1 if found else -1 if found is None else -2


def test_lists_as_arrays():
    @as_in_python(np.zeros((6, 3)), np.array([4.0, 5.0, 7.0]))
    def _(out, a):
        items = [k + 1.0 for k in range(3)]
        kept = np.asarray(items)
        out[0], out[1] = items, a * items + np.array([a[k] for k in (2, 0, 1)])
        items[0] = 9
        out[2], out[3] = kept, a[[2, 2, 0]] + np.dot(items, a)
        out[4] = np.array([(x, x * x, 1.0) for x in a]).sum(axis=0)
        out[5, [0, 2]] = np.concatenate((items, a))[2:4]


@pytest.mark.parametrize("options", [{}, {"opt": False, "debug": True}])
def test_a_list_may_outgrow_local_memory(options):
    def primes(out, limit):
        found = []
        for n in range(2, limit):
            if all([n % p for p in found[:12] if p * p <= n]):
                found.append(n)
        out[0], out[1] = len(found), sum(found)

    if cuda.get_current_device().target == "opencl":
        with pytest.raises(MemoryError, match="OpenCL has no heap"):
            values(primes, 1000, count=2, **options)
    else:
        assert values(primes, 1000, count=2, **options) == [168, 76127]


def test_a_bounded_list_needs_no_heap():
    def nearest(out, a):
        close = []
        for k in range(min(len(a), 200)):
            if a[k] < 5:
                close.append(k)
        out[0] = np.array([close[k] for k in range(len(close))]).sum() + sum([0.5] * 4)

    assert "malloc" not in cuda.compile_ptx(nearest, (types.float64[::1], types.float64[::1]))[0]
    as_in_python(np.zeros(1), np.arange(300.0) % 6)(nearest)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda n: [1, 2][n], IndexError, "list index out of range"),
        (lambda n: [1][n:].pop(), IndexError, "pop from empty list"),
        (lambda n: [1].pop(n), IndexError, "pop index out of range"),
        (lambda n: [1].index(n), ValueError, "not in the list"),
        (lambda n: [][n], errors.TypingError, "nothing is put in this list"),
        (lambda n: len([n, (n, n)]), errors.TypingError, "cannot hold both"),
        (lambda n: len([np.ones(2) for _ in range(n)]), errors.TypingError, "a list cannot hold"),
        (lambda n: len([[1], [n]]), errors.UnsupportedError, "lists of lists"),
        (lambda n: len({1, n}), errors.UnsupportedError, "sets"),
        (lambda n: len({k for k in range(n)}), errors.UnsupportedError, "comprehensions of sets"),  # noqa: C416
        (lambda n: sum(k for k in range(n)), errors.UnsupportedError, "generator expressions"),
    ],
)
def test_errors(function, error, message):
    function = device(function)
    with pytest.raises(error, match=message):
        values(lambda out, n: out.fill(function(n)), 2, count=1)
