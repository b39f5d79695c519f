"""Writing a view from others that share its memory, without a temporary array.

Where there is a heap, a store to a slice asks only for `shift_order`, and otherwise copies its source.

A place is the address of a view's first element, the size of an element, and the strides. A position counts
elements with the last index fastest.
"""


def address(extents, place, position):
    found, _, strides = place
    for axis in range(len(extents) - 1, -1, -1):
        position, index = divmod(position, extents[axis])
        found += index * strides[axis]
    return found


def direction(extents, place):
    """1 if addresses rise with position, -1 if they fall, and 0 if they do neither."""
    _, span, strides = place
    found = 0
    for axis in range(len(extents) - 1, -1, -1):
        if extents[axis] > 1:
            sign = 1 if strides[axis] > 0 else -1
            if abs(strides[axis]) < span or sign == -found:
                return 0
            found = sign
            span += abs(strides[axis]) * (extents[axis] - 1)
    return found


def shift_hazards(extents, target, source):
    """Bit 0 if going forwards may overwrite an element before it is read, and bit 1 if going backwards may."""
    if source[1:] == target[1:]:
        lead = (target[0] - source[0]) * direction(extents, target)
        if target[0] == source[0] or lead != 0:
            return 0 if lead == 0 else 1 if lead > 0 else 2
    return 3


def shift_order(extents, target, sources):
    """1 if the strides show that the elements can be written first to last, -1 if last to first, and else 0."""
    found = 0
    for source in sources:
        found |= shift_hazards(extents, target, source)
    return (1, -1, 1, 0)[found]


def hazards(extents, size, target, source):
    """As `shift_hazards`, element by element if need be."""
    found = shift_hazards(extents, target, source)
    if found != 3:
        return found
    found, nests = 0, is_nested(extents, target)
    for read in range(size):
        start = address(extents, source, read)
        if nests and source[1] <= target[1]:
            for byte in (start, start + source[1] - 1):
                written = holder(extents, target, byte)
                found |= 0 if written in (-1, read) else 1 if written < read else 2
        else:
            for written in range(size):
                if read != written and -source[1] < start - address(extents, target, written) < target[1]:
                    found |= 1 if written < read else 2
    return found


def safe_order(extents, size, target, sources):
    """As `shift_order`, element by element if need be."""
    found = 0
    for source in sources:
        found |= hazards(extents, size, target, source)
    return (1, -1, 1, 0)[found]


def is_nested(extents, place):
    """Whether each stride passes all that the lesser ones span, as in any slice or transpose of a dense array."""
    _, item_size, strides = place
    for axis in range(len(extents)):
        span = item_size
        for other in range(len(extents)):
            if other != axis and abs(strides[other]) <= abs(strides[axis]):
                span += abs(strides[other]) * (extents[other] - 1)
        if extents[axis] > 1 and abs(strides[axis]) < span:
            return False
    return True


def holder(extents, place, byte):
    """The position of the element of a nested view that holds a byte, or -1."""
    start, item_size, strides = place
    rest, position, above = byte - start, 0, 1 << 62
    for axis in range(len(extents)):
        rest -= min(strides[axis], 0) * (extents[axis] - 1)
    for _ in range(len(extents)):
        widest, stride = -1, 0
        for axis in range(len(extents)):
            if extents[axis] > 1 and stride < abs(strides[axis]) < above:
                widest, stride = axis, abs(strides[axis])
        if widest < 0:
            break
        index, rest = divmod(rest, stride)
        if not 0 <= index < extents[widest]:
            return -1
        index = index if strides[widest] > 0 else extents[widest] - 1 - index
        for axis in range(widest + 1, len(extents)):
            index *= extents[axis]
        position, above = position + index, stride
    return position if 0 <= rest < item_size else -1


def position_at(extents, size, place, wanted):
    if is_nested(extents, place):
        position = holder(extents, place, wanted)
        return position if 0 <= position < size and address(extents, place, position) == wanted else -1
    for position in range(size):
        if address(extents, place, position) == wanted:
            return position
    return -1


def permute(written, read, extents, target, source):
    """Copies elements of one type. Each is read once at most, so they form chains and cycles."""
    size = len(written)
    for axis in range(len(extents)):
        if source[2][axis] == 0 and extents[axis] > 1:
            raise ValueError("the source and its target overlap in a way that needs a copy")
    for first in range(size):
        here = first
        if position_at(extents, size, source, address(extents, target, first)) >= 0:
            # A cycle is turned once, from its least position.
            here = position_at(extents, size, target, address(extents, source, first))
            while here > first:
                here = position_at(extents, size, target, address(extents, source, here))
        if here == first:
            saved = written[first]
            while here >= 0:
                following = position_at(extents, size, target, address(extents, source, here))
                written[here] = saved if following == first else read[here]
                here = -1 if following == first else following


def destination(array, positions, target, move):
    """The address that `array[positions] = values` gives the value with that number."""
    index = int(positions[move])
    return target[0] + (index + len(array) if index < 0 else index) * target[2][0]


def can_scatter_in_order(array, positions, values, target, source):
    for written in range(len(values)):
        start = destination(array, positions, target, written)
        for read in range(written + 1, len(values)):
            if -source[1] < source[0] + read * source[2][0] - start < target[1]:
                return False
    return True


def last_move_to(array, positions, target, wanted):
    for move in range(len(positions) - 1, -1, -1):
        if destination(array, positions, target, move) == wanted:
            return move
    return -1


def scatter(array, positions, values, target, source):
    """`array[positions] = values`, of one type. The last moves to each element form chains and cycles."""
    size, start, step = len(values), source[0], source[2][0]
    for written in range(size):
        for read in range(size):
            if 0 < abs(start + read * step - destination(array, positions, target, written)) < target[1]:
                raise ValueError("the source and its target overlap in a way that needs a copy")
    for first in range(size):
        place = destination(array, positions, target, first)
        if step == 0:
            array[positions[first]] = values[0]
        elif last_move_to(array, positions, target, place) == first:
            here, reader = first, position_at((size,), size, source, place)
            if (
                reader >= 0
                and last_move_to(array, positions, target, destination(array, positions, target, reader)) == reader
            ):
                # A cycle is turned once, from its least move.
                here = last_move_to(array, positions, target, start + first * step)
                while here > first:
                    here = last_move_to(array, positions, target, start + here * step)
            if here == first:
                saved = array[positions[first]]
                while here >= 0:
                    following = last_move_to(array, positions, target, start + here * step)
                    array[positions[here]] = saved if following == first else values[here]
                    here = -1 if following == first else following
