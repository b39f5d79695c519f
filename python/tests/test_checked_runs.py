"""KEELBACK_CHECK=1 and boundscheck=True. A comment such as `# fault` marks the line that a message must name."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from keelback import cuda

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.fixture
def checked(monkeypatch):
    monkeypatch.setenv("KEELBACK_CHECK", "1")


def on_checked_cpu(test):
    return pytest.mark.cpu(pytest.mark.usefixtures("checked")(test))


def line_of(function, mark):
    lines, first = inspect.getsourcelines(function.py_func)
    return first + next(at for at, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}"))


def fault(kind, kernel, shape, *arguments, within=None):
    with pytest.raises(kind) as caught:
        kernel[shape](*arguments)
    message = str(caught.value)
    assert f"{kernel.py_func.__code__.co_filename}:{line_of(within or kernel, 'fault')}" in message
    return message


@pytest.mark.parametrize("index", [(3, 0), (0, 4), (-4, 0), (0, -5), (2**40, 0)])
def test_boundscheck(target, index):
    @cuda.jit(device=True)
    def fetch(a, i, j):
        return a[i, j]  # fault

    @cuda.jit(boundscheck=True)
    def kernel(a, out, i, j):
        out[0] = fetch(a, i, j)

    a, out = np.arange(12.0).reshape(3, 4), np.zeros(1)
    message = fault(IndexError, kernel, (1, 1), a, out, *index, within=fetch)
    assert f"index {index} is out of bounds for array 'a' of shape (3, 4)" in message
    kernel[1, 1](a, out, -3, -1)
    assert out[0] == 3


def test_boundscheck_of_one_device_function(target):
    @cuda.jit(device=True, boundscheck=True)
    def count(bins, i):
        cuda.atomic.add(bins, i, 1)  # fault

    @cuda.jit
    def kernel(bins):
        count(bins, cuda.grid(1))

    whole = cuda.to_device(np.zeros(8, np.int32))
    assert "index 5 is out of bounds" in fault(IndexError, kernel, (2, 3), whole[:5], within=count)
    assert whole.copy_to_host().tolist() == [1, 1, 1, 1, 1, 0, 0, 0]


@on_checked_cpu
def test_missing_guard_names_thread_and_block():
    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = 1  # fault

    message = fault(IndexError, kernel, (4, 32), np.zeros(127))
    assert "index 127 is out of bounds for array 'x' of shape (127,)" in message
    assert "thread (31, 0, 0) of block (3, 0, 0)" in message


@on_checked_cpu
def test_bounds_of_rows_records_and_own_arrays():
    @cuda.jit
    def row(a, i):
        view = a[i]  # fault
        view[0] = 1

    @cuda.jit
    def record(a, i):
        a[i].x = 1  # fault

    @cuda.jit
    def unused(i):
        scratch = cuda.local.array(2, np.int32)
        scratch[i]  # fault

    @cuda.jit
    def dynamic(i):
        cuda.shared.array(0, np.float64)[i] = 1  # fault

    assert "shape (2, 3)" in fault(IndexError, row, (1, 1), np.zeros((2, 3)), 2)
    assert "index -3" in fault(IndexError, record, (1, 1), np.zeros(2, [("x", "f4")]), -3)
    assert "shape (2,)" in fault(IndexError, unused, (1, 1), 2)
    assert "shape (4,)" in fault(IndexError, dynamic, (1, 1, 0, 32), 4)


@on_checked_cpu
def test_missing_barrier_is_a_race():
    @cuda.jit
    def kernel(x):
        tile = cuda.shared.array((4, 8), np.float32)
        i, j = cuda.threadIdx.y, cuda.threadIdx.x
        tile[i, j] = x[i, j]  # other
        x[i, j] = tile[3 - i, j]  # fault

    message = fault(RuntimeError, kernel, (1, (8, 4)), np.ones((4, 8), np.float32))
    assert "shared-memory race" in message
    assert f"this thread reads what thread (0, 3, 0) writes at {__file__}:{line_of(kernel, 'other')}" in message
    assert "index (3, 0) of array 'tile' of shape (4, 8)" in message


@on_checked_cpu
def test_missing_second_barrier_in_a_loop():
    @cuda.jit
    def kernel(x):
        tile = cuda.shared.array(64, np.int64)
        t = cuda.threadIdx.x
        for _ in range(2):
            tile[t] = x[t]
            cuda.syncthreads()
            x[t] = tile[max(t - 1, 0)]

    # The first thread overwrites its element before the second has read it, so that read is the one to be caught.
    with pytest.raises(RuntimeError, match=r"race: .* this thread reads what thread \(0, 0, 0\) writes"):
        kernel[1, 64](np.ones(64, np.int64))


@on_checked_cpu
@pytest.mark.parametrize("round_without_barrier", [0, 2])
def test_write_after_many_reads(round_without_barrier):
    @cuda.jit
    def kernel(out, careless):
        cell = cuda.shared.array(1, np.int64)
        t = cuda.threadIdx.x
        if t == 0:
            cell[0] = 0
        for step in range(3):
            cuda.syncthreads()
            out[t] += cell[0]
            if step != careless:
                cuda.syncthreads()
            if t == 63:
                cell[0] = step + 1  # fault

    out = np.zeros(64, np.int64)
    kernel[1, 64](out, -1)
    assert (out == 3).all()
    assert "this thread writes what thread" in fault(RuntimeError, kernel, (1, 64), out, round_without_barrier)


@on_checked_cpu
def test_conflicting_writes_and_atomics():
    @cuda.jit
    def writes(out):
        cell = cuda.shared.array(1, np.int32)
        cell[0] = cuda.threadIdx.x  # fault

    @cuda.jit
    def early_read(out):
        total = cuda.shared.array(1, np.int32)
        total[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(total, 0, 1)  # fault
        out[0] = total[0]

    @cuda.jit
    def overlapping_views(out):
        words = cuda.shared.array(0, np.int32)
        wide = cuda.shared.array(0, np.int64)
        if cuda.threadIdx.x == 0:
            words[1] = 1
        else:
            wide[0] = 2  # fault

    out = np.zeros(1)
    assert "this thread writes what thread (0, 0, 0) writes" in fault(RuntimeError, writes, (1, 2), out)
    assert "atomically updates what thread (0, 0, 0) reads" in fault(RuntimeError, early_read, (1, 2), out)
    assert "race" in fault(RuntimeError, overlapping_views, (1, 2, 0, 8), out)


@on_checked_cpu
def test_missing_barrier_between_clearing_and_counting():
    @cuda.jit
    def kernel():
        bins, t = cuda.shared.array(16, np.int32), cuda.threadIdx.x
        if t < 16:
            bins[t] = 0
        cuda.atomic.add(bins, t % 16, 1)  # fault

    assert "atomically updates what thread (0, 0, 0) writes" in fault(RuntimeError, kernel, (1, 64))


@on_checked_cpu
def test_padding_and_dropped_old_values_need_not_be_written():
    padded = np.dtype([("small", "i1"), ("large", "i8")], align=True)

    @cuda.jit
    def kernel(out):
        records, count = cuda.shared.array(8, padded), cuda.shared.array(1, np.int32)
        t = cuda.threadIdx.x
        records[t].small, records[t].large = t, -t
        cuda.atomic.exch(count, 0, 5)
        cuda.syncthreads()
        out[t] = records[7 - t]
        out[t].small += count[0]

    out = np.zeros(8, padded)
    kernel[1, 8](out)
    assert out.tolist() == [(12 - t, t - 7) for t in range(8)]


@on_checked_cpu
def test_a_fault_stops_threads_that_would_loop_at_barriers():
    @cuda.jit
    def kernel(x):
        done = cuda.shared.array(1, np.int32)
        done[0] = 0
        cuda.syncthreads()
        while cuda.syncthreads_and(done[0] == 0):
            if cuda.threadIdx.x == 0:
                done[0] = x[1]  # fault
            cuda.syncthreads()

    kernel[1, 8](np.ones(2, np.int32))
    fault(IndexError, kernel, (1, 8), np.ones(1, np.int32))


@on_checked_cpu
def test_syncwarp_orders_one_warp_only():
    @cuda.jit
    def kernel(x, partner):
        tile = cuda.shared.array(64, np.int64)
        t = cuda.threadIdx.x
        tile[t] = t
        cuda.syncwarp()
        x[t] = tile[t ^ partner]  # fault

    x = np.zeros(64, np.int64)
    kernel[1, 64](x, 1)
    assert x.tolist() == [t ^ 1 for t in range(64)]
    assert "race" in fault(RuntimeError, kernel, (1, 64), x, 32)


@on_checked_cpu
def test_unwritten_shared_memory_in_a_later_block():
    @cuda.jit
    def kernel(out):
        tile = cuda.shared.array(8, np.complex64)
        if cuda.threadIdx.x < 8 - cuda.blockIdx.x // 40:
            tile[cuda.threadIdx.x] = 1j
        cuda.syncthreads()
        out[cuda.grid(1)] = tile[7]  # fault

    out = np.zeros(41 * 8, np.complex64)
    kernel[40, 8](out)
    message = fault(RuntimeError, kernel, (41, 8), out)
    assert "read of unwritten shared memory" in message
    assert "block (40, 0, 0)" in message and "index 7 of array 'tile'" in message


@on_checked_cpu
def test_divergent_barriers():
    @cuda.jit
    def kernel():
        if cuda.threadIdx.x < 3:
            cuda.syncthreads()  # other
        cuda.syncthreads()  # fault

    message = fault(RuntimeError, kernel, (1, 8))
    assert (
        f"divergent barrier: thread (0, 0, 0) waits at another barrier, at {__file__}:{line_of(kernel, 'other')}"
        in message
    )
    assert "thread (3, 0, 0) of block (0, 0, 0)" in message


@on_checked_cpu
def test_assert_stops_threads_that_wait_for_it():
    @cuda.jit
    def kernel(x, done):
        if cuda.grid(1) == 5:
            assert x[0] > 0, "x must be positive"  # fault
            cuda.atomic.exch(done, 0, 1)
        while cuda.atomic.add(done, 0, 0) == 0:
            pass

    kernel[2, 8](np.ones(1), np.zeros(1, np.int32))
    assert "x must be positive" in fault(AssertionError, kernel, (2, 8), np.zeros(1), np.zeros(1, np.int32))


@on_checked_cpu
def test_sound_idioms_raise_no_alarm():
    @cuda.jit
    def kernel(x, out):
        flag, lock = cuda.shared.array(1, np.int32), cuda.shared.array(1, np.int32)
        total, partial = cuda.shared.array(1, np.int64), cuda.shared.array(64, np.int64)
        t = cuda.threadIdx.x
        if t >= 64:
            return
        # Every thread writes the same.
        flag[0] = lock[0] = total[0] = 0
        cuda.syncthreads()
        if x[t] > 10:
            flag[0] = 1
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += x[t]
        cuda.threadfence_block()
        cuda.atomic.exch(lock, 0, 0)
        partial[t] = x[t]
        cuda.syncthreads()
        if t < 32:
            step = 32
            while step > 0:
                value = partial[t] + partial[t + step]
                cuda.syncwarp()
                partial[t] = value
                cuda.syncwarp()
                step //= 2
        cuda.syncthreads()
        if t == 0:
            out[0], out[1], out[2], out[3] = flag[0], total[0], partial[0], x[64:].size

    out = np.zeros(4, np.int64)
    kernel[3, 96](np.arange(64), out)
    assert out.tolist() == [1, 2016, 2016, 0]


@pytest.mark.cpu
@pytest.mark.parametrize("off", ["0", "false"])
def test_off_by_default(monkeypatch, off):
    monkeypatch.setenv("KEELBACK_CHECK", off)

    @cuda.jit
    def kernel(x):
        x[2] = 1

    whole = cuda.to_device(np.zeros(3))
    kernel[1, 1](whole[:2])
    assert whole.copy_to_host()[2] == 1


@on_checked_cpu
@pytest.mark.parametrize(
    "path", [Path(__file__).parents[2] / "examples/check.py", *PROGRAMS], ids=lambda path: path.stem
)
def test_correct_programs_raise_no_alarm(path):
    environment = os.environ | {"KEELBACK_TARGET": "cpu"}
    result = subprocess.run([sys.executable, "-m", "keelback", path], capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout + result.stderr
