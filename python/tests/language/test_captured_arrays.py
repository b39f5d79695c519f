"""Device arrays that kernels name as globals, or take from closures."""

import collections
import gc

import numpy as np
import pytest
from keelback import cuda, errors
from numpy.testing import assert_array_equal as same


def scaler(gains):
    @cuda.jit(device=True)
    def gain(i):
        return gains[i % len(gains)]

    @cuda.jit
    def scale(x, extra=0.0):
        x[cuda.grid(1)] = x[cuda.grid(1)] * gain(cuda.grid(1)) + extra

    return scale


def test_a_kernel_sees_later_changes():
    gains, x = cuda.to_device(np.array([1.0, 2.0, 4.0])), np.ones(6)
    scale = scaler(gains)
    scale[1, 6](x)
    gains.copy_to_device(np.array([3.0, 3.0, 0.5]))
    scale[1, 6](x, 1.0)
    same(x, np.tile([4.0, 7.0, 3.0], 2))
    assert [len(each) for each in scale.signatures] == [1, 2]


def test_kernels_with_the_same_code_keep_their_own_arrays_alive():
    kernels = [scaler(cuda.to_device(np.full(2, float(n)))) for n in (2, 3)]
    x = np.ones(4)
    for kernel in kernels * 2:
        kernel[1, 4](x)
        gc.collect()
        cuda.to_device(np.zeros(2))
    same(x, np.full(4, 36.0))


def test_a_captured_array_may_be_an_argument_too(monkeypatch):
    monkeypatch.setenv("KEELBACK_SPECIALIZE", "first")
    state = cuda.to_device(np.zeros(2))

    @cuda.jit
    def bump(x):
        x[0] = 1.0
        state[0] += 2.0
        x[1] = x[0]

    other = cuda.to_device(np.zeros(2))
    bump[1, 1](other)
    same(other.copy_to_host(), [1, 1])
    bump[1, 1](state)
    same(state.copy_to_host(), [3, 3])


def test_tuples_views_and_declared_signatures():
    grid = cuda.to_device(np.arange(12, dtype=np.int32).reshape(3, 4))
    columns = (grid[:, 0], grid[:, 2])
    named = collections.namedtuple("Tables", "counts size")(cuda.to_device(np.zeros(1, np.int64)), 3)

    @cuda.jit("void(float64[:], float32)")
    def gather(out, weight):
        i = cuda.grid(1)
        out[i] = weight * columns[i % 2][i] + grid.shape[1]
        cuda.atomic.add(named.counts, 0, named.size)

    out = np.zeros(3)
    gather[1, 3](out, 2)
    same(out, [4, 16, 20])
    same(named.counts.copy_to_host(), [9])


def test_code_that_others_launch_cannot_capture():
    table = cuda.to_device(np.zeros(2))
    with pytest.raises(errors.TypingError, match="pass it as an argument"):
        cuda.compile_ptx(lambda: table[0], (), device=True)
