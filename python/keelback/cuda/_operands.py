"""What ufuncs, reductions and algorithms share: which conversions keep a value, and other libraries' arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from keelback import _native

F = TypeVar("F", bound=Callable[..., Any])
NUMBERS = (int, float, complex, np.number, np.bool_)
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def are_numeric(*dtypes: np.dtype[Any]) -> bool:
    return all(dtype.kind in _KINDS for dtype in dtypes)


def drops_kind(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    """Whether the conversion goes down the line from complex numbers to floats, integers and booleans."""
    return are_numeric(source, target) and _KINDS[source.kind] > _KINDS[target.kind]


def check_stored(name: str, result: np.dtype[Any], out: np.dtype[Any]) -> None:
    if drops_kind(result, out):
        raise TypeError(f"the result of {name} is {result}, and cannot be stored as {out}")


def as_numpy(values: Any) -> Any:
    """As `numpy.asarray`, but an integer of more than 64 bits is a float."""
    array = np.asarray(values)
    return array.astype(float) if array.dtype.hasobject and isinstance(values, int) else array


def converted(values: Any, dtype: np.dtype[Any]) -> Any:
    """A number or a NumPy array in that dtype, with no warning of what is lost."""
    values = as_numpy(values)
    with np.errstate(all="ignore"):
        return (values.real if values.dtype.kind == "c" != dtype.kind else values).astype(dtype, copy=False)


def holds(dtype: np.dtype[Any], values: Any) -> bool:
    """Whether the dtype has the value of a number, or of all in a NumPy array. Floats and lone integers may round."""
    values = as_numpy(values)
    if np.can_cast(values.dtype, dtype):
        return True
    if not are_numeric(values.dtype, dtype):
        return not values.dtype.hasobject and np.can_cast(values.dtype, dtype, "same_kind")
    if values.dtype.kind == "c" != dtype.kind and values.imag.any():
        return False
    narrow = converted(values, dtype)
    if dtype.kind in "fc" and (values.dtype.kind in "fc" or not values.ndim):
        return bool((np.isfinite(narrow) == np.isfinite(values)).all())
    return bool((narrow == values).all())


def exactly(number: Any, dtype: np.dtype[Any], name: str) -> Any:
    """The number as a scalar of that dtype, which must hold it."""
    if not holds(dtype, number):
        raise TypeError(f"{name} is {number}, which {dtype} cannot hold")
    return converted(number, dtype)[()]


@functools.lru_cache(maxsize=256)
def _combined(combine: Any, dtype: np.dtype[Any]) -> np.dtype[Any]:
    from keelback.algorithms._support import result_dtype  # That module imports this one.

    return result_dtype(combine, (dtype, dtype))  # type: ignore[no-any-return]


def fold_dtype(combine: Any, dtype: np.dtype[Any], initial: Any, *, widens: bool) -> np.dtype[Any]:
    """The dtype in which such elements and `initial` are folded with a device function.

    It takes in `initial` and the kind of the function's result, and with `widens` the result's width too.
    """
    if not are_numeric(dtype):
        return dtype
    if initial is not None and not holds(dtype, initial):
        dtype = np.promote_types(dtype, as_numpy(initial).dtype)
    while True:
        result = _combined(combine, dtype)
        # NumPy would take a signed integer and `uint64` for floats.
        both_integers = dtype.kind in "iu" and result.kind in "iu"
        wider = max(dtype, result, key=lambda it: it.itemsize) if both_integers else np.promote_types(dtype, result)
        if wider == dtype or not (widens or drops_kind(result, dtype)):
            return dtype
        dtype = wider


def is_on_device(array: object) -> bool:
    return isinstance(array, _native.DeviceNDArrayBase) or hasattr(array, "__cuda_array_interface__")


def is_foreign(array: object) -> bool:
    """Whether it is another library's device array."""
    return not isinstance(array, _native.DeviceNDArrayBase | np.ndarray) and hasattr(array, "__cuda_array_interface__")


def hands_back(function: F) -> F:
    """Makes other libraries' later work on the arguments wait for the work that the function puts on `stream=`."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]

    @functools.wraps(function)
    def ordered(*args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        given = (*args, *keywords.values())
        flat = (item for each in given for item in (each if isinstance(each, tuple) else (each,)))
        if foreign := list(filter(is_foreign, flat)):
            _native.hand_back(foreign, (dict(zip(names, args, strict=False)) | keywords).get("stream", 0))
        return result

    return cast(F, ordered)
