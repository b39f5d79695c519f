"""Ways to wait for a flag. Every loop that runs here is bounded, so that a fault is no hang."""

import time

import numpy as np
import pytest
from keelback import cuda, types

pytestmark = pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")

POLLS = {
    "atomic": "seen = cuda.atomic.add(flag, 0, 0)",
    "fence": "cuda.threadfence(); seen = flag[0]",
    "block_fence": "cuda.threadfence_block(); seen = flag[0]",
    "nanosleep": "cuda.nanosleep(100); seen = flag[0]",
    "atomic_elsewhere": "cuda.atomic.add(out, 1, 1); seen = flag[0]",
    "atomic_beside": "cuda.atomic.add(flag, 1, 1); seen = flag[0]",
    "gathered": "cuda.atomic.add(out, 1, 1); seen |= flag[0]",
    "by_branch": "seen = 1 if cuda.ldcg(flag, 0) > 0 else seen",
    "ldcv": "seen = cuda.ldcv(flag, 0)",
    "ldcg": "seen = cuda.ldcg(flag, 0)",
    "call": "seen = peek(flag)",
    "plain": "seen = flag[0]",
}
WAITING = """
def wait(flag, out, turns):
    seen, n = 0, 0
    while seen == 0 and n < turns:
        {}
        n += 1
    out[0] = seen
"""
SIGNATURE = (types.int32[::1], types.int64[::1], types.int64)


def waiting(poll):
    names = {"cuda": cuda, "peek": cuda.jit(lambda flag: flag[0], device=True, inline="never")}
    exec(WAITING.format(POLLS[poll]), names)
    return names["wait"]


def has_fence(function):
    return "membar.gl" in cuda.compile_ptx(function, SIGNATURE, cc=(9, 0))[0]


@pytest.mark.parametrize("poll", POLLS)
def test_each_wait_without_an_atomic_read_has_a_fence(poll):
    assert has_fence(waiting(poll)) == (poll != "atomic")


def test_loops_that_work_have_none():
    def histogram(a, out, n):
        i = a[0]
        while i < a[1]:
            if a[i] > a[2]:
                cuda.atomic.add(out, a[i], 1)
            i += 1

    def probe(a, out, n):
        while a[n] != 7 and cuda.atomic.cas(a, n, 0, 7) != 0:
            n += 1

    def halve(a, out, n):
        while a[0] > 1:
            a[0] //= 2

    def search(a, out, n):
        for j in range(n):
            if a[0] == 0 or cuda.ldcg(a, j) + out[j] == 7:
                break
        out[0] = j

    def lock(a, out, n):
        while cuda.atomic.cas(a, 0, 0, 1) != 0:
            cuda.nanosleep(n)

    assert not [it.__name__ for it in (histogram, probe, halve, search, lock) if has_fence(it)]


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["0", "hot"])
@pytest.mark.parametrize("poll", POLLS)
def test_a_block_sees_the_flag_that_another_sets(poll, mode, monkeypatch):
    monkeypatch.setenv("KEELBACK_SPECIALIZE", mode)
    wait = cuda.jit(waiting(poll), device=True)

    @cuda.jit
    def kernel(flag, out, turns):
        if cuda.blockIdx.x == 0:
            wait(flag, out, turns)
        else:
            x = out[2]
            for _ in range(300_000):
                x = x * x + 12345
            out[2] = x
            cuda.atomic.add(flag, 0, 1 + (x == 7))

    out = np.zeros(3, np.int64)
    kernel[2, 1](np.zeros(2, np.int32), out, 1_000_000)
    assert out[0] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("poll", ["nanosleep", "atomic_elsewhere", "ldcv", "plain"])
def test_a_kernel_sees_the_flag_that_the_host_sets(poll):
    flag, out = cuda.mapped_array(2, np.int32), cuda.to_device(np.zeros(3, np.int64))
    flag[:] = 0
    cuda.jit(waiting(poll))[1, 1](flag, out, 5_000_000)
    time.sleep(0.02)
    flag[0] = 1
    assert out.copy_to_host()[0] == 1


@pytest.mark.cpu
@pytest.mark.parametrize("poll", POLLS)
def test_a_thread_sees_the_flag_that_a_later_one_of_its_block_sets(poll):
    wait = cuda.jit(waiting(poll), device=True)

    @cuda.jit
    def kernel(flag, out):
        if cuda.threadIdx.x == 0:
            wait(flag, out, 1_000_000)
        elif cuda.threadIdx.x == 32:
            flag[0] = 1

    out = np.zeros(3, np.int64)
    kernel[1, 33](np.zeros(2, np.int32), out)
    assert out[0] == 1
