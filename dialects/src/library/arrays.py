"""NumPy's functions that make no new array."""

import numpy as np


def trace(matrix, offset, total):
    row, column = max(-offset, 0), max(offset, 0)
    for step in range(min(matrix.shape[0] - row, matrix.shape[1] - column)):
        total += matrix[row + step, column + step]
    return total


def equal(a, b):
    if a.shape != b.shape:
        return False
    for x, y in zip(a.flat, b.flat):
        if x != y:
            return False
    return True


def sorts_before(a, b):
    return a < b or (b != b and a == a)


def searchsorted(items, wanted, after_equals):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if not sorts_before(wanted, items[middle]) if after_equals else sorts_before(items[middle], wanted):
            low = middle + 1
        else:
            high = middle
    return low


def isclose(a, b, relative, absolute, equal_nan):
    if a != a and b != b:
        return bool(equal_nan)
    return a == b or (np.isfinite(b) and abs(a * 1.0 - b) <= absolute + relative * abs(b * 1.0))


def nan_to_num(x):
    return type(x)(0) if x != x else max(np.finfo(x).min, min(x, np.finfo(x).max))


def sinc(x):
    angle = np.pi * x
    return 1.0 if x == 0 else np.sin(angle) / angle
