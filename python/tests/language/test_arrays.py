import itertools

import numpy as np
import pytest
from keelback import cuda
from kernels import as_in_python, device, on_device, values

pytestmark = pytest.mark.usefixtures("target")

CUBE = np.arange(60.0).reshape(3, 4, 5)
TABLE = np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3))
TILE = 3
PARTICLE = [("tag", "i1"), ("mass", "f8"), ("at", "f4", (2, 3)), ("inner", [("flag", "?"), ("z", "c8")])]


@device
def digest(view):
    """A number that depends on the shape, and on each element and its place."""
    total = 0.0
    for extent in view.shape:
        total = total * 7 + extent
    for place, x in enumerate(view.flat):
        total += (place + 1) * x * 1000
    return total


@pytest.mark.parametrize("order", "CF")
def test_views(order):
    @as_in_python(np.array(CUBE, order=order), np.zeros(14), -1)
    def _(a, out, i):
        out[:5] = a[i, -2, 3], a[1][i][i], digest(a[i]), digest(a[..., i]), digest(a[1:, ::-2, None])
        out[5:9] = digest(a[:, :, 1:3]), digest(a[0, 1:]), digest(a.T), digest(a.transpose(1, 0, 2)[2:])
        out[9:] = a.flat[17], a.size + a.nbytes + a.itemsize, a.strides[1], len(a), a[0, 0, 0, ...].ndim


def test_slices_are_clamped():
    bounds = [-9, -5, -1, 0, 2, 5, 9]
    cases = np.array(list(itertools.product(bounds, bounds, [-3, -1, 1, 2])))

    @as_in_python(np.arange(1.0, 6.0), cases, np.zeros((len(cases), 4)))
    def _(a, cases, out):
        for row, (start, stop, step) in enumerate(cases):
            out[row] = digest(a[start:stop:step]), digest(a[start::step]), digest(a[:stop:step]), digest(a[start:stop])


def test_a_reshape_that_needs_a_copy_is_always_reported():
    @cuda.jit
    def kernel(out, table):
        out[0] = table.T.ravel()[1]

    out = np.zeros(1)
    kernel[1, 1](out, CUBE[0, :1])
    assert out[0] == 1
    with pytest.raises(NotImplementedError, match="would need a copy"):
        kernel[1, 1](out, CUBE[0])


def test_reshape_and_view():
    @as_in_python(CUBE, np.array([1 + 2j, 3 - 4j], np.complex64), np.zeros(8))
    def _(a, z, out):
        out[:4] = (
            digest(a.reshape(6, -1)[4]),
            digest(a[1].ravel()[::3]),
            a.reshape((2, 30))[1, 0],
            a.view(np.int32)[0, 0, 3],
        )
        out[4:] = digest(z.imag), z.view(np.float32)[2], a.flags.c_contiguous, a[:, 1].flags.c_contiguous
        z.real[1] = a.dtype.type(7)


def test_stores_to_slices():
    @as_in_python(np.zeros((6, 3), np.int32), np.array([1.5, 2.5, 3.5]))
    def _(m, row):
        m[0] = 7
        m[1, :] = (1, 2.5, True)
        m[2:4] = row
        m[4:, 1:] = (8, 9)
        m[4:, 0].fill(-1)
        m[3] *= 2
        m[0] += m[1]


def test_overlapping_stores_read_the_old_values():
    @as_in_python(np.tile(np.arange(9.0), (7, 1)), np.arange(9).reshape(3, 3), np.arange(12).reshape(3, 4))
    def _(m, square, wide):
        m[0, 1:] = m[0, :-1]
        m[1, :-2] = m[1, 2:]
        m[2] = m[2, ::-1]
        m[3:5, 2:7] = m[3:5, ::2]
        m[3:5, ::2] = m[3:5, 2:7]
        m[5, 1:] += m[5, :-1]
        m[6, 1::2] = m[6, :-1:2]
        square[:] = square.T
        wide[1:, 1:] = wide[:-1, :-1]


def test_a_large_overlapping_store_ends_soon():
    """In quadratic time this would take hours."""

    @as_in_python(np.arange(1 << 19), np.arange(1 << 18).reshape(512, 512))
    def _(a, m):
        a[:] = a[::-1]
        a[1::2] = a[: len(a) // 2]
        a[3:] += a[2:3]
        m[:] = m.T
        m[1:, :-2] = m[:-1, 2:]


def test_an_overlap_that_allows_no_order_is_read_from_a_copy():
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL has no heap")

    @as_in_python(np.arange(4000.0).reshape(4, 1000), np.arange(12).reshape(3, 4))
    def _(a, m):
        a[0] += a[0, ::-1]
        np.add(a[1, :-2], a[1, 2:], a[1, 1:-1])
        a[2:] -= a[2]
        m[:] = m[::-1, 1:2]
        m += m[:, ::-1]


def test_a_store_between_rows_or_columns_needs_no_heap():
    def mix(m, i, j):
        m[i] = m[j]
        m[:, i] += m[:, j]
        m[i, 1:] = m[j, :-1]

    assert "malloc" not in cuda.compile_ptx(mix, "void(float32[:, ::1], int64, int64)")[0]
    as_in_python(np.arange(16, dtype=np.float32).reshape(4, 4), 1, 1)(mix)


def test_shapes_that_do_not_fit_raise():
    def f(out, source):
        out[:] = source

    with pytest.raises(ValueError, match="broadcast"):
        values(f, np.ones(2), count=3, debug=True, opt=False)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_reductions(dtype):
    @as_in_python(np.array([[3, 100, -2], [90, 5, 100]], dtype), np.zeros(12), rtol=1e-6)
    def _(m, out):
        out[:6] = m.sum(), m[:, 1].min(), m.max(), m[0].prod(), m.mean(), m.std()
        out[6:] = m.argmax(), m.T.argmin(), m.any(), np.sum(m[1]), np.max(m[0]), np.dot(m[0, ::2], m[0, ::2])


def test_a_nan_wins_an_array_reduction():
    @as_in_python(np.array([1.0, np.nan, -3.0]), np.zeros(3))
    def _(a, out):
        out[:] = a.min(), a.max(), a.argmin()


def test_ufuncs_with_an_output():
    @as_in_python(CUBE[0] / 20, np.arange(5, dtype=np.int32), np.zeros((4, 4, 5)), rtol=1e-14)
    def _(m, row, out):
        np.sin(m, out[0])
        np.greater(m, 0.5, out[1])
        np.hypot(m, row, out[2])
        np.left_shift(row, 2, out=out[3])


def test_a_device_function_returns_a_view():
    @device
    def longer(a, b):
        return a if len(a) > len(b) else b

    @as_in_python(np.arange(8.0))
    def _(a):
        longer(a[:2], a[::2])[1] = -1


def test_local_and_constant_arrays():
    @cuda.jit(device=True)
    def scratch(size):
        return cuda.local.array(size, "int32").size

    def f(out):
        table = cuda.const.array_like(TABLE)
        for i in range(2):
            tile = cuda.local.array((TILE + 1, TILE * 2), out.dtype)
            out[i] = tile[1, 1] + tile.size
            tile[1, 1] = 5
        out[2:] = table[1, 0], TABLE[0].sum(), scratch(TILE), len(cuda.local.array(TABLE.shape, np.uint8))

    assert values(f, count=6) == [24, 24, 3, 3, 3, 2]


@pytest.mark.parametrize("align", [False, True])
def test_records(align):
    particles = np.zeros(4, np.dtype(PARTICLE, align=align)).view(np.recarray)

    @as_in_python(particles)
    def _(particles):
        p = particles[1]
        p.tag = -3
        p["mass"] = 2.5
        p.at[1] = (1, 2, 3)
        p.inner.z = p.at[1, 2] * 1j + p.mass
        p.inner.flag = True
        particles[3] = p
        particles["mass"][::2] = 9
        particles.at[0] = p.at


def test_vector_types():
    def f(out):
        pair = cuda.float32x2(1.5, 2)
        wide = cuda.int4(pair, 7, cuda.uchar1(300 - 256))
        out[:] = wide.x, wide.y, wide.z, wide.w

    assert values(f, count=4) == [1, 2, 7, 44]


def test_booleans_and_empty_arrays():
    def f(flags, empty, out):
        out[:] = flags[1] + flags[1], flags[0] or flags[1], empty.size, empty.sum(), empty[1:].shape[1]

    flags = np.array([0, 2], np.uint8).view(np.bool_)
    assert on_device(f, flags, np.zeros((0, 3)), np.zeros(5))[2].tolist() == [2, 1, 0, 0, 3]


def test_floats_pass_for_slice_bounds_and_the_indices_of_atomics():
    def f(out, x):
        cuda.atomic.add(out, x, 5)
        cuda.atomic.add(out, x > 0, 7)
        out[0] = out[: x + 1].size + cuda.blockDim.x.real

    assert values(f, 2.75, count=4) == [4, 7, 5, 0]


def test_numpy_functions_that_need_no_new_array():
    @as_in_python(CUBE, np.zeros(7), -2)
    def _(a, out, n):
        out[:3] = slice(1, n).indices(9)
        out[3:5] = np.transpose(a)[4, 1, 0], np.reshape(a, (5, 12))[1, 0]
        out[5:] = np.where(n > 0, 1, 2.5), (3, 4)[n < 0]


def test_stores_through_positions_and_masks():
    @as_in_python(np.zeros(6), np.zeros((3, 4)), np.array([4, -1, 0], np.int8), np.array([True, False, True]))
    def _(a, m, positions, mask):
        a[positions] = 1, 2, 3
        a[positions[:1]] = 7
        m[mask] = 5
        m[1:, positions[1:]] = -1

    @as_in_python(np.zeros((2, 2)), np.eye(2, dtype=bool))
    def _(m, mask):
        m[mask] = 3


def test_stores_through_positions_read_the_old_values():
    random = np.random.default_rng(0)
    cases = 400
    positions = np.concatenate(
        [random.integers(-8, 8, (cases // 2, 4)), [random.permutation(4) for _ in range(cases // 2)]]
    )
    starts, steps = random.choice([0, 0, 1], cases), random.choice([1, 1, 2, -1, -2], cases)

    @as_in_python(random.random((cases, 8)), positions, starts, steps)
    def _(m, positions, starts, steps):
        for i in range(len(m)):
            m[i][positions[i]] = m[i][starts[i] :: steps[i]][:4] if steps[i] > 0 else m[i][:: steps[i]][:4]

    @as_in_python(np.arange(5.0), np.array([2, 0, 1], np.uint8), np.array([0, 1, 7]), np.array([True, False]))
    def _(a, positions, own, mask):
        a[positions] = a[1:2]
        own[own[:2]] = 0
        mask[mask] = False


def test_a_store_that_would_change_its_own_positions_raises():
    def invert(p):
        p[p] = 0, 1, 2

    with pytest.raises(ValueError, match="its own index"):
        on_device(invert, np.array([1, 2, 0]))


def test_dtypes_by_their_codes():
    def kernel(out):
        out[0] = cuda.local.array(1, "<f4").itemsize + 10 * cuda.local.array(1, "D").itemsize
        out[1] = cuda.local.array(1, "U3").itemsize + 100 * cuda.local.array(1, "M8[s]").itemsize

    assert values(kernel, count=2) == [164, 812]


def test_searching_a_sorted_array():
    @as_in_python(np.zeros((2, 7)), np.array([1, 2, 2, 5, np.nan]), np.array([0, 1, 2, 3, 5, 9, np.nan]))
    def _(out, edges, wanted):
        for i, x in enumerate(wanted):
            out[:, i] = np.searchsorted(edges, x), np.searchsorted(edges, x, side="right")


def test_numpy_functions_of_whole_arrays():
    @as_in_python(np.zeros(11), np.arange(12).reshape(3, 4))
    def _(out, m):
        out[:5] = np.trace(m), np.trace(m, 2), np.trace(m, -1), np.trace(m, 9), np.asarray(m, m.dtype)[1, 2]
        out[5:8] = np.array_equal(m[0], m.T[:, 0]), np.array_equal(m[0], m[1]), np.array_equal(m[0], m[:1])
        out[8:] = np.isscalar(m), np.isrealobj(m), np.iscomplexobj(m)


def test_numpy_functions_of_single_numbers():
    @as_in_python(np.zeros(13), np.float32(np.inf), np.uint8(3), rtol=1e-14)
    def _(out, big, n):
        nan = big - big
        out[:5] = np.nan_to_num(-big), np.nan_to_num(nan), np.nan_to_num(n), np.sinc(0.0), np.sinc(n / 2)
        out[5:9] = np.isclose(big, big), np.isclose(1, big), np.isclose(n, 3.00001), np.isclose(n, np.uint8(4), atol=1)
        out[9:] = np.isclose(nan, nan), np.isclose(nan, nan, equal_nan=True), np.isscalar(n), np.iscomplexobj(n * 1j)
