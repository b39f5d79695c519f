"""Sorting, scans, and the reductions that count, weigh, or pass over NaNs."""

import math

import numpy as np

# Up to so many items, an insertion sort is quicker than a heapsort.
FEW = 16


def count_nonzero(items):
    count = 0
    for item in items:
        count += bool(item)
    return count


def accumulate(items, out, multiplies, skips_nan):
    kind = out.dtype.type
    so_far = kind(multiplies)
    for position in range(len(items)):
        item = kind(items[position])
        if item == item or not skips_nan:
            so_far = kind(so_far * item if multiplies else so_far + item)
        out[position] = so_far


def average(items, weights, zero):
    if items.shape != weights.shape:
        raise ValueError("the weights must have the shape of the array")
    total, scale = zero, zero
    for item, weight in zip(items.flat, weights.flat):
        total += type(zero)(item) * type(zero)(weight)
        scale += type(zero)(weight)
    if scale == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return total / scale


def nansum(items, total):
    for item in items:
        if item == item:
            total += item
    return total


def nanprod(items, product):
    for item in items:
        if item == item:
            product *= item
    return product


def count_numbers(items):
    count = 0
    for item in items:
        count += item == item
    return count


def nanmean(items, zero):
    return nansum(items, zero) / count_numbers(items)


def nanvar(items, zero, ddof=0):
    centre, squares, freedom = nanmean(items, zero), 0.0, count_numbers(items) - ddof
    for item in items:
        if item == item:
            gap = item - centre
            squares += gap.real * gap.real + gap.imag * gap.imag
    return squares / freedom if freedom > 0 else math.nan


def nanstd(items, zero, ddof=0):
    return math.sqrt(nanvar(items, zero, ddof))


def var(items, zero, ddof):
    return nanvar(items, zero, ddof) if count_numbers(items) == len(items) else math.nan


def std(items, zero, ddof):
    return math.sqrt(var(items, zero, ddof))


def extreme(items, wants_least):
    """The position of the first least or greatest number, or that of a NaN if all are."""
    if len(items) == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    found, best = 0, items[0]
    for position, item in enumerate(items):
        if best != best or (item < best if wants_least else item > best):
            found, best = position, item
    return found, best


def nanmin(items):
    return extreme(items, True)[1]


def nanmax(items):
    return extreme(items, False)[1]


def position_of_number(position, item):
    if item != item:
        raise ValueError("All-NaN slice encountered")
    return position


def nanargmin(items):
    return position_of_number(*extreme(items, True))


def nanargmax(items):
    return position_of_number(*extreme(items, False))


def precedes(a, b, keys):
    """NaNs come last. With `keys`, the items are positions in those, and equal keys keep their order."""
    if isinstance(a, tuple):
        return a < b
    elif keys is None:
        return np.less(a, b) or (b != b and a == a)
    else:
        x, y = keys[a], keys[b]
        return np.less(x, y) or (y != y and x == x) or (a < b and (x == y or (x != x and y != y)))


def sift(items, keys, root, end):
    item = items[root]
    while 2 * root + 1 < end:
        child = 2 * root + 1
        if child + 1 < end and precedes(items[child], items[child + 1], keys):
            child += 1
        if not precedes(item, items[child], keys):
            break
        items[root] = items[child]
        root = child
    items[root] = item


def sort(items, keys=None):
    size = len(items)
    if size <= FEW:
        # No index depends on the values, so a short array of known size can stay in registers.
        for end in range(1, size):
            for back in range(end):
                lower, upper = items[end - back - 1], items[end - back]
                is_reversed = precedes(upper, lower, keys)
                items[end - back - 1] = upper if is_reversed else lower
                items[end - back] = lower if is_reversed else upper
        return
    for root in range(size // 2 - 1, -1, -1):
        sift(items, keys, root, size)
    for end in range(size - 1, 0, -1):
        items[0], items[end] = items[end], items[0]
        sift(items, keys, 0, end)


def argsort(keys, order):
    for position in range(len(order)):
        order[position] = position
    sort(order, keys)


def middle(items, count):
    if count == 0:
        return math.nan
    lower, upper = items[(count - 1) // 2] * 1.0, items[count // 2] * 1.0
    return lower if count % 2 else (lower + upper) / 2


def nanmedian(copy):
    sort(copy)
    return middle(copy, count_numbers(copy))


def median(copy):
    sort(copy)
    return middle(copy, len(copy)) if count_numbers(copy) == len(copy) else math.nan


def quantile(copy, share, skips_nan):
    if not 0 <= share <= 1:
        raise ValueError("a quantile must lie between 0 and 1, and a percentile between 0 and 100")
    sort(copy)
    count = count_numbers(copy)
    if count == 0 or (count < len(copy) and not skips_nan):
        return math.nan
    place = share * (count - 1)
    below = int(place)
    lower, upper, part = np.float64(copy[below]), np.float64(copy[min(below + 1, count - 1)]), place - below
    return lower + (upper - lower) * part if part < 0.5 else upper - (upper - lower) * (1 - part)
