"""Hot kernels are timed on their own launches, and keep the fastest of their candidates."""

import numpy as np
import pytest
from keelback import _native, cuda

pytestmark = pytest.mark.filterwarnings("ignore:Grid size")


@pytest.fixture(autouse=True)
def measuring(monkeypatch, tmp_path):
    if cuda.get_current_device().target == "opencl":
        pytest.skip("no pass offers candidates on OpenCL")
    monkeypatch.setenv("KEELBACK_SPECIALIZE", "measure")
    monkeypatch.setenv("KEELBACK_CACHE", str(tmp_path))


def matmul(a, b, c):
    j, i = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] += total


def matvec(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        total = np.float32(0)
        for k in range(x.size):
            total += a[i, k] * x[k]
        y[i] += total


def add(a, b, c):
    i = cuda.grid(1)
    if i < c.size:
        c[i] += a[i] + b[i]


class Job:
    """Each launch adds the same small integers, so the output tells how many ran, and whether each was right."""

    def __init__(self, function):
        scale = 8 if cuda.get_current_device().target == "cuda" else 1
        n, rows, items = 250 * scale, 1001 * scale, 500_001 * scale**2
        shapes, self.shape, reference = {
            matmul: ([(n, 203), (203, n)], ((-(-n // 16),) * 2, (16, 16)), np.matmul),
            matvec: ([(rows, 2100), (2100,)], (-(-rows // 64), 64), np.matmul),
            add: ([(items,), (items,)], (-(-items // 256), 256), np.add),
        }[function]
        inputs = [np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float32) for shape in shapes]
        self.kernel, self.step, self.launches = cuda.jit(function), reference(*inputs), 0
        self.arrays = [cuda.to_device(array) for array in (*inputs, np.zeros_like(self.step))]

    @property
    def variants(self):
        return [variant for code in self.kernel.overloads.values() for variant in code.variants]

    @property
    def hot(self):
        return [variant for variant in self.variants if variant["hot"]]

    def launch(self, stream=0):
        self.kernel[(*self.shape, stream)](*self.arrays)
        self.launches += 1

    def run_until(self, is_done):
        while not is_done():
            assert self.launches < 20_000, self.variants
            self.launch()
            cuda.synchronize()
            _native.wait_for_hot_variants()

    def check(self):
        np.testing.assert_array_equal(self.arrays[-1].copy_to_host(), self.step * self.launches)


@pytest.mark.parametrize(("function", "decision"), [(matmul, "tile"), (matvec, "rows"), (add, "merge")])
def test_every_candidate_is_right_and_no_launch_is_added(function, decision):
    job = Job(function)
    job.run_until(lambda: job.hot)
    assert job.hot[0]["choices"][decision] != "off"
    assert "choices" not in job.hot[0]["facts"]
    job.run_until(lambda: len(job.hot) >= 3 and all(it["launch_seconds"] or it["dropped"] for it in job.hot))
    job.check()
    assert len({it["facts"] for it in job.hot}) == len(job.hot)
    assert all(seconds > 0 for it in job.variants for seconds in it["launch_seconds"])


def test_the_winner_is_remembered():
    job = Job(add)
    job.run_until(lambda: len(job.hot) == 3)
    job.run_until(lambda end=job.launches + 20: job.launches == end)
    later = Job(add)
    later.run_until(lambda: later.launches == 50)
    later.check()
    assert [it["facts"] for it in later.hot] == [it["facts"] for it in job.hot if not it["dropped"]]
    assert not any(it["launch_seconds"] for it in later.variants)


def test_launches_that_never_wait_are_all_run():
    job = Job(add)
    for _ in range(300):
        job.launch()
    job.check()


@pytest.mark.gpu
def test_a_graph_can_be_recorded_at_any_point_of_a_trial():
    cupy = pytest.importorskip("cupy")
    job, theirs = Job(add), cupy.cuda.Stream(non_blocking=True)
    stream = cuda.external_stream(theirs.ptr)

    def replay_and_look():
        cuda.synchronize()
        theirs.begin_capture()
        job.launch(stream)
        theirs.end_capture().launch(theirs)
        theirs.synchronize()
        return len(job.hot) >= 3 and all(it["launch_seconds"] for it in job.hot)

    job.run_until(lambda: job.variants)
    job.run_until(replay_and_look)
    job.check()
