"""The methods and operators of lists, in terms of `append`, `pop` and indexing."""


def extend(items, more):
    if isinstance(more, list):
        # They may be one list.
        for position in range(len(more)):
            items.append(more[position])
    else:
        for item in more:
            items.append(item)


def repeat(items, source, times):
    size = len(source)
    if size:
        for _ in range(times):
            for position in range(size):
                items.append(source[position])


def take(items, source, start, step, size):
    for position in range(min(size, len(source))):
        items.append(source[start + position * step])


def insert(items, wanted, item):
    size = len(items)
    place = max(int(wanted) + size, 0) if wanted < 0 else min(wanted, size)
    items.append(item)
    for position in range(size, place, -1):
        items[position] = items[position - 1]
    items[place] = item


def pop_at(items, wanted):
    if not -len(items) <= wanted < len(items):
        raise IndexError("pop index out of range")
    item = items[wanted]
    for position in range(wanted + len(items) if wanted < 0 else int(wanted), len(items) - 1):
        items[position] = items[position + 1]
    items.pop()
    return item


def index(items, wanted):
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError("the item is not in the list")


def remove(items, wanted):
    items.pop(index(items, wanted))


def count(items, wanted):
    found = 0
    for item in items:
        found += item == wanted
    return found


def reverse(items):
    for position in range(len(items) // 2):
        items[position], items[-1 - position] = items[-1 - position], items[position]


def compare(test, first, second):
    for a, b in zip(first, second):
        if a != b:
            return test(a, b)
    return test(len(first), len(second))


def has_items(maybe):
    return maybe is not None and len(maybe) > 0
