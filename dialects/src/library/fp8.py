"""The 8-bit floats, to and from their codes. Numbers arrive as float64, so that they are rounded only once."""

import numpy as np

MAGNITUDE = 0x7FFFFFFFFFFFFFFF
FRACTION = 0xFFFFFFFFFFFFF


def encode(x, saturate, is_e5m2):
    """Rounds to the nearest, and ties to even."""
    fraction, bias, largest = (2, 15, 0x7B) if is_e5m2 else (3, 7, 0x7E)
    bits = x.view(np.int64)
    exponent = ((bits & MAGNITUDE) >> 52) - 1023 + bias
    significand = (bits & FRACTION) + (1 << 52)
    dropped = min(52 - fraction + max(1 - exponent, 0), 62)
    rounded = (significand + (1 << (dropped - 1)) - 1 + ((significand >> dropped) & 1)) >> dropped
    # The code above the largest number is infinity, or NaN in the format that has none.
    code = min((max(exponent - 1, 0) << fraction) + rounded, largest if saturate else largest + 1)
    return np.uint8(0x7F if x != x else code | ((bits >> 56) & 0x80))


def decode(code, is_e5m2):
    fraction, bias, largest = (2, 15, 0x7B) if is_e5m2 else (3, 7, 0x7E)
    magnitude = code & 0x7F
    if magnitude > largest:
        value = np.float32(np.inf if is_e5m2 and magnitude == largest + 1 else np.nan)
    elif magnitude >> fraction == 0:
        value = np.float32(magnitude) * np.float32(2.0**-16 if is_e5m2 else 2.0**-9)
    else:
        value = np.int32((magnitude << (23 - fraction)) + ((127 - bias) << 23)).view(np.float32)
    return -value if code & 0x80 else value


def encode_scale(x, saturate, round_up):
    bits = x.view(np.int64) & MAGNITUDE
    code = max(((bits + FRACTION * round_up) >> 52) - 1023 + 127, 0)
    return np.uint8(0xFF if x != x else min(code, 0xFE if saturate else 0xFF))


def decode_scale(code):
    return np.int32(0x7FC00000 if code == 0xFF else max(np.int64(code) << 23, 1 << 22)).view(np.float32)


def exact_enough(n):
    """A 64-bit integer's magnitude, as a float64 that is a power of two only if the integer is."""
    size = np.uint64(abs(n))
    low = size & np.uint64(2047)
    if size >> np.uint64(53) != 0 and low != 0:
        size = (size - low) | np.uint64(2048)
    return np.float64(size)
