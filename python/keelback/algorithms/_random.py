"""Counter-based random numbers: Philox4x64-10 of Salmon, Moraes, Dror and Shaw, which NumPy has too."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, cuda
from keelback.algorithms._support import device_function, remembered

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

_MULTIPLIERS = (np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157))
_KEY_STEPS = (np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B))


@device_function
def _high_product(a: Any, b: Any) -> Any:
    return np.uint64(cuda.libdevice.umul64hi(np.int64(a), np.int64(b)))


@device_function
def philox(counter: Any, key: Any) -> Any:
    """For kernels: four random `uint64` that depend only on a counter of four integers and a key of two."""
    a, b, c, d = np.uint64(counter[0]), np.uint64(counter[1]), np.uint64(counter[2]), np.uint64(counter[3])
    first, second = np.uint64(key[0]), np.uint64(key[1])
    for _ in range(10):
        a, b, c, d = (
            _high_product(_MULTIPLIERS[1], c) ^ b ^ first,
            _MULTIPLIERS[1] * c,
            _high_product(_MULTIPLIERS[0], a) ^ d ^ second,
            _MULTIPLIERS[0] * a,
        )
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return a, b, c, d


# Each of these turns two random words into numbers.


def _raw(x: Any, y: Any, unused: Any, also_unused: Any) -> Any:
    return x, y


def _integers(x: Any, y: Any, low: Any, most: Any) -> Any:
    span = most + np.uint64(1)
    return (low + _high_product(x, span), low + _high_product(y, span)) if span else (x, y)


@device_function
def _unit64(word: Any) -> Any:
    return (word >> 11) * 2.0**-53


@device_function
def _unit32(word: Any) -> Any:
    return np.float32(np.uint32(word) >> 8) * np.float32(2.0**-24)


def _uniform64(x: Any, y: Any, low: Any, width: Any) -> Any:
    return low + width * _unit64(x), low + width * _unit64(y)


def _uniform32(x: Any, y: Any, low: Any, width: Any) -> Any:
    a, b, c, d = _unit32(x), _unit32(x >> 32), _unit32(y), _unit32(y >> 32)
    return low + width * a, low + width * b, low + width * c, low + width * d


@device_function
def _box_muller(u: Any, v: Any, mean: Any, deviation: Any) -> Any:
    real = type(u)
    radius, angle = deviation * math.sqrt(real(-2) * math.log(real(1) - u)), real(2 * math.pi) * v
    return mean + radius * math.cos(angle), mean + radius * math.sin(angle)


def _normal64(x: Any, y: Any, mean: Any, deviation: Any) -> Any:
    return _box_muller(_unit64(x), _unit64(y), mean, deviation)


def _normal32(x: Any, y: Any, mean: Any, deviation: Any) -> Any:
    first = _box_muller(_unit32(x), _unit32(x >> 32), mean, deviation)
    return first + _box_muller(_unit32(y), _unit32(y >> 32), mean, deviation)


@remembered
def _kernel(convert: Any) -> Any:
    convert = device_function(convert)

    def fill_with_random(out: Any, counter: Any, key: Any, first: Any, second: Any) -> None:
        i = cuda.grid(1)
        a, b, c, d = philox((counter + np.uint64(i + 1), 0, 0, 0), key)
        numbers = convert(a, b, first, second) + convert(c, d, first, second)
        for k in range(len(numbers)):
            if i * len(numbers) + k < out.size:
                out[i * len(numbers) + k] = numbers[k]

    return cuda.jit(fill_with_random)


class Philox:
    """Fills arrays with the stream of `numpy.random.Philox(key=key, counter=counter)`, whatever the target.

    Each call starts at a new block of four 64-bit words, and adds the blocks that it used to `counter`.
    """

    def __init__(self, key: int, counter: int = 0) -> None:
        self.key, self.counter = operator.index(key), operator.index(counter)
        if not (0 <= self.key < 2**128 and 0 <= self.counter < 2**64):
            raise ValueError("the key must be from 0 to 2**128 - 1, and the counter from 0 to 2**64 - 1")

    def _fill(self, convert: Any, shape: Any, dtype: Any, first: Any, second: Any, stream: StreamLike) -> DeviceNDArray:
        out = _native.device_array(shape, dtype, stream=stream)
        if blocks := -(-out.size // (8 if out.dtype == np.float32 else 4)):
            key = np.uint64(self.key % 2**64), np.uint64(self.key >> 64)
            _kernel(convert).forall(blocks, stream=stream)(
                out.reshape(out.size), np.uint64(self.counter), key, first, second
            )
            self.counter = (self.counter + blocks) % 2**64
        return out

    def _floats(
        self, ways: tuple[Any, Any], shape: Any, dtype: Any, a: float, b: float, stream: StreamLike
    ) -> DeviceNDArray:
        if (dtype := np.dtype(dtype)) not in (np.float32, np.float64):
            raise TypeError(f"the dtype must be float32 or float64, not {dtype}")
        return self._fill(ways[dtype == np.float64], shape, dtype, dtype.type(a), dtype.type(b), stream)

    def raw(self, shape: Any, *, stream: StreamLike = 0) -> DeviceNDArray:
        """The words themselves, as `uint64`."""
        return self._fill(_raw, shape, np.uint64, 0, 0, stream)

    def uniform(
        self, shape: Any, low: float = 0.0, high: float = 1.0, dtype: Any = np.float64, *, stream: StreamLike = 0
    ) -> DeviceNDArray:
        """Floats from `low` up to `high`. From 0 to 1 they are exactly those of NumPy's `Generator.random`."""
        return self._floats((_uniform32, _uniform64), shape, dtype, low, high - low, stream)

    def normal(
        self, shape: Any, mean: float = 0.0, deviation: float = 1.0, dtype: Any = np.float64, *, stream: StreamLike = 0
    ) -> DeviceNDArray:
        """Normally distributed floats, by the Box-Muller transform."""
        return self._floats((_normal32, _normal64), shape, dtype, mean, deviation, stream)

    def integers(
        self, shape: Any, low: int, high: int, dtype: Any = np.int64, *, stream: StreamLike = 0
    ) -> DeviceNDArray:
        """Integers from `low` to below `high`. Their probabilities differ by at most `2**-64`."""
        limits, low, high = np.iinfo(dtype), operator.index(low), operator.index(high)
        if not limits.min <= low < high <= limits.max + 1:
            raise ValueError(f"the range from {low} to below {high} is empty, or does not fit {limits.dtype}")
        return self._fill(_integers, shape, dtype, np.uint64(low % 2**64), np.uint64(high - low - 1), stream)
