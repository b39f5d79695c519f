"""`cuda.random`: Blackman and Vigna's xoroshiro128+ with its 2016 constants, drawn from as Numba draws from it.

The Python package also runs this text on the host.
"""

import math

import numpy as np


def init_xoroshiro128p_state(states, index, seed):
    """Sets both words of `states[index]` to SplitMix64's first output for `seed`."""
    mixed = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    state = states[np.int64(index)]
    state["s0"] = state["s1"] = mixed ^ (mixed >> np.uint64(31))


def rotl(x, k):
    """The 64 bits of `x`, rotated left by `k`."""
    return (np.uint64(x) << np.uint64(k)) | (np.uint64(x) >> np.uint64(64 - k))


def xoroshiro128p_next(states, index):
    """The next uint64 of generator `index`."""
    state = states[np.int64(index)]
    first, second = state["s0"], state["s1"]
    both = first ^ second
    state["s0"] = rotl(first, 55) ^ both ^ (both << np.uint64(14))
    state["s1"] = rotl(both, 36)
    return first + second


def xoroshiro128p_jump(states, index):
    """Moves generator `index` on by 2**64 draws."""
    state = states[np.int64(index)]
    first = second = np.uint64(0)
    for term in range(128):
        polynomial = np.uint64(0xBEAC0467EBA5FACB) if term < 64 else np.uint64(0xD86B048B86AA9922)
        if (polynomial >> np.uint64(term % 64)) & np.uint64(1):
            first ^= state["s0"]
            second ^= state["s1"]
        xoroshiro128p_next(states, index)
    state["s0"] = first
    state["s1"] = second


def uint64_to_unit_float64(x):
    """The top 53 bits of `x` as a fraction."""
    return np.float64(np.uint64(x) >> np.uint64(11)) / 9007199254740992.0


def uint64_to_unit_float32(x):
    """That fraction as the nearest float32 below 1."""
    return min(np.float32(np.uint64(x) >> np.uint64(11)) * np.float32(2.0**-53), np.float32(0.99999994))


def xoroshiro128p_uniform_float32(states, index):
    """A float32 from 0 to just below 1, from one draw."""
    return uint64_to_unit_float32(xoroshiro128p_next(states, index))


def xoroshiro128p_uniform_float64(states, index):
    """A float64 from 0 to just below 1, from one draw."""
    return uint64_to_unit_float64(xoroshiro128p_next(states, index))


def xoroshiro128p_normal_float32(states, index):
    """A standard normal float32, from two draws by the Box-Muller transform."""
    radius = math.sqrt(np.float32(-2) * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(np.float32(2 * math.pi) * xoroshiro128p_uniform_float32(states, index))


def xoroshiro128p_normal_float64(states, index):
    """A standard normal float64. As in Numba, its two draws are first rounded to float32."""
    radius = math.sqrt(-2.0 * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(2 * math.pi * np.float64(xoroshiro128p_uniform_float32(states, index)))
