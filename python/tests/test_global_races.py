"""Races in global memory, in checked runs. A comment such as `# fault` marks the line that a message must name."""

import re
import subprocess
import sys

import numpy as np
import pytest
from keelback import cuda
from test_checked_runs import fault, line_of

pytestmark = pytest.mark.cpu


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setenv("KEELBACK_CHECK", "1")


def test_forgotten_atomic():
    @cuda.jit
    def smear(rays, pixel, image):
        i = cuda.grid(1)
        image[pixel[i]] += rays[i]  # fault

    message = fault(RuntimeError, smear, (1, 64), np.ones(64), np.arange(64) % 5, np.zeros(5))
    assert "global-memory race" in message and "index 0 of array 'image' of shape (5,)" in message
    assert "this thread reads what thread (0, 0, 0) of block (0, 0, 0) writes" in message
    assert "thread (5, 0, 0) of block (0, 0, 0)" in message
    smear[4, 64](np.ones(256), np.arange(256)[::-1].copy(), image := np.zeros(256))
    assert (image == 1).all()


def test_a_barrier_orders_one_block_only():
    @cuda.jit
    def kernel(x, out, partner):
        i = cuda.blockIdx.y * 32 + cuda.threadIdx.x
        x[i] = i  # write
        cuda.syncthreads()
        out[i] = x[i ^ partner]  # read

    x, out = np.zeros(64, np.int64), np.zeros(64, np.int64)
    kernel[(1, 2), 32](x, out, 31)
    assert out.tolist() == [i ^ 31 for i in range(64)]
    with pytest.raises(RuntimeError, match="global-memory race") as caught:
        kernel[(1, 2), 32](x, out, 32)
    message = str(caught.value)
    assert all(f"{__file__}:{line_of(kernel, mark)}" in message for mark in ("write", "read"))
    assert set(re.findall(r"block \((.*?)\)", message)) == {"0, 0, 0", "0, 1, 0"}


def test_arguments_that_overlap():
    @cuda.jit
    def shift(x, out):
        i = cuda.grid(1)
        out[i] = x[i] + x[i + 1]  # fault

    whole = cuda.to_device(np.ones(67, np.float32))
    shift[1, 32](whole[:33], whole[33:])
    shift[1, 32](whole[::2], whole[1::2])
    assert "writes what thread (0, 0, 0)" in fault(RuntimeError, shift, (1, 32), whole, whole)
    assert "race" in fault(RuntimeError, shift, (1, 32), whole[::-1], whole[::-1])


def test_views_of_another_width_and_calls():
    @cuda.jit(device=True, inline="never")
    def put(a, i, value):
        a[i] = value  # fault

    @cuda.jit
    def kernel(words, byte):
        own = cuda.local.array(2, np.uint8)
        put(own, 0, cuda.threadIdx.x)
        if cuda.threadIdx.x == 0:
            words[0] = 0x01010101
        else:
            put(words.view(np.uint8), byte + cuda.threadIdx.x, own[0] + 1)

    kernel[1, 4](np.zeros(2, np.int32), 3)
    assert "race" in fault(RuntimeError, kernel, (1, 4), np.zeros(2, np.int32), 2, within=put)


def test_only_equal_values_may_be_stored_together():
    @cuda.jit
    def kernel(flag, out, step):
        i = cuda.grid(1)
        flag[0] = 7 + step * cuda.blockIdx.x  # fault
        out[i] = flag[0]

    for _ in range(20):
        kernel[64, 8](np.zeros(1, np.complex64), out := np.zeros(512, np.complex64), 0)
    assert (out == 7).all()
    with pytest.raises(RuntimeError, match="race"):
        kernel[64, 8](np.zeros(1, np.complex64), out, 1)


def test_atomics_race_with_plain_accesses():
    @cuda.jit
    def clears(total):
        if cuda.grid(1) == 0:
            total[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(total, 0, 1)

    @cuda.jit
    def peeks(total, out):
        cuda.atomic.add(total, 0, 1)
        if cuda.grid(1) == 7:
            out[0] = total[0]  # fault

    clears[1, 8](np.zeros(1))
    with pytest.raises(RuntimeError, match=r"race.*atomically updates"):
        clears[2, 8](np.zeros(1))
    assert "atomically updates" in fault(RuntimeError, peeks, (1, 8), np.zeros(1), np.zeros(1))


def test_each_launch_starts_afresh():
    @cuda.jit
    def bump(x, who):
        if cuda.grid(1) == who:
            x[0] += 1

    x = cuda.to_device(np.zeros(1))
    for who in (0, 9, 3):
        bump[2, 8](x, who)
    assert x[0] == 3


def test_a_grid_barrier_orders_all_blocks():
    @cuda.jit
    def kernel(x, careful):
        i, grid = cuda.grid(1), cuda.cg.this_grid()
        for _ in range(3):
            theirs = x[(i + 8) % 32]
            if careful:
                grid.sync()
            x[i] = theirs + 1
            grid.sync()

    kernel[4, 8](x := np.zeros(32), True)
    assert (x == 3).all()
    with pytest.raises(RuntimeError, match="global-memory race"):
        kernel[4, 8](x, False)


def test_locks_flags_and_last_blocks_raise_no_alarm():
    @cuda.jit
    def locked(lock, total):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    @cuda.jit
    def last_block(parts, done, out):
        is_last, t = cuda.shared.array(1, np.bool_), cuda.threadIdx.x
        if t == 0:
            parts[cuda.blockIdx.x] = cuda.blockIdx.x
            cuda.threadfence()
            is_last[0] = cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if is_last[0]:
            out[t] = parts[t]

    @cuda.jit
    def relay(turn, total):
        while turn[0] != cuda.blockIdx.x:
            pass
        total[0] = 2 * total[0] + cuda.blockIdx.x
        cuda.threadfence()
        turn[0] += 1

    @cuda.jit
    def looks_first(x, best):
        if x[cuda.grid(1)] > best[0]:
            cuda.atomic.max(best, 0, x[cuda.grid(1)])

    locked[4, 8](np.zeros(1, np.int32), total := np.zeros(1))
    last_block[8, 8](np.zeros(8), np.zeros(1, np.int32), out := np.zeros(8))
    relay[4, 1](np.zeros(1, np.int32), chain := np.zeros(1))
    looks_first[4, 8](np.arange(32), best := np.zeros(1, np.int64))
    assert (total[0], out.tolist(), chain[0], best[0]) == (32, list(range(8)), 11, 31)


def test_memory_follows_what_is_touched():
    program = """
import resource
import numpy as np
from keelback import cuda

@cuda.jit
def sparse(x):
    x[cuda.grid(1) << 22] += 1

x = cuda.device_array(1 << 28, np.uint8)
sparse[1, 1](x)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
sparse[2, 32](x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    grown_kib = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    # The array's own 64 pages may be huge ones.
    assert int(grown_kib) < 200_000
