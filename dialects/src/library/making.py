"""What NumPy's ways to make an array need beyond a formula for each element."""

import math

import numpy as np


def whole_steps(start, stop, step):
    return max(-((start - stop) // step), 0)


def steps(start, stop, step):
    count = math.ceil((stop - start) / step)
    if not abs(count) < 2.0**62:
        raise ValueError("arange: cannot compute length")
    return max(int(count), 0)


def spaced(start, stop, count, has_endpoint, position):
    gaps = count - 1 if has_endpoint else count
    if position == 0:
        return start
    return stop if position == gaps else type(start)(start + position * ((stop - start) / gaps))


def diag(source):
    if source.ndim == 1:
        made = np.zeros((len(source), len(source)), source.dtype)
        for i in range(len(source)):
            made[i, i] = source[i]
        return made
    else:
        found = np.empty(min(source.shape), source.dtype)
        for i in range(len(found)):
            found[i] = source[i, i]
        return found


def positions(items):
    """Those of the items that are true."""
    count = 0
    for item in items:
        count += bool(item)
    # The bound may spare the heap, and holds if another thread changes the items.
    found, filled = np.empty(min(count, len(items)), np.int64), 0
    for position, item in enumerate(items):
        if item and filled < len(found):
            found[filled] = position
            filled += 1
    return found
