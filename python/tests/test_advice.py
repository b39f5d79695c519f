"""The message for a newcomer's mistake names the way that works."""

import importlib.util
import random
import warnings

import numpy as np
import pytest
from keelback import cuda, errors
from keelback.cuda.misc.special import prange

HAS_NUMBA = importlib.util.find_spec("numba") is not None


@cuda.jit
def child(a):
    a[0] = 1


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("a[0] = np.random.rand()", "create_xoroshiro128p_states"),
        ("a[0] = normal(0, 1)", "create_xoroshiro128p_states"),
        ("a[0] = random.random()", "create_xoroshiro128p_states"),
        ("a[0] = random.randint(0, 9)", "create_xoroshiro128p_states"),
        ("a[0] = generator.uniform()", "create_xoroshiro128p_states"),
        ("child[1, 1](a)", r"'child' cannot be launched from a kernel(?s:.*)device=True"),
        ("child.forall(4)(a)", r"'child' cannot be launched from a kernel(?s:.*)device=True"),
        ("b = cuda.device_array(3)", "on the host"),
        ("cuda.synchronize()", "cuda.syncthreads"),
    ],
)
def test_in_a_kernel(statement, advice):
    space = globals() | {"random": random, "normal": np.random.normal, "generator": np.random.default_rng()}
    exec(f"def kernel(a): {statement}", space)
    with pytest.raises(errors.TypingError, match=advice):
        cuda.jit("void(float64[:])")(space["kernel"])


def test_prange_is_a_mistake_only_in_the_kernel_itself():
    def fill(a):
        for i in prange(a.size):
            a[i] = i

    with pytest.warns(errors.NumbaPerformanceWarning, match=r"(?s)every thread runs all of it.*cuda.gridsize\(1\)"):
        kernel = cuda.jit("void(int64[:])")(fill)
    helper, a = cuda.jit(fill, device=True), cuda.device_array(3, np.int64)
    with warnings.catch_warnings(action="error"):
        cuda.jit("void(int64[:])")(lambda a: helper(a))
    kernel.forall(1)(a)
    assert a.copy_to_host().tolist() == [0, 1, 2]


def test_a_target_for_cuda_jit():
    with pytest.raises(TypeError, match="leave it out"):
        cuda.jit(target="cuda")


@pytest.mark.skipif(HAS_NUMBA, reason="needs the stand-in for Numba")
@pytest.mark.parametrize("use", ["jit(target='cuda')(f)(1)", "jit(target_backend='cuda')(f)(1)", "jit(f)[1, 1](1)"])
def test_jit_for_a_gpu(run_python, use):
    result = run_python(f"from numba import jit\ndef f(x): return x\n{use}", "-m", "keelback", status=1)
    assert "make a kernel with @cuda.jit, and launch it as f[blocks, threads]" in result.stderr


@pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
def test_a_jitclass_of_numbas_as_an_argument():
    from numba import int32
    from numba.experimental import jitclass

    @jitclass([("count", int32)])
    class Counter:
        def __init__(self):
            self.count = 1

    with pytest.raises(errors.ArgumentError, match="jitclass Counter.*namedtuple"):
        child.forall(1)(Counter())
