"""Variants compiled for launch facts: each gives the general code's results, and none runs where its facts fail."""

import numpy as np
import pytest
from keelback import _native, cuda

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")]


@pytest.fixture(params=["first", "hot"])
def mode(request, monkeypatch):
    monkeypatch.setenv("KEELBACK_SPECIALIZE", request.param)
    return request.param


def variants(kernel):
    return [variant for code in kernel.overloads.values() for variant in code.variants]


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def stencil(u, out):
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i - 1, j] + 2 * u[i + 1, j] + 3 * u[i, j - 1] + 4 * u[i, j + 1]


def matmul(a, b, c):
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def tiles(a, b, c):
    sa = cuda.shared.array((16, 16), np.float32)
    sb = cuda.shared.array((16, 16), np.float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = np.float32(0)
    for t in range(0, a.shape[1], 16):
        sa[ty, tx] = a[y, t + tx] if y < a.shape[0] and t + tx < a.shape[1] else np.float32(0)
        sb[ty, tx] = b[t + ty, x] if x < b.shape[1] and t + ty < b.shape[0] else np.float32(0)
        cuda.syncthreads()
        for k in range(16):
            total += sa[ty, k] * sb[k, tx]
        cuda.syncthreads()
    if y < c.shape[0] and x < c.shape[1]:
        c[y, x] = total


def cube(u, out):
    i, j, k = cuda.grid(3)
    if i < u.shape[0] and j < u.shape[1] and k < u.shape[2]:
        row = u[i - 1, j]
        for d in range(-2, 1):
            out[i, j, k] += row[k + d] * u[i, j + d, ::-1][k]


def fields(records, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = records[i].z * records[i - 1].w + records[i].v[i % 3]


def histogram(x, bins):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, x[i], 1)


def count_threads(weights, seen, total):
    x, y = cuda.grid(2)
    seen[y, x] = cuda.blockIdx.y * 1000 + cuda.threadIdx.y * 10 + cuda.gridDim.y + cuda.blockDim.y
    score = np.float32(0)
    for k in range(weights.size):
        score += weights[k] * np.float32(y)
    seen[y, x] += score
    cuda.atomic.add(total, 0, 1)


def periodic(x, out):
    i = cuda.grid(1)
    for k in range(x.shape[1]):
        out[i] += x[i, k - 1] * np.float32(k) + x[i, k]


def segments(starts, x, out):
    i, total = cuda.grid(1), np.float32(0)
    for k in range(starts[i], starts[i + 1]):
        total = np.float32(0.5) * total + x[k]
    out[i] = total


def records(count):
    made = np.zeros(count, np.dtype([("w", "i1"), ("z", "c8"), ("v", "f4", (3,))], align=True))
    made["w"], made["z"], made["v"] = numbers(count), numbers(count) * 1j, numbers(count, 3)
    return made


PRODUCT = (numbers(70, 132), numbers(132, 45), numbers(70, 45))
# Each with its grid, block and arguments, and whether its hot variant rearranges the threads.
CASES = [
    (stencil, (3, 19), (32, 8), (numbers(150, 90), numbers(150, 90)), True),
    (stencil, (1, 17), (96, 1), (numbers(17, 90), numbers(17, 90)), True),
    (stencil, (3, 4), (32, 8), (np.asfortranarray(numbers(30, 90)), numbers(30, 90)), True),
    (matmul, (5, 3), (16, 16), PRODUCT, True),
    (tiles, (3, 5), (16, 16), PRODUCT, True),
    (cube, (4, 4, 4), (4, 4, 8), (numbers(15, 16, 30), numbers(15, 16, 30)), True),
    (fields, 17, 32, (records(530), np.zeros(530, np.complex64)), True),
    (histogram, 3, 32, (numbers(5001, dtype=np.int8), np.zeros(32, np.int32)), True),
    (periodic, 1, 32, (numbers(32, 301), numbers(32)), True),
    (segments, 1, 64, (np.cumsum(np.arange(65), dtype=np.int32) - 40, numbers(2100), numbers(64)), False),
    (count_threads, (2, 18), (8, 4), (numbers(300), np.zeros((72, 16), np.int64), np.zeros(1, np.int32)), True),
]


@pytest.mark.parametrize(("function", "grid", "block", "host", "rearranged"), CASES)
def test_a_variant_gives_what_unoptimised_code_does(mode, target, function, grid, block, host, rearranged):
    def results(kernel):
        arrays = [cuda.to_device(array) for array in host]
        kernel[grid, block](*arrays)
        return [array.copy_to_host().tobytes() for array in arrays]

    fast = cuda.jit(function)
    assert results(fast) == results(cuda.jit(opt=False)(function))
    [variant] = variants(fast)
    assert variant["hot"] == (mode == "hot")
    assert variant["rearranged"] == (rearranged and mode == "hot" and target != "opencl")


def prefix_sums(source, out):
    for i in range(1, out.size):
        out[i] = (source[i - 1] + source[i]) % 1009


def test_overlapping_arguments(mode):
    kernel, host = cuda.jit(prefix_sums), numbers(300, dtype=np.int64)
    kernel[1, 1](cuda.to_device(host), cuda.to_device(host))
    for source, out in [(np.s_[:], np.s_[:]), (np.s_[:200], np.s_[1:201]), (np.s_[100:200], np.s_[1:101])]:
        array, want = cuda.to_device(host), host.copy()
        kernel[1, 1](array[source], array[out])
        prefix_sums(want[source], want[out])
        np.testing.assert_array_equal(array.copy_to_host(), want)
    assert "apart = []" in variants(kernel)[1]["facts"]


def test_a_cell_that_another_argument_reaches_is_not_kept_in_a_register(mode):
    def accumulate(x, total):
        for i in range(x.size):
            total[0] += x[i]

    kernel, host = cuda.jit(accumulate), numbers(200, dtype=np.int64)
    kernel[1, 1](cuda.to_device(host), cuda.to_device(host[:1]))
    array = cuda.to_device(host)
    kernel[1, 1](array, array[199:])
    accumulate(host, host[199:])
    np.testing.assert_array_equal(array.copy_to_host(), host)


def window_sums(x, start, stop, out):
    t = cuda.grid(1)
    for i in range(start + t, stop + t):
        out[t] += x[i] * i


def test_negative_and_huge_integers(mode):
    kernel, host = cuda.jit(window_sums), numbers(100, dtype=np.int64)
    for start, stop in [(0, 90), (-50, 40), (-100, -10), (5, -(2**63)), (2**40, 2**31), (3, 77)]:
        out = np.zeros(4, np.int64)
        kernel[1, 4](host, start, stop, out)
        assert list(out) == [sum(host[i] * i for i in range(start + t, stop + t)) for t in range(4)]


def row_sums(x, out):
    i = cuda.grid(1)
    if i < x.shape[0]:
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j] * np.float32(j)
        out[i] = total


def test_any_strides(mode):
    kernel, host = cuda.jit(row_sums), numbers(64, 160)
    array = cuda.to_device(host)
    for view in [
        np.s_[:, :128],
        np.s_[::-1, :128],
        np.s_[:, ::-1],
        np.s_[::-2, 150:3:-3],
        np.s_[:, 1:129],
        np.s_[5:, ::2],
    ]:
        out = np.zeros(len(host[view]), np.float32)
        kernel[2, 32](array[view], out)
        np.testing.assert_array_equal(out, host[view] @ np.arange(host[view].shape[1]))


def test_unaligned_views(mode):
    kernel, host = cuda.jit(row_sums), numbers(64 * 128 + 4)
    array = cuda.to_device(host)
    for start in (0, 1, 2, 3, 4):
        part, out = np.s_[start : start + 64 * 128], np.zeros(64, np.float32)
        kernel[2, 32](array[part].reshape(64, 128), out)
        np.testing.assert_array_equal(out, host[part].reshape(64, 128) @ np.arange(128))


def test_an_array_beyond_2_to_the_31(mode, target):
    if target == "opencl":
        pytest.skip("an OpenCL device need not allow so large a buffer")

    @cuda.jit
    def mark(x, step):
        i = cuda.grid(1) * step
        x[i, -1] = cuda.grid(1) + 1

    mark[1, 5](cuda.device_array((5, 2), np.int8), 1)
    large = cuda.device_array((2**16 + 1, 2**15 + 1), np.int8)
    mark[1, 5](large, 2**14)
    assert [large[n * 2**14, 2**15] for n in range(5)] == [1, 2, 3, 4, 5]
    assert "small = []" in variants(mark)[1]["facts"]


def test_a_grid_beyond_2_to_the_31(mode, target):
    if target != "cuda":
        pytest.skip("so many threads need a GPU")

    @cuda.jit
    def sample(out):
        i = cuda.grid(1)
        if i % 2**30 == 5:
            out[i // 2**30] = i

    for blocks in (1, 2**22, 2**24 + 1):
        out = np.zeros(5, np.int64)
        sample[blocks, 256](out)
        assert list(out) == [i if i < blocks * 256 else 0 for i in range(5, 2**32 + 6, 2**30)]


def test_the_number_of_variants_is_bounded(mode):
    @cuda.jit
    def total(a, b, c, d, e, f, out):
        out[cuda.grid(1)] = a + b + c + d + e + f

    for count in range(12):
        values = [2**40 if position < count // 2 else position for position in range(6)]
        out = np.zeros(count + 1, np.int64)
        total[1, count + 1](*values, out)
        assert set(out) == {sum(values)}
    assert len(variants(total)) <= (8 if mode == "hot" else 4)


@pytest.mark.parametrize("off", ["0", "off"])
def test_specialisation_can_be_turned_off(monkeypatch, off):
    monkeypatch.setenv("KEELBACK_SPECIALIZE", off)
    kernel, out = cuda.jit(row_sums), np.zeros(2, np.float32)
    kernel[1, 2](np.ones((2, 4), np.float32), out)
    assert (list(out), variants(kernel)) == ([6, 6], [])


@pytest.fixture
def by_itself(monkeypatch, target):
    if target != "cuda":
        pytest.skip("only CUDA compiles hot variants by itself")
    monkeypatch.delenv("KEELBACK_SPECIALIZE", raising=False)
    monkeypatch.setenv("KEELBACK_CACHE", "0")


def product(kernel, size):
    rng, out = np.random.default_rng(0), np.zeros((size, size), np.float32)
    kernel[(size // 16, size // 16), (16, 16)](*(rng.random((size, size), np.float32) for _ in range(2)), out)
    _native.wait_for_hot_variants()
    return out


def heat(kernel):
    return [variant["hot"] for variant in variants(kernel)]


def test_a_hot_kernel_is_recompiled_and_rounds_as_before(by_itself):
    kernel = cuda.jit(matmul)
    product(kernel, 16)
    first = product(kernel, 1024)
    assert heat(kernel) == [False]
    np.testing.assert_array_equal(first, product(kernel, 1024))
    assert [variant["rearranged"] for variant in variants(kernel)] == [True, False]


def test_few_threads_with_long_loops_start_hot(by_itself):
    kernel, plain = cuda.jit(matmul), cuda.jit(opt=False)(matmul)
    np.testing.assert_allclose(product(kernel, 128), product(plain, 128), rtol=1e-5)
    assert heat(kernel) == [True]
    np.testing.assert_allclose(product(kernel, 32), product(plain, 32), rtol=1e-5)
    assert heat(kernel) == [True, False]


def test_a_hot_start_leaves_a_variant_for_other_sizes_in_the_cache(by_itself, monkeypatch, tmp_path):
    monkeypatch.setenv("KEELBACK_CACHE", str(tmp_path))
    product(cuda.jit(matmul), 128)
    later = cuda.jit(matmul)
    product(later, 144)
    assert heat(later) == [False]
    assert not later.stats.cache_misses


@pytest.mark.parametrize(("tasks", "size"), [(100, 256), (5000, 256), (700, 1024)])
def test_forall_keeps_few_tasks_in_one_block(by_itself, tasks, size):
    @cuda.jit
    def block_sizes(out):
        if cuda.grid(1) < out.size:
            out[cuda.grid(1)] = cuda.blockDim.x

    out = np.zeros(tasks, np.int32)
    block_sizes.forall(tasks)(out)
    assert set(out) == {size}
