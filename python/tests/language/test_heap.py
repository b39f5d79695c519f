"""The heap's statistics, and what they show of when blocks are freed."""

import numpy as np
import pytest
from keelback import config, cuda, types
from keelback.cuda.memory_management import nrt, rtsys
from kernels import as_in_python, values


@pytest.fixture(autouse=True)
def statistics():
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL has no heap")
    rtsys.memsys_enable_stats()
    yield
    rtsys.memsys_disable_stats()


def counted(launch):
    """How many blocks it takes and frees."""
    before = rtsys.get_allocation_stats()
    launch()
    after = rtsys.get_allocation_stats()
    return after.alloc - before.alloc, after.free - before.free


def test_each_array_that_is_not_fused_is_counted():
    @cuda.jit
    def work(out):
        for _ in range(3):
            np.empty(0)
        d = out * 2 + 1
        out[cuda.grid(1)] = min(0, (d * d).sum())

    assert counted(lambda: work[1, 40](np.zeros(40))) == (160, 160)
    rtsys.memsys_disable_stats()
    work[1, 40](np.zeros(40))
    with pytest.raises(RuntimeError, match="disabled"):
        rtsys.memsys_get_stats_alloc()
    rtsys.memsys_enable_stats()
    assert counted(lambda: work[1, 1](np.zeros(1))) == (4, 4)
    assert rtsys.memsys_get_stats_mi_free() == rtsys.get_allocation_stats().free


def test_the_setting_has_kernels_ready_to_count(monkeypatch):
    rtsys.memsys_disable_stats()
    monkeypatch.setitem(vars(config), "CUDA_NRT_STATS", True)
    kernel = cuda.jit(lambda: np.ones(2).fill(0))
    kernel[1, 1]()
    rtsys.memsys_enable_stats()
    assert counted(kernel[1, 1]) == (1, 1)


def test_code_that_others_launch_counts_nothing():
    def kernel(out):
        out[0] = np.ones(3).sum()

    assert "malloc" not in cuda.compile_ptx(kernel, (types.float64[::1],))[0]


def test_a_block_is_freed_after_its_last_use():
    counters = nrt._counters_to_compile_for()

    @cuda.jit(device=True)
    def held():
        return cuda.atomic.add(counters, 0, 0) - cuda.atomic.add(counters, 1, 0)

    def phases(out, n, way):
        start = held()
        first = np.ones(n)
        tail = first[1:]
        second = np.ones(n)
        out[0] = held() - start + 0 * second[0]
        out[1] = held() - start
        if way:
            out[2] = held() - start
        else:
            out[2] = held() - start + 0 * tail[0]
        for k in range(n):
            items = [k + 0.5]
            if len(items) + k == 2:
                break
            out[3] = held() - start + 0 * items[0]
        if n:
            out[4] = held() - start

    assert values(phases, 4, True, count=5) == [2, 1, 0, 1, 0]
    assert values(phases, 4, False, count=5) == [2, 1, 1, 1, 0]


@pytest.mark.parametrize("way", range(6))
def test_every_way_out_frees_all(way):
    @cuda.jit(device=True)
    def descend(trail, scratch, depth):
        trail.append(depth)
        own = scratch + 1
        if depth == 3:
            raise KeyError("deep")
        return 0.0 if depth == 0 else descend(trail, own, depth - 1) + own[0]

    @cuda.jit
    def leave(out, way):
        trail, older, newer = [0], np.ones(3), np.ones(300)
        for step in range(40):
            trail.append(step)
            older, newer = newer, np.concatenate((older[:200], newer[:9]))
            if step == 30 + cuda.grid(1) % 3:
                if way == 0:
                    return
                if way == 1:
                    break
                assert way != 2
        out[0] = descend(trail, older, 2 if way == 3 else 5 if way == 4 else 0) + len(trail)

    def launch():
        try:
            leave[2, 48](np.zeros(1), way)
        except (AssertionError, KeyError):
            assert way in (2, 4)

    taken, freed = counted(launch)
    assert taken == freed > 96 * 30


@pytest.mark.parametrize("counts", [False, True])
def test_lanes_that_ask_for_different_sizes_get_blocks_apart(counts):
    if not counts:
        rtsys.memsys_disable_stats()

    @cuda.jit
    def scribble(out, sizes):
        i = cuda.grid(1)
        kept = np.full(sizes[i], i)
        for round in range(1 + i % 3):
            if (i + round) % 4:
                items = [i for _ in range(sizes[i - round] // 2)]
                out[i] += sum(items) - i * len(items)
        out[i] += kept.sum()

    sizes, out = np.random.default_rng(0).choice([0, 1, 129, 300, 2048, 2049, 5000], 200), np.zeros(200, np.int64)
    scribble[2, 100](out, sizes)
    assert out.tolist() == (sizes * np.arange(200)).tolist()


def test_counting_changes_no_value():
    @as_in_python(np.zeros(3), np.arange(9.0).reshape(3, 3) ** 2, rtol=1e-9)
    def _(out, m):
        x = np.ones(3)
        for k in range(3):
            x = np.linalg.solve(m, x) + np.array([m[k, j] for j in range(3)])
        out[:] = np.sort(x)
