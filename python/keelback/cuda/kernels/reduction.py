"""`cuda.reduce`."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, cuda
from keelback.cuda._operands import are_numeric, check_stored, exactly, fold_dtype, hands_back, is_on_device

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

_BLOCK = 256
_PER_BLOCK = 16 * _BLOCK


def reduction_kernel(combine: Any) -> Any:
    """A kernel in which each block folds its own stretch of the values with the device function `combine`."""

    def reduce(values: Any, results: Any, init: Any) -> None:
        partial = cuda.shared.array(_BLOCK, results.dtype)
        me, start = cuda.threadIdx.x, cuda.blockIdx.x * _PER_BLOCK
        count = min(_PER_BLOCK, values.size - start)
        if me < count:
            partial[me] = values[start + me]
            total = partial[me]
            for i in range(me + _BLOCK, count, _BLOCK):
                total = combine(total, values[start + i])
            partial[me] = total
        width = _BLOCK // 2
        while width > 0:
            cuda.syncthreads()
            if me < width and me + width < count:
                partial[me] = combine(partial[me], partial[me + width])
            width //= 2
        if me == 0:
            if init is not None:
                partial[0] = combine(partial[0], init)
            results[cuda.blockIdx.x] = partial[0]

    return cuda.jit(reduce)


def fold(kernel: Any, values: "DeviceNDArray", dtype: Any, init: Any, stream: "StreamLike") -> "DeviceNDArray":
    """Applies a `reduction_kernel` until one element of `dtype` is left. `values` is not empty; `init` may be None."""
    while True:
        blocks = -(-values.size // _PER_BLOCK)
        results = _native.device_array(blocks, dtype, stream=stream)
        kernel[blocks, _BLOCK, stream](values, results, init if blocks == 1 else None)
        if blocks == 1:
            return results
        values = results


@functools.lru_cache(maxsize=256)
def _compiled(functor: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """The device function, and its kernel."""
    combine = functor if hasattr(functor, "py_func") else cuda.jit(device=True)(functor)
    return combine, reduction_kernel(combine)


@functools.cache
def _storing_kernel() -> Any:
    def store_result(res: Any, result: Any, is_integer: bool) -> None:
        res[0] = result[0]
        if is_integer and res[0] != result[0]:
            raise OverflowError("the result of the reduction does not fit in the dtype of res")

    return cuda.jit(store_result)


class Reduce:
    """Folds 1-D arrays with a function of two elements, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._functor = functor

    @hands_back
    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: "StreamLike" = 0
    ) -> Any:
        """Folds `init` and the first `size` elements. Returns the result, or stores it in `res[0]`."""
        if arr.ndim != 1:
            raise TypeError("only support 1D array")
        values = _native.to_device(arr[:size], stream)
        combine, kernel = _compiled(self._functor)
        dtype = fold_dtype(combine, values.dtype, init, widens=True)
        init = exactly(init, dtype, "init") if are_numeric(dtype) else np.array(init, dtype)[()]
        result: Any = fold(kernel, values, dtype, init, stream) if values.size else np.array([init])
        if res is None:
            return result[0]
        if not is_on_device(res):
            res[0] = exactly(result[0], res.dtype, "the result")
            return None
        first = _native.to_device(res)[:1]
        if first.dtype == dtype:
            first.copy_to_device(result, stream=stream)
        elif first.shape != (1,):
            raise ValueError(f"res must be a vector with room for the result, but has shape {res.shape}")
        else:
            check_stored("the reduction", dtype, first.dtype)
            _storing_kernel().forall(1, 1, stream)(first, _native.to_device(result, stream), first.dtype.kind in "iu")
        return None


reduce = Reduce
