"""What the algorithms share: how a device is shaped, users' functions, and their arrays."""

from __future__ import annotations

import builtins
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keelback import _native, _source, cuda
from keelback._types import as_dtype

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

Function = Callable[..., Any]
# Compiled code is kept for this many combinations of functions and types.
remembered = functools.lru_cache(maxsize=256)


class Plan(NamedTuple):
    """How work is spread: each of at most `blocks` blocks takes one run of at least `least` elements.

    A CPU gets one thread for each block, since it would only run the others in turn.
    """

    threads: int
    blocks: int
    least: int

    def runs(self, size: int, tile: int) -> tuple[int, int]:
        """The number of runs, and their length, which is whole tiles."""
        length = -(-max(-(-size // self.blocks), self.least) // tile) * tile
        return -(-size // length), length


_plans: dict[int, Plan] = {}


def current_plan() -> Plan:
    device = _native.current_device()
    if (plan := _plans.get(device.ordinal)) is None:
        threads = min(256, 1 << (device.attribute("MAX_THREADS_PER_BLOCK") or 1).bit_length() - 1)
        blocks = 8 * (device.attribute("MULTIPROCESSOR_COUNT") or 1)
        plan = Plan(1, 512, 1 << 15) if device.is_cpu or threads < 32 else Plan(threads, blocks, 1)
        _plans[device.ordinal] = plan
    return plan


def device_function(function: Function) -> Any:
    return cuda.jit(device=True)(function)


def launch(kernel: Any, blocks: int, threads: int, stream: StreamLike, *arguments: Any) -> None:
    # `forall` does not warn of a small grid, which is not the user's choice here.
    kernel.forall(blocks * threads, threads, stream)(*arguments)


def generate(source: str, **names: Any) -> Any:
    """The device function `generated` that `source` defines, for code that depends on a number of operands."""
    namespace = {"__name__": __name__, "cuda": cuda, "np": np, **names}
    return device_function(_source.execute(source, "<keelback>/algorithms", namespace)["generated"])


def _maximum(a: Any, b: Any) -> Any:
    return a if a >= b or a != a else b


def _minimum(a: Any, b: Any) -> Any:
    return a if a <= b or a != a else b


# Operators whose operands may change places, as kernels spell them.
_COMMUTATIVE: list[tuple[Sequence[Function], Function]] = [
    ((np.add, operator.add), lambda a, b: a + b),
    ((np.multiply, operator.mul), lambda a, b: a * b),
    ((np.maximum, builtins.max), _maximum),
    ((np.minimum, builtins.min), _minimum),
    ((np.fmax,), lambda a, b: a if a >= b or b != b else b),
    ((np.fmin,), lambda a, b: a if a <= b or b != b else b),
    ((np.bitwise_and, operator.and_), lambda a, b: a & b),
    ((np.bitwise_or, operator.or_), lambda a, b: a | b),
    ((np.bitwise_xor, operator.xor), lambda a, b: a ^ b),
    ((np.logical_and,), lambda a, b: bool(a) and bool(b)),
    ((np.logical_or,), lambda a, b: bool(a) or bool(b)),
    ((np.logical_xor,), lambda a, b: bool(a) != bool(b)),
]
COMMUTATIVE = {name: function for names, function in _COMMUTATIVE for name in names}


@remembered
def compiled(function: Function) -> Any:
    """A user's function or operator as a device function."""
    function = COMMUTATIVE.get(function, function)
    if hasattr(function, "py_func"):
        return function
    if hasattr(function, "__code__"):
        return device_function(function)
    if not callable(function):
        raise TypeError(f"expected a function, not {function!r}")
    return generate("def generated(*values): return function(*values)", function=function)


@remembered
def result_dtype(function: Any, dtypes: tuple[np.dtype[Any], ...]) -> Any:
    """The dtype, or the tuple of them, that a device function returns for such arguments."""
    probe = generate("def generated(*values): return function(*values)", function=function)
    probe.compile(tuple(map(_native.from_dtype, dtypes)))
    result = next(iter(probe.overloads.values())).signature.return_type
    return tuple(map(as_dtype, result.types)) if hasattr(result, "types") else as_dtype(result)


def dtype_of(operand: Any) -> np.dtype[Any]:
    return operand.dtype if hasattr(operand, "dtype") else np.dtype(type(operand))


def on_device(array: Any, stream: StreamLike) -> DeviceNDArray:
    return array if type(array) is _native.DeviceNDArray else _native.to_device(array, stream)


def contiguous(array: DeviceNDArray, stream: StreamLike) -> DeviceNDArray:
    """The array, or a copy of it in C order."""
    return array if array.is_c_contiguous() else copy(array, stream)


def copy(array: DeviceNDArray, stream: StreamLike) -> DeviceNDArray:
    result = _native.device_array(array.shape, array.dtype, stream=stream)
    result[...] = array
    return result


def flat(array: Any, stream: StreamLike) -> DeviceNDArray:
    array = on_device(array, stream)
    return array if array.ndim == 1 else contiguous(array, stream).reshape(array.size)


def line(array: Any, stream: StreamLike, name: str = "the array", size: int | None = None) -> DeviceNDArray:
    """A device array that must have one dimension."""
    result = on_device(array, stream)
    if result.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not shape {result.shape}")
    if size is not None and result.size != size:
        raise ValueError(f"{name} must have {size} elements, not {result.size}")
    return result


def output(out: Any, shape: tuple[int, ...], dtype: Any, stream: StreamLike) -> DeviceNDArray:
    """`out`, which must be in device memory, or a new array."""
    if out is None:
        return _native.device_array(shape, dtype, stream=stream)
    if isinstance(out, np.ndarray | list | tuple) and not hasattr(out, "__cuda_array_interface__"):
        raise TypeError("out must be a device array")
    result = on_device(out, stream)
    if result.shape != shape:
        raise ValueError(f"out must have shape {shape}, but has {result.shape}")
    return result
