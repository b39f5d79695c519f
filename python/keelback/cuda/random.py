"""Parallel random numbers: one xoroshiro128+ generator for each thread, with the same streams as Numba's."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, _source

if TYPE_CHECKING:
    from keelback._native import StreamLike

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = _native.from_dtype(xoroshiro128p_dtype)

_library = _source.execute(_native.RANDOM_SOURCE, "<keelback>/random.py", {"__name__": __name__})


def _function(name: str) -> Callable[..., Any]:
    """A function of the compiler's library. Where Numba is in use, `@njit` code can call it too."""
    has_numba = "numba.core.dispatcher" in sys.modules
    for_host = sys.modules["numba"].njit if has_numba else lambda function: np.errstate(over="ignore")(function)
    _library[name] = function = for_host(_library[name])
    function.__keelback_path__ = f"cuda.random.{name}"
    return function  # type: ignore[no-any-return]


# Numba would take longer to compile this one than it will ever run.
_seed_state = np.errstate(over="ignore")(_library["init_xoroshiro128p_state"])

init_xoroshiro128p_state = _function("init_xoroshiro128p_state")
rotl = _function("rotl")
uint64_to_unit_float32 = _function("uint64_to_unit_float32")
uint64_to_unit_float64 = _function("uint64_to_unit_float64")
xoroshiro128p_jump = _function("xoroshiro128p_jump")
xoroshiro128p_next = _function("xoroshiro128p_next")
xoroshiro128p_normal_float32 = _function("xoroshiro128p_normal_float32")
xoroshiro128p_normal_float64 = _function("xoroshiro128p_normal_float64")
xoroshiro128p_uniform_float32 = _function("xoroshiro128p_uniform_float32")
xoroshiro128p_uniform_float64 = _function("xoroshiro128p_uniform_float64")


def _starting_states(like: Any, seed: int, subsequence_start: int) -> Any:
    if like.ndim != 1 or like.dtype != xoroshiro128p_dtype:
        raise TypeError(f"states must be a 1-D array of xoroshiro128p_dtype, not {like.ndim}-D of {like.dtype}")
    if subsequence_start < 0:
        raise ValueError(f"subsequence_start must not be negative, and is {subsequence_start}")
    origin = np.empty(1, xoroshiro128p_dtype)
    _seed_state(origin, 0, int(seed) % 2**64)
    states = _native.random_states(origin.tobytes(), int(subsequence_start), like.size)
    return np.frombuffer(states, xoroshiro128p_dtype)


def init_xoroshiro128p_states_cpu(states: Any, seed: int, subsequence_start: int) -> None:
    """`init_xoroshiro128p_states` for a NumPy array."""
    states[:] = _starting_states(states, seed, subsequence_start)


def init_xoroshiro128p_states(states: Any, seed: int, subsequence_start: int = 0, stream: "StreamLike" = 0) -> None:
    """Sets generator `i` of a device array to `(subsequence_start + i) * 2**64` draws into the sequence of `seed`."""
    states.copy_to_device(_starting_states(states, seed, subsequence_start), stream=stream)


def create_xoroshiro128p_states(
    n: int, seed: int, subsequence_start: int = 0, stream: "StreamLike" = 0
) -> _native.DeviceNDArray:
    """A device array of `n` generators, set as by `init_xoroshiro128p_states`."""
    states = _native.device_array(n, xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states
