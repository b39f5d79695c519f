"""Arrays made of pointers, and atomic sums of complex numbers."""

import numpy as np
import pytest
from keelback import cuda, errors, types
from keelback.cuda.np.numpy_support import carray, farray
from numpy.testing import assert_array_equal as same


def test_carray_and_farray():
    if cuda.get_current_device().target == "opencl":
        pytest.skip("OpenCL has no addresses to pass")

    @cuda.jit(types.void(types.CPointer(types.int32), types.voidptr, types.int64))
    def tables(typed, untyped, rows):
        i, j = cuda.grid(2)
        carray(typed, (rows, 4))[i, j] = 10 * i + j
        farray(untyped, (rows, 4), np.float32)[i, j] = 10 * i + j

    c, f = cuda.device_array((3, 4), np.int32), cuda.device_array((3, 4), np.float32, order="F")
    tables[1, (3, 4)](*(each.__cuda_array_interface__["data"][0] for each in (c, f)), 3)
    for found in (c, f):
        same(found.copy_to_host(), np.add.outer([0, 10, 20], range(4)))


def test_the_dtype_must_fit_the_pointer():
    with pytest.raises(errors.TypingError, match="needs a dtype"):
        cuda.compile_ptx(lambda p: carray(p, 1)[0], (types.voidptr,), device=True)
    with pytest.raises(errors.TypingError, match="mismatching dtype"):
        cuda.compile_ptx(lambda p: carray(p, 1, np.int8)[0], (types.CPointer(types.int32),), device=True)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_atomics(dtype):
    @cuda.jit
    def deposit(waves, field, old):
        i = cuda.grid(1)
        cuda.atomic.add(field, (i % 3, 0), waves[i])
        cuda.atomic.sub(field, (i % 3, 1), 1.0)
        old[i] = cuda.atomic.add(waves, i, 1j)

    waves, field, old = np.arange(30, dtype=dtype) * (1 - 2j), np.zeros((3, 2), dtype), np.zeros(30, dtype)
    before = waves.copy()
    deposit[2, 15](waves, field, old)
    same(field, np.column_stack([before.reshape(10, 3).sum(0), np.full(3, -10)]))
    same(old, before)
    same(waves, before + 1j)
