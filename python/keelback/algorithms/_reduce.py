"""Reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from keelback.algorithms import _folding
from keelback.algorithms._support import (
    COMMUTATIVE,
    Function,
    compiled,
    dtype_of,
    flat,
    generate,
    on_device,
    remembered,
    result_dtype,
)
from keelback.cuda._operands import NUMBERS, exactly, fold_dtype

if TYPE_CHECKING:
    from keelback._native import StreamLike


@remembered
def reader(function: Any, are_arrays: tuple[bool, ...]) -> Any:
    """`read(i, arguments)`, which applies `function`, if there is one, to elements of the first arguments."""
    operands = ", ".join(f"arguments[{n}]" + "[np.uint64(i)]" * is_array for n, is_array in enumerate(are_arrays))
    return generate(f"def generated(i, arguments): return {'f' if function else ''}({operands})", f=function)


def widest(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which NumPy adds up such elements."""
    return np.dtype({"b": np.int64, "i": np.int64, "u": np.uint64}.get(dtype.kind, dtype))


@remembered
def _starting_from(operator: Any, dtype: Any) -> Any:
    element = _folding.element_of(dtype)
    source = "def generated(i, arguments): return operator(cast(arguments[0]), get(0, arguments[1]))"
    return generate(source, operator=operator, cast=element.cast, get=element.get)


def _reduce(
    function: Any,
    operator: Function,
    operands: tuple[Any, ...],
    size: int,
    dtype: Any,
    initial: Any,
    stream: StreamLike,
) -> Any:
    dtype, combine, commutative = _folding.checked_dtype(dtype), compiled(operator), operator in COMMUTATIVE
    is_tuple = isinstance(dtype, tuple)
    if initial is not None:
        pairs = zip(initial, dtype, strict=True) if is_tuple else [(initial, dtype)]
        parts = tuple([exactly(value, part, "initial") for value, part in pairs])
        initial = parts if is_tuple else parts[0]
    if size == 0:
        initial = getattr(operator, "identity", None) if initial is None else initial
        if initial is None:
            raise ValueError("an empty array cannot be reduced without an initial value")
        pairs = zip(initial, dtype, strict=True) if is_tuple else [(initial, dtype)]
        values = [np.asarray(value).astype(part)[()] for value, part in pairs]
    else:
        read = reader(function, tuple([not isinstance(operand, NUMBERS) for operand in operands]))
        total = _folding.fold(combine, dtype, commutative, read, size, operands, stream)
        if initial is not None:
            read = _starting_from(combine, dtype)
            total = _folding.fold(combine, dtype, commutative, read, 1, (initial, total), stream)
        values = [part[0] for part in total]
    return tuple(values) if is_tuple else values[0]


def reduce(operator: Function, array: Any, *, initial: Any = None, dtype: Any = None, stream: StreamLike = 0) -> Any:
    """Folds all elements, in order, with an associative function of two.

    `dtype` is the array's by default, unless that cannot hold `initial` or the kind of number that the function gives.
    """
    array = flat(array, stream)
    dtype = fold_dtype(compiled(operator), array.dtype, initial, widens=False) if dtype is None else dtype
    return _reduce(None, operator, (array,), array.size, dtype, initial, stream)


def map_reduce(
    function: Function,
    operator: Function,
    *operands: Any,
    initial: Any = None,
    dtype: Any = None,
    stream: StreamLike = 0,
) -> Any:
    """Folds `function` of each element of the operands, which are arrays of one shape, or numbers.

    `function` may give a tuple of numbers. `dtype`, or a tuple of them, is what it gives by default.
    """
    operands = tuple([each if isinstance(each, NUMBERS) else on_device(each, stream) for each in operands])
    shapes = {each.shape for each in operands if not isinstance(each, NUMBERS)}
    if len(shapes) != 1:
        raise ValueError(f"the operands must include arrays, all of one shape, but their shapes are {sorted(shapes)}")
    operands, function = (
        tuple([each if isinstance(each, NUMBERS) else flat(each, stream) for each in operands]),
        compiled(function),
    )
    if dtype is None:
        dtype = result_dtype(function, tuple(map(dtype_of, operands)))
        dtype = dtype if isinstance(dtype, tuple) else fold_dtype(compiled(operator), dtype, initial, widens=False)
    return _reduce(function, operator, operands, int(np.prod(shapes.pop())), dtype, initial, stream)


def sum(array: Any, *, dtype: Any = None, stream: StreamLike = 0) -> Any:
    """As `numpy.sum`: integers and booleans are added up in 64 bits."""
    array = flat(array, stream)
    dtype = widest(array.dtype) if dtype is None else np.dtype(dtype)
    if dtype == np.float16:
        return np.float16(sum(array, dtype=np.float32, stream=stream))
    return _reduce(None, np.add, (array,), array.size, dtype, None, stream)


def min(array: Any, *, stream: StreamLike = 0) -> Any:
    """The least element, or NaN if there is one."""
    return reduce(np.minimum, array, stream=stream)


def max(array: Any, *, stream: StreamLike = 0) -> Any:
    """The greatest element, or NaN if there is one."""
    return reduce(np.maximum, array, stream=stream)


def dot(a: Any, b: Any, *, stream: StreamLike = 0) -> Any:
    """The sum of the products of two arrays of one shape."""
    a, b = on_device(a, stream), on_device(b, stream)
    return map_reduce(np.multiply, np.add, a, b, dtype=np.result_type(a.dtype, b.dtype), stream=stream)
