"""Scans, and the selections that are built on them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native
from keelback.algorithms import _folding
from keelback.algorithms._support import COMMUTATIVE, Function, compiled, device_function, line, output, remembered
from keelback.cuda._operands import check_stored, exactly, fold_dtype, hands_back

if TYPE_CHECKING:
    from keelback._native import DeviceNDArray, StreamLike

_COUNT = np.dtype(np.int64)


@device_function
def _read(i: Any, arguments: Any) -> Any:
    return arguments[0][np.uint64(i)]


@device_function
def _write_inclusive(i: Any, before: Any, upto: Any, arguments: Any) -> None:
    arguments[1][np.uint64(i)] = upto


@remembered
def _exclusive_writer(operator: Any) -> Any:
    def write(i: Any, before: Any, upto: Any, arguments: Any) -> None:
        _, out, initial = arguments
        if i == 0:
            out[0] = initial
        else:
            out[np.uint64(i)] = operator(initial, before)

    return device_function(write)


def _prepare(
    array: Any, operator: Function, initial: Any, dtype: Any, out: Any, stream: StreamLike
) -> tuple[DeviceNDArray, DeviceNDArray, Any]:
    array = line(array, stream)
    natural = fold_dtype(compiled(operator), array.dtype, initial, widens=False) if dtype is None else np.dtype(dtype)
    result = output(out, array.shape, natural, stream)
    check_stored("the scan", natural, result.dtype)
    return (
        _native.apart_from(result, array, stream),
        result,
        _folding.checked_dtype(result.dtype if dtype is None else natural),
    )


@hands_back
def inclusive_scan(
    array: Any, operator: Function = np.add, *, dtype: Any = None, out: Any = None, stream: StreamLike = 0
) -> DeviceNDArray:
    """Each element folded with all before it, by an associative function of two. `out` may be `array`."""
    array, result, dtype = _prepare(array, operator, None, dtype, out, stream)
    _folding.scan(
        compiled(operator), dtype, operator in COMMUTATIVE, _read, _write_inclusive, array.size, (array, result), stream
    )
    return result


@hands_back
def exclusive_scan(
    array: Any,
    operator: Function = np.add,
    initial: Any = 0,
    *,
    dtype: Any = None,
    out: Any = None,
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """For each element, `initial` folded with all before it."""
    (array, result, dtype), combine = _prepare(array, operator, initial, dtype, out, stream), compiled(operator)
    arguments = (array, result, exactly(initial, dtype, "initial"))
    _folding.scan(
        combine, dtype, operator in COMMUTATIVE, _read, _exclusive_writer(combine), array.size, arguments, stream
    )
    return result


@device_function
def _read_segment(i: Any, arguments: Any) -> Any:
    return arguments[0][np.uint64(i)], arguments[2][np.uint64(i)] != 0


@remembered
def _segmented(operator: Any, dtype: np.dtype[Any]) -> tuple[Any, Any, Any]:
    """The operator on values paired with whether a segment has started, and the inclusive and exclusive writers."""
    cast = dtype.type

    def combine(a: Any, b: Any) -> Any:
        return b if b[1] else (cast(operator(a[0], b[0])), a[1])

    def write_inclusive(i: Any, before: Any, upto: Any, arguments: Any) -> None:
        arguments[1][np.uint64(i)] = upto[0]

    def write_exclusive(i: Any, before: Any, upto: Any, arguments: Any) -> None:
        _, out, starts, initial = arguments
        out[np.uint64(i)] = initial if i == 0 or starts[np.uint64(i)] != 0 else cast(operator(initial, before[0]))

    return device_function(combine), device_function(write_inclusive), device_function(write_exclusive)


@hands_back
def segmented_scan(
    array: Any,
    starts: Any,
    operator: Function = np.add,
    initial: Any = None,
    *,
    dtype: Any = None,
    out: Any = None,
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """A scan that starts afresh wherever `starts` is not zero. It is exclusive if there is an `initial` value."""
    array, result, dtype = _prepare(array, operator, initial, dtype, out, stream)
    combine, write_inclusive, write_exclusive = _segmented(compiled(operator), dtype)
    write, rest = (write_inclusive, ()) if initial is None else (write_exclusive, (exactly(initial, dtype, "initial"),))
    starts = _native.apart_from(result, line(starts, stream, "starts", array.size), stream, elementwise=False)
    arguments = (array, result, starts, *rest)
    _folding.scan(combine, (dtype, np.dtype(bool)), False, _read_segment, write, array.size, arguments, stream)
    return result


@device_function
def _write_selection(i: Any, before: Any, upto: Any, arguments: Any) -> None:
    array, kept, others, count = arguments[:4]
    if upto > (before if i > 0 else 0):
        kept[np.uint64(upto - 1)] = array[np.uint64(i)]
    elif others is not None:
        others[np.uint64(i - upto)] = array[np.uint64(i)]
    if i == array.size - 1:
        count[0] = upto


def _select(
    array: Any, is_kept: Any, extra: tuple[Any, ...], keeps_others: bool, stream: StreamLike
) -> tuple[DeviceNDArray, Any]:
    array = line(array, stream)
    kept, count = (
        _native.device_array(array.size, array.dtype, stream=stream),
        _native.device_array(1, _COUNT, stream=stream),
    )
    others = _native.device_array(array.size, array.dtype, stream=stream) if keeps_others else None
    arguments = (array, kept, others, count, *extra)
    _folding.scan(compiled(np.add), _COUNT, True, is_kept, _write_selection, array.size, arguments, stream)
    number = int(count[0]) if array.size else 0
    return kept[:number], None if others is None else others[: array.size - number]


@remembered
def _tester(predicate: Any) -> Any:
    return device_function(lambda i, arguments: bool(predicate(arguments[0][np.uint64(i)], *arguments[4:])))


@device_function
def _is_marked(i: Any, arguments: Any) -> Any:
    return arguments[4][np.uint64(i)] != 0


def _test(array: Any, predicate: Any, extra: tuple[Any, ...], stream: StreamLike) -> tuple[Any, tuple[Any, ...]]:
    if callable(predicate):
        return _tester(compiled(predicate)), extra
    return _is_marked, (line(predicate, stream, "the mask", len(array)),)


def copy_if(array: Any, predicate: Any, *extra: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """The elements for which `predicate(element, *extra)` holds, in order. `predicate` may also be a mask."""
    return _select(array, *_test(array, predicate, extra, stream), False, stream)[0]


def partition(array: Any, predicate: Any, *extra: Any, stream: StreamLike = 0) -> tuple[DeviceNDArray, DeviceNDArray]:
    """What `copy_if` keeps and what it drops, each in order."""
    return _select(array, *_test(array, predicate, extra, stream), True, stream)


@remembered
def _first_of_run(equal: Any) -> Any:
    return device_function(lambda i, arguments: i == 0 or not equal(arguments[0][i - 1], arguments[0][i]))


def _equal(a: Any, b: Any) -> Any:
    return a == b


def unique(array: Any, equal: Function = _equal, *, stream: StreamLike = 0) -> DeviceNDArray:
    """The elements that are not equal to the one before. Of a sorted array, that is each value once."""
    return _select(array, _first_of_run(compiled(equal)), (), False, stream)[0]
