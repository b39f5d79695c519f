"""Threads that work together: barriers, shared memory, warps, atomics and the grid."""

import numpy as np
import pytest
from keelback import cuda

pytestmark = pytest.mark.usefixtures("target")

FULL = 0xFFFFFFFF


def launch(kernel, grid, block, *arguments, shared=0):
    """Gives the last argument as the kernel leaves it."""
    on_device = [cuda.to_device(it) if isinstance(it, np.ndarray) else it for it in arguments]
    kernel[grid, block, 0, shared](*on_device)
    return on_device[-1].copy_to_host()


def not_on_opencl(target, why):
    if target == "opencl":
        pytest.skip(f"OpenCL has no {why}")


def test_every_thread_of_a_three_dimensional_launch_runs_once():
    @cuda.jit
    def count(out):
        x, y, z = cuda.grid(3)
        cuda.atomic.add(out, (z, y, x), 1 + cuda.laneid)

    lanes = (np.arange(3 * 5 * 7) % 32).reshape(3, 5, 7)
    np.testing.assert_array_equal(
        launch(count, (2, 3, 2), (7, 5, 3), np.zeros((6, 15, 14), np.int32)), 1 + np.tile(lanes, (2, 3, 2))
    )


def test_values_and_local_arrays_last_across_barriers():
    @cuda.jit
    def rotate(rounds, out):
        ring = cuda.shared.array(50, np.int64)
        seen = cuda.local.array(4, np.int64)
        t = cuda.threadIdx.x
        value, odd = t, t % 2 == 1
        for step in range(rounds):
            ring[t] = value
            cuda.syncthreads()
            value = ring[(t + 1) % 50]
            seen[step % 4] += value
            cuda.syncthreads()
        for k in range(4):
            out[cuda.blockIdx.x, t, k] = -seen[k] if odd else seen[k]

    t, steps = np.arange(50)[:, None], np.arange(8)
    expected = ((t + steps + 1) % 50).reshape(50, 2, 4).sum(axis=1) * np.where(t % 2, -1, 1)
    np.testing.assert_array_equal(launch(rotate, 3, 50, 8, np.zeros((3, 50, 4), np.int64)), [expected] * 3)


def test_threads_that_have_returned_are_not_waited_for():
    @cuda.jit
    def reverse(n, out):
        tile = cuda.shared.array(64, np.int32)
        t = cuda.threadIdx.x
        if t >= n:
            return
        tile[t] = t
        cuda.syncthreads()
        out[t] = tile[n - 1 - t] + 100 * cuda.syncthreads_count(t % 2)

    np.testing.assert_array_equal(
        launch(reverse, 1, 64, 41, np.zeros(64, np.int32)), [*range(2040, 1999, -1)] + [0] * 23
    )


def test_a_barrier_in_a_function_that_is_not_inlined():
    @cuda.jit(device=True, inline="never")
    def total(tile, value):
        tile[cuda.threadIdx.x] = value
        cuda.syncthreads()
        result = 0
        for item in tile:
            result += item
        cuda.syncthreads()
        return result

    @cuda.jit
    def twice(out):
        tile = cuda.shared.array(10, np.int64)
        out[cuda.threadIdx.x] = total(tile, total(tile, cuda.threadIdx.x))

    np.testing.assert_array_equal(launch(twice, 1, 10, np.zeros(10, np.int64)), 450)


@pytest.mark.parametrize("diverge", [False, True])
def test_shuffles_and_votes(diverge):
    """Half a warp that works alone gives what the whole warp does."""

    @cuda.jit
    def exchange(out):
        t = cuda.threadIdx.x
        mask = FULL
        if diverge:
            mask = 0xFFFF if cuda.laneid < 16 else 0xFFFF0000
        if not diverge or cuda.laneid < 16:
            out[0, t] = cuda.shfl_xor_sync(mask, t + (1 << 40), 5)
            out[1, t] = cuda.ballot_sync(mask, t % 3 == 0) & 0xFFFF
        else:
            out[0, t] = cuda.shfl_xor_sync(mask, t + (1 << 40), 5)
            out[1, t] = 7
        out[2, t] = cuda.shfl_up_sync(FULL, np.float32(t), 3)
        out[3, t] = cuda.shfl_down_sync(FULL, np.float64(t), 3)
        out[4, t] = cuda.shfl_sync(FULL, np.int32(t), 33)
        out[5, t] = cuda.all_sync(FULL, t < 40) + 2 * cuda.any_sync(FULL, t == 40) + 4 * cuda.eq_sync(FULL, t > 40)

    t = np.arange(64)
    lane, warp = t % 32, t // 32
    ballot = np.where(warp, 0x2492, 0x9249)
    expected = [
        (t ^ 5) + (1 << 40),
        np.where(diverge & (lane >= 16), 7, ballot),
        np.where(lane < 3, t, t - 3),
        np.where(lane > 28, t, t + 3),
        warp * 32 + 1,
        np.where(warp, 2, 5),
    ]
    np.testing.assert_array_equal(launch(exchange, 2, 64, np.zeros((6, 64), np.int64)), expected)


def test_matches_and_counting_barriers():
    @cuda.jit
    def compare(out):
        t = cuda.threadIdx.x
        out[0, t] = cuda.match_any_sync(FULL, t // 4)
        out[1, t] = (
            cuda.syncthreads_count(t < 5) + 100 * cuda.syncthreads_and(t < 31) + 1000 * cuda.syncthreads_or(t == 9)
        )

    result = launch(compare, 1, 32, np.zeros((2, 32), np.uint32))
    np.testing.assert_array_equal(result, [15 << np.arange(32) // 4 * 4, [1005] * 32])


def test_a_lock_keeps_threads_apart(target):
    not_on_opencl(target, "promise of progress")

    @cuda.jit
    def add(lock, total):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    assert launch(add, 5, 40, np.zeros(1, np.int32), np.zeros(1, np.int64)) == 200


def test_a_thread_can_wait_for_a_later_one(target):
    not_on_opencl(target, "promise of progress")

    @cuda.jit
    def relay(turn, order):
        t = cuda.threadIdx.x
        while cuda.atomic.add(turn, 0, 0) != 7 - t:
            cuda.nanosleep(20)
        order[t] = cuda.atomic.add(turn, 0, 1)

    np.testing.assert_array_equal(launch(relay, 1, 8, np.zeros(1, np.int32), np.zeros(8, np.int32)), range(7, -1, -1))


def test_the_grid_synchronizes(target):
    not_on_opencl(target, "grid barrier")

    @cuda.jit
    def mirror(rows):
        i = cuda.grid(1)
        for row in range(1, rows.shape[0]):
            rows[row, i] = rows[row - 1, rows.shape[1] - 1 - i] + 1
            cuda.cg.this_grid().sync()

    rows = np.zeros((4, 6 * 40), np.int32)
    rows[0] = np.arange(240)
    np.testing.assert_array_equal(launch(mirror, 6, 40, rows)[3], np.arange(240)[::-1] + 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_extrema_treat_nan_as_numba_does(dtype):
    @cuda.jit
    def extrema(values, out):
        value = values[cuda.grid(1)]
        cuda.atomic.max(out, 0, value)
        cuda.atomic.min(out, 1, value)
        cuda.atomic.max(out, 2, value)
        cuda.atomic.nanmin(out, 3, value)
        cuda.atomic.sub(out, 4, 0.5)

    values = np.arange(-30, 66, dtype=dtype)
    values[7] = np.nan
    result = launch(extrema, 3, 32, values, np.array([0, 0, np.nan, np.nan, 0], dtype))
    np.testing.assert_array_equal(result, [65, -30, np.nan, -30, -48])


def test_static_shared_memory_beyond_48_kib_lies_apart_from_dynamic():
    @cuda.jit
    def fill(out):
        large = cuda.shared.array(7000, np.int64)
        dynamic = cuda.shared.array(0, np.int32)
        for k in range(cuda.threadIdx.x, 7000, 32):
            large[k] = k
        dynamic[cuda.threadIdx.x] = -1
        cuda.syncthreads()
        out[cuda.threadIdx.x] = large[6999 - cuda.threadIdx.x] + large[1] + dynamic[0] + dynamic.size

    np.testing.assert_array_equal(launch(fill, 2, 32, np.zeros(32, np.int64), shared=128), 7031 - np.arange(32))


def test_recursion_knows_its_thread_and_can_raise(target):
    not_on_opencl(target, "recursion")

    @cuda.jit("int64(int64)", device=True)
    def descend(depth):
        if depth == 0:
            if cuda.threadIdx.x == 2:
                raise ValueError("deep")
            return cuda.threadIdx.x
        return 10 + descend(depth - 1)

    @cuda.jit
    def start(out):
        out[cuda.threadIdx.x] = descend(5)

    out = np.zeros(4, np.int64)
    with pytest.raises(ValueError, match=r"thread \(2, 0, 0\).*deep"):
        start[1, 4](out)
    assert out.tolist() == [50, 51, 0, 53]


@pytest.mark.parametrize("step", [1, 2, -1])
def test_neighbouring_threads_read_any_layout(step):
    @cuda.jit("void(float32[:], uint8[:], int64, int64, float32[:, :])")
    def shift(floats, octets, by, width, out):
        for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
            out[i // width, i % width] = floats[i - by] + octets[np.int32(i) - np.int32(by)]

    floats, octets = np.arange(2 * 77, dtype=np.float32), np.arange(2 * 77, dtype=np.uint8)
    views = [cuda.to_device(array)[::step][:77] for array in (floats, octets)]
    result = launch(shift, 2, 21, *views, 5, 11, np.zeros((7, 11), np.float32))
    np.testing.assert_array_equal(result.ravel(), 2 * np.roll(floats[::step][:77], 5))


def test_each_branch_has_its_own_active_lanes(target):
    @cuda.jit
    def ask(out):
        t = cuda.threadIdx.x
        if t % 2:
            out[t] = cuda.activemask()
        else:
            out[t] = cuda.activemask()

    np.testing.assert_array_equal(launch(ask, 1, 32, np.zeros(32, np.uint32)), [0x55555555, 0xAAAAAAAA] * 16)


@pytest.mark.cpu
def test_a_thread_that_returned_on_seeing_a_flag_stays_returned():
    @cuda.jit
    def search(found, passed):
        if found[0]:
            return
        cuda.atomic.add(found, 0, 1)
        cuda.syncthreads()
        cuda.atomic.add(passed, 0, 1)

    found = cuda.to_device(np.zeros(1, np.int32))
    assert launch(search, 1, 64, found, np.zeros(1, np.int32)) == found[0]


def test_shuffles_and_votes_in_a_loop_see_their_own_round():
    @cuda.jit
    def scan(out):
        total, distance = np.int32(cuda.laneid), 1
        while cuda.syncthreads_or(distance < 32):
            below = cuda.shfl_up_sync(FULL, total, distance)
            if cuda.any_sync(FULL, cuda.laneid == distance) and cuda.laneid >= distance:
                total = np.int32(total + below)
            distance *= 2
        out[cuda.threadIdx.x] = total

    np.testing.assert_array_equal(launch(scan, 1, 64, np.zeros(64, np.int32)), np.tile(np.arange(32).cumsum(), 2))
