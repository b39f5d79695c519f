"""Radix sort and bitonic sort. Both order keys as NumPy does: NaN last, and the two zeros as equal."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, cuda
from keelback.algorithms import _folding
from keelback.algorithms._elementwise import arange, take
from keelback.algorithms._scan import exclusive_scan
from keelback.algorithms._support import (
    compiled,
    contiguous,
    copy,
    current_plan,
    device_function,
    launch,
    line,
    on_device,
    remembered,
)
from keelback.cuda._operands import hands_back

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

_WARP = 32
_EVERY_LANE = 0xFFFFFFFF
# A thread holds this much of a tile of keys and values.
_BYTES_PER_THREAD = 96
_MOST_ITEMS = 16
# Registers are rationed so that this many blocks fit in a multiprocessor.
_RESIDENT_BLOCKS = 4
# One block does all the steps of a bitonic sort that stay within this many elements.
_SPAN = 1024


def _unsigned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"u{dtype.itemsize}")


def _check_keys(keys: DeviceNDArray) -> None:
    if keys.dtype.kind not in "biuf":
        raise TypeError(f"the keys must be real numbers, not {keys.dtype}")


@remembered
def _ranking(dtype: np.dtype[Any], descending: bool) -> Any:
    """A device function from a key's bits to an unsigned integer that sorts as the key should."""
    word, is_float, is_signed = _unsigned(dtype).type, dtype.kind == "f", dtype.kind == "i"
    ones, sign = word(np.iinfo(word).max), word(1 << 8 * dtype.itemsize - 1)
    infinity = np.array(np.inf, dtype).view(word)[()] if is_float else ones
    flip = word((sign if is_signed else word(0)) ^ (ones if descending else word(0)))

    def rank(bits: Any) -> Any:
        if is_float:
            size = word(bits & ~sign)
            bits = ones if size > infinity else word(sign - size) if bits & sign else word(sign + size)
        return word(bits ^ flip)

    return device_function(rank)


class _Radix:
    """The kernels of one pass, which sorts by one digit. Each block takes one run of the keys.

    The first counts each run's digits. Scanned digit by digit, the counts say where each run's keys start.
    """

    def __init__(self, dtype: np.dtype[Any], descending: bool, value_bytes: int, threads: int) -> None:
        # Each of a block's threads keeps the books of one digit.
        self.digits = digits = 256 if threads == 1 else threads
        self.threads, self.items = threads, min(_MOST_ITEMS, _BYTES_PER_THREAD // (dtype.itemsize + value_bytes))
        self.tile = threads * self.items
        rank, shifts = _ranking(dtype, descending), 8 * dtype.itemsize - 1
        self.digit = device_function(lambda key, shift: np.uint32(rank(key) >> (shift & shifts) & (digits - 1)))
        scatter = self._scatter_alone() if threads == 1 else self._scatter(_unsigned(dtype), value_bytes)
        self.count = cuda.jit(self._count(), launch_bounds=threads)
        self.scatter = cuda.jit(scatter, launch_bounds=(threads, _RESIDENT_BLOCKS))

    def _count(self) -> Any:
        digit, digits, threads, items, tile = self.digit, self.digits, self.threads, self.items, self.tile

        def count_digits(keys: Any, counts: Any, length: Any, shift: Any) -> None:
            tally = cuda.shared.array(digits, np.uint32)
            me, first = cuda.threadIdx.x, cuda.blockIdx.x * length
            last = min(first + length, keys.size)
            for d in range(me, digits, threads):
                tally[d] = 0
            if threads == 1:
                for i in range(first, last):
                    tally[digit(keys[np.uint64(i)], shift)] += 1
            else:
                cuda.syncthreads()
                held = cuda.local.array(items, keys.dtype)
                for start in range(first, last, tile):
                    count = np.int32(min(tile, last - start))
                    for k in range(items):
                        held[k] = keys[np.uint64(start + min(np.int32(k * threads + me), np.int32(count - 1)))]
                    for k in range(items):
                        if np.int32(k * threads + me) < count:
                            cuda.atomic.add(tally, digit(held[k], shift), 1)
                cuda.syncthreads()
            for d in range(me, digits, threads):
                counts[d * cuda.gridDim.x + cuda.blockIdx.x] = tally[d]

        return count_digits

    def _scatter_alone(self) -> Any:
        digit, digits = self.digit, self.digits

        def scatter(
            keys: Any, values: Any, new_keys: Any, new_values: Any, starts: Any, length: Any, shift: Any
        ) -> None:
            places, first = cuda.local.array(digits, np.uint64), cuda.blockIdx.x * length
            for d in range(digits):
                places[d] = starts[d * cuda.gridDim.x + cuda.blockIdx.x]
            for i in range(first, min(first + length, keys.size)):
                key = keys[np.uint64(i)]
                place = places[digit(key, shift)]
                places[digit(key, shift)] = place + np.uint64(1)
                new_keys[place] = key
                if values is not None:
                    new_values[place] = values[np.uint64(i)]

        return scatter

    def _scatter(self, key_dtype: np.dtype[Any], value_bytes: int) -> Any:
        """Sorts each tile in shared memory first, so that keys with one digit are written side by side."""
        digit, digits, threads, items, tile = self.digit, self.digits, self.threads, self.items, self.tile
        warps, key_type, value_type = threads // _WARP, key_dtype.type, np.dtype(f"u{value_bytes or 1}").type
        each_item = tuple(range(items))
        adding = _folding.folding_of(compiled(np.add), np.dtype(np.uint32), threads, True)
        scan_block, scanned, new_cells = adding.scan_block, adding.scanned, adding.new_cells

        @device_function
        def place_in_warp(d: Any, lanes: Any, counts: Any) -> Any:
            """How many keys with this digit the warp has had before this one."""
            bit = np.uint32(1 << (cuda.threadIdx.x & 31))
            cuda.atomic.or_(lanes, d, bit)
            cuda.syncwarp(_EVERY_LANE)
            peers, earlier = lanes[d], counts[d]
            below = np.uint32(cuda.popc(np.uint32(peers & (bit - 1))))
            cuda.syncwarp(_EVERY_LANE)
            if np.uint32(peers ^ bit) < bit:
                lanes[d], counts[d] = 0, earlier + below + 1
            cuda.syncwarp(_EVERY_LANE)
            return np.uint32(earlier + below)

        def scatter(
            keys: Any, values: Any, new_keys: Any, new_values: Any, starts: Any, length: Any, shift: Any
        ) -> None:
            # One row of digits for each warp.
            lanes, counts = cuda.shared.array(warps * digits, np.uint32), cuda.shared.array(warps * digits, np.uint32)
            tile_keys, tile_values = cuda.shared.array(tile, key_type), cuda.shared.array(tile, value_type)
            moves = cuda.shared.array(digits, np.int64)
            held, places = cuda.local.array(items, key_type), cuda.local.array(items, np.uint32)
            me, first = np.uint32(cuda.threadIdx.x), cuda.blockIdx.x * length
            row, own = np.uint32((me >> 5) * digits), np.int32((me >> 5) * _WARP * items + (me & 31))
            last, free = min(first + length, keys.size), starts[me * cuda.gridDim.x + cuda.blockIdx.x]
            for warp in range(warps):
                lanes[warp * digits + me] = 0
            for start in range(first, last, tile):
                count = np.int32(min(tile, last - start))
                for k in range(items):
                    held[k] = keys[np.uint64(start + min(np.int32(own + k * _WARP), np.int32(count - 1)))]
                for warp in range(warps):
                    counts[warp * digits + me] = 0
                cuda.syncthreads()
                # Unrolled, so that `held` and `places` can be registers.
                for k in cuda.literal_unroll(each_item):
                    # Places past the end count as the last digit, and so end up last.
                    d = digit(held[k], shift) if np.int32(own + k * _WARP) < count else np.uint32(digits - 1)
                    places[k] = place_in_warp(np.uint32(row + d), lanes, counts) << 16 | d
                cuda.syncthreads()

                total = np.uint32(0)
                for warp in range(warps):
                    total = np.uint32(total + counts[warp * digits + me])
                scan_block(total, threads, new_cells())
                offset = np.uint32(scanned(me, new_cells()) - total)
                moves[me] = free - offset
                free += total
                for warp in range(warps):
                    offset, counts[warp * digits + me] = np.uint32(offset + counts[warp * digits + me]), offset
                cuda.syncthreads()

                for k in range(items):
                    place = np.uint32(counts[np.uint32(row + (places[k] & 0xFFFF))] + (places[k] >> 16))
                    tile_keys[place] = held[k]
                    if values is not None:
                        tile_values[place] = values[
                            np.uint64(start + min(np.int32(own + k * _WARP), np.int32(count - 1)))
                        ]
                cuda.syncthreads()
                for k in range(items):
                    at = np.uint32(k * threads + me)
                    if np.int32(at) < count:
                        to = np.uint64(moves[digit(tile_keys[at], shift)] + at)
                        new_keys[to] = tile_keys[at]
                        if values is not None:
                            new_values[to] = tile_values[at]

        return scatter


_radix_of = remembered(_Radix)


def _radix_sort(
    keys: DeviceNDArray, values: DeviceNDArray | None, descending: bool, key_bits: int | None, stream: StreamLike
) -> tuple[DeviceNDArray, Any]:
    """`values` has elements of 1, 2, 4 or 8 bytes."""
    _check_keys(keys)
    width = 8 * keys.dtype.itemsize
    if key_bits is not None and (keys.dtype.kind == "f" or not 0 < operator.index(key_bits) <= width):
        raise ValueError(f"key_bits must be from 1 to {width}, and is only for integer keys")
    plan, given = current_plan(), [each for each in (keys, values) if each is not None]
    code = _radix_of(keys.dtype, descending, 0 if values is None else values.dtype.itemsize, plan.threads)
    current: list[Any] = [contiguous(each, stream).view(_unsigned(each.dtype)) for each in given] + [None]
    blocks, length = plan.runs(max(keys.size, 1), code.tile)
    counts, spare = _native.device_array(code.digits * blocks, np.int64, stream=stream), None
    for shift in range(0, key_bits or width, code.digits.bit_length() - 1):
        new = spare or [_native.device_array(keys.size, each.dtype, stream=stream) for each in current[:-1]] + [None]
        if keys.size:
            launch(code.count, blocks, plan.threads, stream, current[0], counts, length, shift)
            exclusive_scan(counts, out=counts, stream=stream)
            launch(code.scatter, blocks, plan.threads, stream, *current[:2], *new[:2], counts, length, shift)
        # The first pass reads the caller's arrays, which must stay as they are.
        current, spare = new, current if shift else None
    return current[0].view(keys.dtype), None if values is None else current[1].view(values.dtype)


@hands_back
def radix_sort(
    keys: Any, *values: Any, descending: bool = False, key_bits: int | None = None, stream: StreamLike = 0
) -> Any:
    """The keys in order, in a new array. Equal keys keep their order.

    With `values`, it gives a tuple of the keys and of each of those arrays in the same order. `key_bits` promises that
    the keys are integers from 0 to below `2**key_bits`, which saves passes.
    """
    keys = line(keys, stream, "the keys")
    arrays = [line(each, stream, "the values", keys.size) for each in values]
    if not arrays:
        return _radix_sort(keys, None, descending, key_bits, stream)[0]
    if len(arrays) == 1 and arrays[0].dtype.itemsize in (1, 2, 4, 8):
        return _radix_sort(keys, arrays[0], descending, key_bits, stream)
    keys, order = _radix_sort(keys, arange(keys.size, stream=stream), descending, key_bits, stream)
    return keys, *(take(each, order, stream=stream) for each in arrays)


@hands_back
def argsort(
    keys: Any, *, descending: bool = False, key_bits: int | None = None, stream: StreamLike = 0
) -> DeviceNDArray:
    """The indices that put the keys in order. Those of equal keys rise."""
    keys = line(keys, stream, "the keys")
    order: DeviceNDArray = _radix_sort(keys, arange(keys.size, stream=stream), descending, key_bits, stream)[1]
    return order


@remembered
def _bitonic_kernel(dtype: np.dtype[Any], descending: bool, threads: int) -> Any:
    rank = _ranking(dtype, descending)

    def bitonic_steps(
        keys: Any, values: Any, levels: Any, first_level: Any, last_level: Any, top: Any, bottom: Any
    ) -> None:
        """Does steps `top` down to `bottom` of each level. Step s compares elements in groups of `2 ** (s + 1)`.

        Lines lie along the middle axis, and are taken to be padded to `2 ** levels` elements. Every comparison puts the
        lesser key first, so the padding would never move, and is left out.
        """
        outer, size, inner = keys.shape
        for level in range(first_level, last_level + 1):
            for step in range(min(level, top), bottom - 1, -1):
                for k in range(cuda.threadIdx.x, _SPAN // 2, threads):
                    pair = cuda.blockIdx.x * (_SPAN // 2) + k
                    position = pair + (pair >> step << step)
                    number, i = position >> levels, position & ((1 << levels) - 1)
                    j = i ^ ((2 << step) - 1 if step == level else 1 << step)
                    if j < size and number < outer * inner:
                        row, column = divmod(number, inner) if inner > 1 else (number, 0)
                        a, b = keys[row, i, column], keys[row, j, column]
                        if rank(b) < rank(a):
                            keys[row, i, column], keys[row, j, column] = b, a
                            if values is not None:
                                low, high = values[row, i, column], values[row, j, column]
                                values[row, i, column], values[row, j, column] = high, low
                if threads > 1:
                    cuda.syncthreads()

    return cuda.jit(bitonic_steps, launch_bounds=threads)


@hands_back
def bitonic_sort(
    keys: Any, values: Any = None, *, axis: int = -1, descending: bool = False, stream: StreamLike = 0
) -> Any:
    """The keys in order along an axis of any length, in a new array. Equal keys may change places.

    With `values`, an array of numbers of the same shape, it gives the keys and the values.
    """
    keys = copy(on_device(keys, stream), stream)
    _check_keys(keys)
    if not -keys.ndim <= axis < keys.ndim:
        raise np.exceptions.AxisError(axis, keys.ndim)
    if values is not None:
        values = copy(on_device(values, stream), stream)
        _folding.checked_dtype(values.dtype)
        if values.shape != keys.shape:
            raise ValueError(f"the values must have shape {keys.shape}, but have {values.shape}")
    size, threads = keys.shape[axis], current_plan().threads
    if keys.size and size > 1:
        shape = (math.prod(keys.shape[: axis % keys.ndim]), size, math.prod(keys.shape[axis % keys.ndim + 1 :]))
        arrays = keys.view(_unsigned(keys.dtype)).reshape(shape), None if values is None else values.reshape(shape)
        levels, near = (size - 1).bit_length(), _SPAN.bit_length() - 2
        launches = [(0, min(levels - 1, near), near, 0)]
        for level in range(near + 1, levels):
            launches += [(level, level, step, step) for step in range(level, near, -1)] + [(level, level, near, 0)]
        kernel, blocks = _bitonic_kernel(keys.dtype, descending, threads), -(-(keys.size // size << levels) // _SPAN)
        for steps in launches:
            launch(kernel, blocks, threads, stream, *arrays, levels, *steps)
    return keys if values is None else (keys, values)
