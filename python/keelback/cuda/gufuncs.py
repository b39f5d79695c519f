"""The functions that `guvectorize` makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from keelback import _native, cuda
from keelback._native import DeviceNDArrayBase
from keelback.cuda._operands import NUMBERS, converted, drops_kind, hands_back, holds
from keelback.cuda.ufuncs import DTypes, Loop, Vectorized, as_array, as_output, check_output, count, delivered

if TYPE_CHECKING:
    from keelback._native import StreamLike


class Layout(NamedTuple):
    """The names of each operand's last dimensions, as in `(m,n),(n)->(m)`."""

    inputs: list[list[str]]
    outputs: list[list[str]]

    def shapes(self, inputs: Sequence[Any]) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
        """The shape that is looped over, and that of each output."""
        sizes: dict[str, int] = {}
        outer = []
        for number, (array, names) in enumerate(zip(inputs, self.inputs, strict=True), 1):
            if (rank := array.ndim - len(names)) < 0:
                raise ValueError(f"arg #{number}: insufficient inner dimension for ({','.join(names)})")
            outer.append(array.shape[:rank])
            for name, size in zip(names, array.shape[rank:], strict=True):
                if sizes.setdefault(name, size) != size:
                    raise ValueError(f"arg #{number}: shape mismatch, as {name} is both {sizes[name]} and {size}")
        loop = np.broadcast_shapes(*outer)
        return loop, [loop + tuple(sizes[name] for name in names) for names in self.outputs]


class GUFunc(Vectorized):
    """A function of arrays that broadcasts over their other, leading dimensions."""

    def __init__(self, function: Callable[..., Any], loops: Sequence[Loop], layout: Layout) -> None:
        super().__init__(function, loops)
        self._layout = layout
        self.nin, self.nout = len(layout.inputs), len(layout.outputs)

    @hands_back
    def __call__(self, *args: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        """Results are on the device if any argument is. Outputs may follow the inputs, or be given as `out`."""
        given = [as_output(each) for each in self._given_outputs(args, out)]
        inputs = [as_array(arg) for arg in args[: self.nin]]
        to_host = not any(isinstance(each, DeviceNDArrayBase) for each in inputs)
        loop = self._loop_for(inputs)
        shape, shapes = self._layout.shapes(inputs)
        if given[0] is not None and shape == (1,) and given[0].shape == shapes[0][1:]:
            # Numba lets one element stand for a scalar here.
            shapes = [each[1:] for each in shapes]
        for each in zip(given, shapes, loop.outputs, strict=True):
            check_output(*each)
        changed = [i for i in range(self.nin) if loop.writes[i] and _receives_writes(args[i], inputs[i], loop, i)]
        read = _on_device(inputs, loop.inputs, stream)
        outputs = zip(_on_device(given, loop.outputs, stream), shapes, loop.outputs, strict=True)
        written = [_zeros(size, dtype, stream) if each is None else each for each, size, dtype in outputs]
        if 0 not in shape:
            self._run(loop, read, written, shape, stream)
            for i in changed:
                _deliver_input(read[i], inputs[i], i)
        results = tuple(delivered(*each, to_host) for each in zip(written, given, strict=True))
        return results[0] if self.nout == 1 else results

    def _given_outputs(self, args: Sequence[Any], out: Any) -> Sequence[Any]:
        if out is not None and len(args) > self.nin:
            raise ValueError("cannot specify argument 'out' as both positional and keyword")
        if len(args) not in (self.nin, self.nin + self.nout):
            raise TypeError(
                f"This gufunc accepts {count(self.nin)} for its inputs, or {count(self.nin + self.nout)} with its "
                f"outputs. Got {count(len(args))}."
            )
        given = args[self.nin :] or ([None] * self.nout if out is None else out if isinstance(out, tuple) else [out])
        if len(given) != self.nout:
            raise ValueError(f"'out' must be a tuple of {self.nout} arrays")
        return given

    def _loop_for(self, inputs: Sequence[Any]) -> Loop:
        dtypes = tuple(each.dtype for each in inputs)
        if (exact := self._loops.get(dtypes)) is not None:
            return exact
        on_device = [position for position, each in enumerate(inputs) if isinstance(each, DeviceNDArrayBase)]
        fitting = [each for each in self._loops if all(each[position] == dtypes[position] for position in on_device)]
        # Host inputs are narrowed as a last resort, as in Numba, but only while they keep their values.
        tests: list[Callable[[Any, np.dtype[Any]], bool]] = [
            lambda array, formal: np.can_cast(array.dtype, formal),
            lambda array, formal: not drops_kind(array.dtype, formal) and holds(formal, array),
            lambda array, formal: holds(formal, array),
        ]
        for fits in tests:
            for each in fitting:
                if all(
                    array.dtype == formal or fits(array, formal) for array, formal in zip(inputs, each, strict=True)
                ):
                    return self._loops[each]
        advice = " A device array does not support .astype()." if on_device else ""
        raise self._no_match(dtypes, " An input would lose its value." if fitting else advice)

    def _run(
        self, loop: Loop, inputs: Sequence[Any], outputs: Sequence[Any], shape: tuple[int, ...], stream: StreamLike
    ) -> None:
        # Inputs are read as they were before the call, so an output that overlaps one is written aside.
        aside = list(outputs)
        for position, output in enumerate(outputs):
            if overlapped := [each for each in inputs if _native.may_overlap(each, output)]:
                aside[position] = _native.apart_from(overlapped[0], output, stream, elementwise=False)
        ranks = [len(names) for names in (*self._layout.inputs, *self._layout.outputs)]
        views = _native.loop_views(list(zip((*inputs, *aside), ranks, strict=True)), shape)
        # A scalar of the layout is passed as an array of one element if the signature says so, as outputs must.
        declared = zip(loop.types, ranks, strict=True)
        uses = tuple("cell" if hasattr(ty, "ndim") and rank == 0 else "item" for ty, rank in declared)
        # Threads would race to store to an input that is broadcast.
        stored = [i for i in range(self.nin) if loop.writes[i] == "store"]
        in_turn = any(math.prod(inputs[i].shape[: inputs[i].ndim - ranks[i]]) < math.prod(shape) for i in stored)
        loop.launch(views, uses, views[-1].ndim - ranks[-1], stream, in_turn)
        for output, written in zip(outputs, aside, strict=True):
            if written is not output:
                output.setitem(..., written, stream)


def _on_device(arrays: Sequence[Any], dtypes: DTypes, stream: StreamLike) -> list[Any]:
    """The arrays, with copies in those dtypes in place of NumPy's."""
    hosts = [converted(*each) for each in zip(arrays, dtypes, strict=True) if isinstance(each[0], np.ndarray)]
    copies = iter(_native.to_device_together(hosts, stream))
    return [next(copies) if isinstance(each, np.ndarray) else each for each in arrays]


def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any], stream: StreamLike) -> Any:
    array = _native.device_array(shape, dtype, stream=stream)
    # Given a stream, this does not wait.
    _native.device_memset(array, 0, array.nbytes, stream or cuda.default_stream())
    return array


def _receives_writes(argument: Any, array: Any, loop: Loop, position: int) -> bool:
    """Whether an input that the function may write is the caller's memory on the host."""
    if not isinstance(array, np.ndarray) or isinstance(argument, (*NUMBERS, list, tuple)):
        return False
    if not array.flags.writeable and loop.writes[position] != "unknown":
        raise ValueError(f"{loop.name} writes to argument {position + 1}, which is read-only")
    return bool(array.flags.writeable)


def _deliver_input(written: Any, host: Any, position: int) -> None:
    if written.dtype == host.dtype:
        delivered(written, host, True)
        return
    # The conversion may have rounded the elements that were left alone.
    values = np.asarray(written)
    changed = values != converted(host, values.dtype)
    if not holds(host.dtype, values[changed]):
        raise TypeError(f"what was written to argument {position + 1} does not fit in its dtype, {host.dtype}")
    host[changed] = converted(values[changed], host.dtype)
