"""Maps over arrays, and the arithmetic behind the operators of device arrays."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, cuda
from keelback.algorithms._support import (
    COMMUTATIVE,
    Function,
    compiled,
    device_function,
    dtype_of,
    generate,
    line,
    on_device,
    output,
    remembered,
    result_dtype,
)
from keelback.cuda._operands import NUMBERS, check_stored, hands_back, holds
from keelback.cuda.ufuncs import Loop

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

# The ufuncs that kernels spell as operators. Any other is called as it is.
_OPERATORS: dict[Function, Function] = {
    np.subtract: operator.sub,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: abs,
    np.invert: operator.invert,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.logical_not: operator.not_,
}


@remembered
def _loop(function: Any, name: str) -> Loop:
    return Loop(function, name if name.isidentifier() else "elementwise", (), ())


@remembered
def _ufunc_core(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> Any:
    """The ufunc on scalars, with its operands and its result cast as NumPy casts them."""
    casts = {f"T{number}": dtype.type for number, dtype in enumerate(dtypes)}
    function = compiled(ufunc) if ufunc in COMMUTATIVE else _OPERATORS.get(ufunc, ufunc)
    parameters = ", ".join(f"a{n}" for n in range(ufunc.nin))
    call = f"f({', '.join(f'T{n}(a{n})' for n in range(ufunc.nin))})"
    if dtypes[-1] == np.bool_ and {dtype.kind for dtype in dtypes[:-1]} == {"i", "u"}:
        # A kernel would compare these as floats.
        call = "f(0, 1) if a0 < 0 else f(1, 0) if a1 < 0 else f(np.uint64(a0), np.uint64(a1))"
    return generate(f"def generated({parameters}): return T{ufunc.nin}({call})", f=function, **casts)


def _apply(core: Any, name: str, operands: list[Any], out: DeviceNDArray, stream: StreamLike) -> DeviceNDArray:
    if out.size:
        arrays = [each for each in (*operands, out) if not isinstance(each, NUMBERS)]
        views = _native.loop_views([(each, 0) for each in arrays], out.shape)
        uses = tuple("value" if isinstance(each, NUMBERS) else "item" for each in operands)
        operands = [each if isinstance(each, NUMBERS) else views.pop(0) for each in operands]
        _loop(core, name).launch([*operands, *views], (*uses, "result"), views[0].ndim, stream)
    return out


def _numpy_types(ufunc: np.ufunc, values: list[Any]) -> tuple[np.dtype[Any], ...]:
    # Python's numbers adapt to the arrays beside them.
    kinds = [type(each) if type(each) in (int, float, complex) else dtype_of(each) for each in values]
    dtypes = ufunc.resolve_dtypes((*kinds, None))
    # A comparison has an answer even for an integer that the array's type cannot hold.
    if dtypes[-1] == np.bool_ and any(
        type(it) is int and not holds(ty, it) for it, ty in zip(values, dtypes, strict=False)
    ):
        kinds = [np.result_type(each) if type(each) is int else kind for each, kind in zip(values, kinds, strict=True)]
        dtypes = ufunc.resolve_dtypes((*kinds, None))
    return dtypes


@hands_back
def elementwise(
    function: Function, *operands: Any, dtype: Any = None, out: Any = None, stream: StreamLike = 0
) -> DeviceNDArray:
    """`function` of each element of the operands, which are arrays that broadcast together, or numbers.

    A NumPy ufunc gives NumPy's result type. Any other function gives the type that it returns in a kernel.
    """
    values = [each if isinstance(each, NUMBERS) else on_device(each, stream) for each in operands]
    if isinstance(function, np.ufunc):
        if (len(values), function.nout) != (function.nin, 1):
            raise TypeError(f"{function.__name__} takes {function.nin} operands and gives {function.nout} results")
        dtypes = _numpy_types(function, values)
        values = [
            cast.type(each) if isinstance(each, NUMBERS) else each for each, cast in zip(values, dtypes, strict=False)
        ]
        core, returned = _ufunc_core(function, dtypes), dtypes[-1]
    else:
        core = compiled(function)
        returned = result_dtype(core, tuple(map(dtype_of, values))) if dtype is None else dtype
        if isinstance(returned, tuple):
            raise TypeError("the function must return one value, not a tuple")
    shapes = [each.shape for each in (*values, out) if each is not None and not isinstance(each, NUMBERS)]
    result = output(out, np.broadcast_shapes(*shapes), returned if dtype is None else dtype, stream)
    if out is not None:
        if isinstance(function, np.ufunc) and not np.can_cast(returned, result.dtype, "same_kind"):
            raise TypeError(f"the result of {function.__name__} is {returned}, and cannot be stored as {result.dtype}")
        if dtype is None:
            check_stored("the function", returned, result.dtype)
        values = [each if isinstance(each, NUMBERS) else _native.apart_from(result, each, stream) for each in values]
    return _apply(core, getattr(function, "__name__", ""), values, result, stream)


@device_function
def _same(value: Any) -> Any:
    return value


def full(shape: Any, value: Any, dtype: Any = None, *, stream: StreamLike = 0) -> DeviceNDArray:
    """A new array with `value` in every element."""
    value = np.asarray(value, dtype)[()]
    return _apply(_same, "full", [value], _native.device_array(shape, value.dtype, stream=stream), stream)


@cuda.jit
def _count(out: Any, start: Any, step: Any) -> None:
    i = cuda.grid(1)
    if i < out.size:
        out[i] = start + i * step


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, stream: StreamLike = 0) -> DeviceNDArray:
    """As `numpy.arange`."""
    start, stop = (0, start) if stop is None else (start, stop)
    dtype = np.result_type(start, stop, step) if dtype is None else dtype
    out = _native.device_array(max(0, int(-((start - stop) // step))), dtype, stream=stream)
    if out.size:
        _count.forall(out.size, stream=stream)(out, start, step)
    return out


@cuda.jit
def _gather(out: Any, array: Any, indices: Any, stray: Any) -> None:
    i = cuda.grid(1)
    if i < out.size:
        if -array.size <= indices[i] < array.size:
            out[i] = array[indices[i]]
        else:
            stray[0] = True


def take(array: Any, indices: Any, *, stream: StreamLike = 0) -> DeviceNDArray:
    """`array[indices]`, both of one dimension. It waits, to raise `IndexError` for an index that is out of bounds."""
    array, indices = line(array, stream), line(indices, stream, "the indices")
    if indices.dtype.kind not in "iu":
        raise TypeError(f"the indices must be integers, not {indices.dtype}")
    out, stray = output(None, indices.shape, array.dtype, stream), on_device(np.zeros(1, bool), stream)
    if out.size:
        _gather.forall(out.size, stream=stream)(out, array, indices, stray)
    if stray[0]:
        raise IndexError(f"an index is out of bounds for an array of {array.size} elements")
    return out
