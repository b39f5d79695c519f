"""Ranges, and strings as arrays of character codes."""

import numpy as np


def range_length(start, stop, step):
    if step > 0:
        return np.int64(np.uint64(stop - start - 1) // np.uint64(step)) + 1 if start < stop else 0
    return np.int64(np.uint64(start - stop - 1) // np.uint64(-step)) + 1 if start > stop else 0


def in_range(start, stop, step, number):
    lies_between = start <= number < stop if step > 0 else stop < number <= start
    return lies_between and (number - start) % step == 0


def order(a, b):
    """Below, at or above zero as `a` sorts before, with or after `b`."""
    for x, y in zip(a, b):
        if x != y:
            return np.int64(x) - np.int64(y)
    return len(a) - len(b)


def find(codes, run, start, stop, backwards):
    """Where `run` first, or last, starts within `codes[start:stop]`, or -1."""
    first = max(start + len(codes), 0) if start < 0 else start
    last = len(codes[:stop]) - len(run)
    for offset in range(last - first + 1):
        at = last - offset if backwards else first + offset
        if order(codes[at : at + len(run)], run) == 0:
            return at
    return -1


def has_end(codes, run, is_last):
    return len(run) <= len(codes) and order(codes[len(codes) - len(run) :] if is_last else codes[: len(run)], run) == 0


def is_ascii(codes):
    for code in codes:
        if code > 127:
            return False
    return True


def unpadded(codes):
    length = len(codes)
    while length > 0 and codes[length - 1] == 0:
        length -= 1
    return codes[:length]


def pad(room, codes):
    for position in range(len(room)):
        room[position] = codes[position] if position < len(codes) else 0


def next_or(iterator, default):
    for item in iterator:
        return item
    return default
