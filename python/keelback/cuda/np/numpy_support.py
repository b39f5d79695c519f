"""Conversions between NumPy's dtypes and type objects."""

import numpy as np

from keelback._native import from_dtype
from keelback._types import as_dtype
from keelback.cuda.stubs import Stub

__all__ = ["as_dtype", "carray", "farray", "from_dtype", "numpy_version"]

numpy_version = tuple(int(part) for part in np.__version__.split(".")[:2])

carray = Stub("cuda.np.numpy_support.carray", "carray(ptr, shape, dtype=None): memory as an array in C order.")
farray = Stub("cuda.np.numpy_support.farray", "farray(ptr, shape, dtype=None): memory as an array in Fortran order.")
