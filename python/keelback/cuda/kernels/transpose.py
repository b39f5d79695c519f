"""Matrix transposition through shared memory."""

import functools
from typing import Any

import numpy as np

from keelback import _native, cuda
from keelback.cuda._operands import check_stored, is_on_device

_TILE, _ROWS = 32, 8
_MAX_GRID_Y = 65535


@functools.cache
def _kernel() -> Any:
    def transpose(a: Any, b: Any) -> None:
        # The extra column spreads each of the tile's columns over all the banks.
        tile = cuda.shared.array((_TILE, _TILE + 1), a.dtype)
        tx, left = cuda.threadIdx.x, cuda.blockIdx.x * _TILE
        for top in range(cuda.blockIdx.y * _TILE, a.shape[0], cuda.gridDim.y * _TILE):
            for ty in range(cuda.threadIdx.y, _TILE, _ROWS):
                if top + ty < a.shape[0] and left + tx < a.shape[1]:
                    tile[ty, tx] = a[top + ty, left + tx]
            cuda.syncthreads()
            for ty in range(cuda.threadIdx.y, _TILE, _ROWS):
                if top + tx < a.shape[0] and left + ty < a.shape[1]:
                    b[left + ty, top + tx] = tile[tx, ty]
            cuda.syncthreads()

    return cuda.jit(transpose)


def transpose(a: Any, b: Any = None) -> Any:
    """Stores the transpose of the matrix `a` in `b`, or in a new device array, and returns that. Uses `a`'s stream."""
    a = _native.to_device(a)
    if a.ndim != 2:
        raise ValueError(f"only a matrix can be transposed, and this array has {a.ndim} dimensions")
    rows, columns = a.shape
    if b is None:
        b = _native.device_array((columns, rows), a.dtype, stream=a.stream)
    elif tuple(b.shape) != (columns, rows):
        raise ValueError(f"the transpose has shape {(columns, rows)}, and the output {tuple(b.shape)}")
    elif is_on_device(b):
        a = _native.apart_from(_native.to_device(b), a, a.stream, elementwise=False)
    if isinstance(b.dtype, np.dtype):
        check_stored("transpose", a.dtype, b.dtype)
    if a.size:
        grid = (-(-columns // _TILE), min(-(-rows // _TILE), _MAX_GRID_Y))
        _kernel()[grid, (_TILE, _ROWS), a.stream](a, b)
    return b
