"""New arrays as values: their lifetimes, their memory, and their errors."""

import os

import numpy as np
import pytest
from keelback import cuda, errors, passes, types
from kernels import as_in_python, device, values
from numpy.linalg import norm
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as same


@pytest.fixture
def heap():
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL has no heap")


@device
def pull(p, q):
    d = q - p
    return d / (norm(d) ** 3 + 1.0), d


def test_returned_held_in_tuples_and_carried():
    @as_in_python(np.zeros((5, 3)), np.random.default_rng(0).normal(size=(5, 3)), rtol=1e-12)
    def _(out, p):
        for i in range(len(p)):
            total, earlier, nearest = np.zeros(3), p[i], p[i] + 100
            for j in range(len(p)):
                force, d = pull(p[i], p[j])
                total, earlier = total + force + earlier / 8, total
                if i != j and d @ d < nearest @ nearest:
                    nearest = d
            out[i] = total + nearest


@pytest.mark.parametrize("options", [{"opt": False}, {"opt": False, "debug": True}, {"fastmath": True}])
def test_options_change_no_value(options):
    def gather(out, p):
        total = np.zeros(3)
        for row in p:
            total = total + pull(p[0], row)[0] * (row - 1).sum()
        out[:] = np.sort(total * 2) + 1

    p, wanted = np.random.default_rng(3).normal(size=(4, 3)), np.zeros(3)
    gather(wanted, p)
    assert_allclose(values(gather, p, count=3, **options), wanted, rtol=1e-9)


@pytest.mark.parametrize("size", [3, 100])
def test_an_expression_is_read_as_it_was(size):
    @device
    def spoil(a):
        a[0] = 50.0
        return 1.0

    @as_in_python(np.arange(6.0 * size).reshape(6, size))
    def _(a):
        a[0] = a[0, ::-1] * 2 + a[0]
        a[1, 1:] += a[1, :-1] * 3
        a[2] = a[2] * 2 + spoil(a[2])
        before = a[3] + 1
        a[3, 0] = -7
        a[3] = before * 2
        a[4] = np.add(a[4] * 2, np.negative(a[4], a[4]))
        a[5] *= a[5, :1] + 1
        a[5].sort()
        a[:3, :3] = (a[:3, :3] * 2).T - a[:3, :3]
        a[3:, :3] += np.outer(a[3, :3], a[3:, 0]).T


def test_stores_through_masks_and_indices():
    @as_in_python(np.arange(-6.0, 6.0).reshape(3, 4), np.array([2, 0, 1]), np.arange(9).reshape(3, 3) % 3)
    def _(a, k, p):
        a[a < 0] *= -2
        a[k, k] = 7
        a[k] = a
        a[k > 0, 1:] += (1, 2, 3)
        a[:, k] = a[0, 1:] * 2 + a[:, :1]
        p[p[0], p[0, ::-1]] = p[1] + 1


@pytest.mark.parametrize("size", [2, 40, 3000])
def test_sizes_known_only_at_run_time(heap, size):
    @cuda.jit
    def rotate(out, size):
        i = cuda.grid(1)
        a, b, c = np.arange(size + i), np.ones(size + i, np.int64), np.zeros(size + i, np.int64)
        for step in range(7):
            a, b, c = b, c, a + 2 * b + step
            cuda.syncthreads()
        cuda.atomic.add(c, 0, 5)
        out[i] = a.sum() + 3 * b.sum() + 5 * c[::2].sum()

    def wanted(size):
        a, b, c = np.arange(size), np.ones(size, np.int64), np.zeros(size, np.int64)
        for step in range(7):
            a, b, c = b, c, a + 2 * b + step
        return a.sum() + 3 * b.sum() + 5 * (c[::2].sum() + 5)

    out = np.zeros(64, np.int64)
    rotate[2, 32](out, size)
    same(out, [wanted(size + i) for i in range(64)])


def test_an_array_may_grow_in_a_loop(heap):
    @as_in_python(np.zeros(2))
    def _(out):
        grown = np.ones(1)
        for step in range(11):
            grown = np.concatenate((grown, grown + step))
        out[0], out[1] = grown.sum(), len(grown)


def test_no_way_out_leaks(heap):
    @cuda.jit(device=True)
    def descend(scratch, depth):
        own = scratch + 1
        if depth == 0:
            raise KeyError("deep")
        if depth < 0:
            return 0.0
        return descend(own, depth - 1) + own[0]

    @cuda.jit
    def leave(out, size, way):
        scratch = np.ones(size)
        if way == 1:
            out[0] = scratch[way]
            return
        if way == 2:
            raise KeyError("early")
        out[0] = descend(scratch, 1) if way == 3 else scratch.sum()

    def resident_bytes():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def leave_each_way():
        for way, wanted in enumerate([1 << 18, 1]):
            out = np.zeros(1)
            leave[1, 1](out, 1 << 18, way)
            assert out[0] == wanted
        for way in (2, 3):
            with pytest.raises(KeyError):
                leave[1, 1](out, 1 << 18, way)

    # On a GPU a leak ends in MemoryError, as each array takes 2 MiB of the heap's 256.
    leave_each_way()
    before = resident_bytes()
    for _ in range(150):
        leave_each_way()
    assert resident_bytes() - before < 100 << 20


@pytest.mark.parametrize("shape", [(1 << 40, 1), (1 << 32, 1 << 32)])
def test_running_out_raises_at_the_line(heap, shape):
    def hoard(out, shape):
        out[0] = np.zeros(shape)[out.size, 0]

    with pytest.raises(MemoryError, match=f":{hoard.__code__.co_firstlineno + 1}: .*KEELBACK_HEAP_SIZE"):
        values(hoard, shape, count=1)


def test_opencl_refuses_what_needs_a_heap():
    if cuda.get_current_device().target != "opencl":
        pytest.skip("needs the opencl target")
    with pytest.raises(errors.NumbaError, match="needs a heap"):
        values(lambda out, n: out.fill(np.ones(n).sum()), 3, count=1)
    with pytest.raises(MemoryError, match="OpenCL has no heap"):
        values(lambda out: out.fill(np.median(out)), count=200)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: np.zeros(3) + np.ones(4), errors.TypingError, "could not be broadcast together: 3 is not 4"),
        (lambda a: np.eye(2) @ np.ones(3), errors.TypingError, "not aligned: 2 is not 3"),
        (lambda a: np.array([[1, 2], [3]]), errors.TypingError, "one shape"),
        (lambda a: a.astype(np.uint8) + 300, errors.TypingError, "300 is out of bounds for uint8"),
        (lambda a: a.sum(axis=len(a)), errors.TypingError, "an axis must be a constant"),
        (lambda a: a + np.ones(4), ValueError, "could not be broadcast"),
        (lambda a: a[1:] @ a, ValueError, "not aligned"),
        (lambda a: np.cross(a, a), ValueError, "three numbers"),
        (lambda a: a[a[1:] > 0], IndexError, "mask does not match"),
        (lambda a: np.ones(min(4, 2 - len(a))), ValueError, "negative dimensions"),
        (lambda a: np.linalg.inv(np.outer(a, a)), np.linalg.LinAlgError, "Singular matrix"),
        (lambda a: np.linalg.det(np.outer(a, a[1:])), np.linalg.LinAlgError, "square"),
    ],
)
def test_errors(function, error, message):
    function = device(function)
    with pytest.raises(error, match=message):
        values(lambda out: out.fill(np.sum(np.asarray(function(out)))), count=5)


def test_an_unset_variable_is_followed_through_a_new_array():
    def leave_unset(out):
        if out[0]:
            x = 1.0
        out[:] = np.array([x, 2.0])

    with pytest.raises(UnboundLocalError):
        values(leave_unset, count=2)


def test_bounds_are_checked():
    with pytest.raises(IndexError, match="out of bounds"):
        values(lambda out: out.fill(np.ones(3)[len(out)]), count=3, boundscheck=True)


def polar(out, matrices):
    i = cuda.grid(1)
    x = np.eye(3) + matrices[i]
    for _ in range(len(matrices)):
        x = (x + np.linalg.inv(x).T) / 2
    out[i] = x @ np.cross(x[0], np.array([0.0, 0.0, 1.0]))


def test_small_arrays_of_known_size_stay_in_registers():
    ptx, _ = cuda.compile_ptx(polar, (types.float64[:, ::1], types.float64[:, :, ::1]))
    assert "malloc" not in ptx
    assert ".local" not in ptx
    matrices, out = np.random.default_rng(2).normal(size=(12, 3, 3)) / 4, np.zeros((12, 3))
    cuda.jit(polar)[1, 12](out, matrices)
    u, _, vt = np.linalg.svd(np.eye(3) + matrices)
    assert_allclose(out, [x @ np.cross(x[0], [0, 0, 1]) for x in u @ vt], atol=1e-12)


def test_a_choice_among_small_arrays_stays_in_registers():
    def climb(out, steps):
        x = np.zeros(3)
        for step in range(steps):
            half = x / 2
            x = half + 1 if step % 3 else half * half
        out[:] = x

    assert ".local" not in cuda.compile_ptx(climb, (types.float64[::1], types.int64))[0]
    as_in_python(np.zeros(3), 6, rtol=1e-14)(climb)


def test_a_loop_that_carries_arrays_is_counted_and_holds_only_numbers():
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL's own compiler unrolls the loops")

    @cuda.jit("void(float64[::1], int64)")
    def iterate(out, steps):
        x, m = np.zeros(2), np.eye(2)
        for step in range(steps):
            x, m = m @ x + step, m @ m.T - np.outer(x, x)
        out[0] = x[0] + m[1, 0]

    text = iterate.inspect_ir("loops", iterate.signatures[0])
    assert (text.count("scf.for"), text.count("scf.while"), text.count("kern.local")) == (1, 0, 0)
    as_in_python(np.zeros(1), 4, rtol=1e-12)(iterate.py_func)


def test_a_pass_can_change_an_expression_before_it_is_fused():
    @passes.function_pass(place="after:infer-types")
    def negate_arrays(function, rewriter, context):
        for table in function.walk("kern.tabulate"):
            for give in table.walk("kern.give"):
                rewriter.set_operand(give, 0, rewriter.before(give).create("arith.negf", *give.operands))

    def kernel(out, a):
        out[:] = a * 2

    assert values(kernel, np.arange(3.0), count=3, passes=[negate_arrays]) == [0, -2, -4]


def test_fused_expressions_need_no_memory_and_remarks_name_the_rest():
    @cuda.jit("void(float64[::1], float64[:, ::1])")
    def spread(out, p):
        i = cuda.grid(1)
        out[i] = norm(p[i] - p[0]) + (p[i] * p[i] + 1).sum() + ((p - 1).T * 2).max() + (p[i] - 1) @ p[0]
        out[i] += np.median(p[i])

    remarks = [remark for remark in spread.remarks() if "heap" in remark]
    assert len(remarks) == 1
    assert f":{spread.py_func.__code__.co_firstlineno + 4}:" in remarks[0]
