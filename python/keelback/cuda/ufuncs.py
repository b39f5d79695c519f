"""The functions that `vectorize` makes, and what `guvectorize` shares: the kernels that loop, and their outputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native, _source, cuda
from keelback._native import DeviceNDArrayBase
from keelback._types import as_dtype
from keelback.cuda._operands import NUMBERS, as_numpy, converted, drops_kind, hands_back, holds, is_on_device
from keelback.cuda.kernels import reduction

if TYPE_CHECKING:
    from keelback._native import StreamLike

DTypes = tuple[np.dtype[Any], ...]


class Loop:
    """The user's function for one set of element types, and the kernels that call it for each position."""

    def __init__(
        self,
        core: Any,
        name: str,
        inputs: DTypes,
        outputs: DTypes,
        types: Sequence[Any] = (),
        writes: Sequence[str | None] = (),
    ) -> None:
        """A gufunc has `types`, and `writes`, which says what the core does to each argument."""
        self.core, self.name, self.inputs, self.outputs = core, name, inputs, outputs
        self.types, self.writes = types, writes
        self._kernels: dict[object, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Loop, (self.core, self.name, self.inputs, self.outputs, self.types, self.writes)

    @functools.cached_property
    def reduction_kernel(self) -> Any:
        return reduction.reduction_kernel(self.core)

    def launch(
        self, operands: Sequence[Any], uses: tuple[str, ...], rank: int, stream: StreamLike, in_turn: bool = False
    ) -> None:
        """`uses` says how each operand reaches the core. The arrays all start with the same `rank` loop axes.

        With `in_turn`, one thread takes all positions, in order.
        """
        if (kernel := self._kernels.get((uses, rank, in_turn))) is None:
            kernel = self._kernels[uses, rank, in_turn] = self._kernel(uses, rank, in_turn)
        threads = 1 if in_turn else math.prod(operands[-1].shape[:rank])
        kernel.forall(threads, int(in_turn), stream)(*operands)

    def _kernel(self, uses: tuple[str, ...], rank: int, in_turn: bool) -> Any:
        names = [f"a{position}" for position in range(len(uses))]
        index = ", ".join(f"i{axis}" for axis in range(rank))
        forms = {"value": "{}", "item": f"{{}}[{index}]", "cell": f"{{}}[{index}:i{rank - 1} + 1]"}
        arguments = [forms[use].format(name) for name, use in zip(names, uses, strict=True) if use != "result"]
        store = f"{names[-1]}[{index}] = " if uses[-1] == "result" else ""
        call, extents = f"{store}core({', '.join(arguments)})", f"{names[-1]}.shape"
        lines = [f"def kernel({', '.join(names)}):"]
        if in_turn:
            lines.append(f"for {index}, in np.ndindex({extents}[:{rank}]): {call}")
        else:
            lines.append("i0 = cuda.grid(1)")
            lines += [f"i0, i{axis} = divmod(i0, {extents}[{axis}])" for axis in reversed(range(1, rank))]
            lines.append(f"if i0 < {extents}[0]: {call}")
        namespace = {"__name__": __name__, "cuda": cuda, "np": np, "core": self.core}
        kernel = _source.execute("\n    ".join(lines), f"<keelback>/loop of {self.name}", namespace)["kernel"]
        kernel.__name__ = kernel.__qualname__ = f"{self.name}_loop"
        return cuda.jit(kernel)


def as_array(operand: Any) -> Any:
    return _native.to_device(operand) if is_on_device(operand) else np.asarray(operand)


def as_output(given: Any) -> Any:
    if is_on_device(given):
        return _native.to_device(given)
    if given is None or isinstance(given, np.ndarray):
        return given
    raise TypeError(f"an output must be an array, not {type(given).__name__}")


def check_output(given: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if given is not None and given.shape != shape:
        raise ValueError(f"output shape mismatch: the result has shape {shape}, and the output {given.shape}")
    if given is not None and not np.can_cast(dtype, given.dtype, "same_kind"):
        raise TypeError(f"the result is {dtype}, and cannot be stored in an output of {given.dtype}")


def delivered(written: Any, given: Any, to_host: bool) -> Any:
    """The result of a call, whose kernel has written a device array in place of `given`."""
    if written is given or (given is None and not to_host):
        return written
    if given is None:
        return np.asarray(written)
    if given.dtype != written.dtype or min(written.strides, default=0) < 0:
        np.copyto(given, np.asarray(written), casting="same_kind")
        return given
    written.copy_to_host(given)
    if written.stream:
        written.stream.synchronize()
    return given


class Vectorized:
    def __init__(self, function: Callable[..., Any], loops: Sequence[Loop]) -> None:
        self.__name__, self.__doc__, self.__module__ = function.__name__, function.__doc__, function.__module__
        self._loops = {loop.inputs: loop for loop in loops}

    def _no_match(self, dtypes: DTypes, advice: str) -> TypeError:
        def listed(each: DTypes) -> str:
            return f"({', '.join(map(str, each))})"

        known = ", ".join(map(listed, self._loops))
        return TypeError(f"No matching version of {self.__name__} for {listed(dtypes)}. It takes {known}.{advice}")


class UFunc(Vectorized):
    """A function of scalars that broadcasts over arrays."""

    def __init__(
        self, function: Callable[..., Any], make_loop: Callable[[Any], Loop], loops: Sequence[Loop], casts: bool
    ) -> None:
        """With no `loops`, `make_loop` compiles one for each set of types. `casts` lets arrays be widened."""
        super().__init__(function, loops)
        self._make_loop, self._is_lazy, self._casts = make_loop, not loops, casts
        self.nin, self.nout = len(loops[0].inputs) if loops else function.__code__.co_argcount, 1

    @hands_back
    def __call__(self, *args: Any, out: Any = None, stream: StreamLike = 0) -> Any:
        """The result is on the device if any argument is, and is `out` if that is given."""
        if len(args) == self.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__} takes {count(self.nin)}, not {len(args)}")
        operands: list[Any] = [arg if isinstance(arg, NUMBERS) else as_array(arg) for arg in args]
        uses = tuple("value" if isinstance(arg, NUMBERS) else "item" for arg in args)
        loop, out = self._loop_for(operands), as_output(out)
        # Numba's ufuncs take a number as an array of one element.
        shapes = {each.shape if use == "item" else (1,) for each, use in zip(operands, uses, strict=True)}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        if out is not None and out.shape != shape:
            shape = np.broadcast_shapes(shape, out.shape)
        check_output(out, shape, loop.outputs[0])
        written: Any = out
        if not isinstance(out, DeviceNDArrayBase):
            written = _native.device_array(shape, loop.outputs[0], stream=stream)
        to_host = not any(isinstance(each, DeviceNDArrayBase) for each in operands)
        if written.size:
            arrays = [_native.to_device(each, stream) for each in operands if not isinstance(each, NUMBERS)]
            arrays = [_native.apart_from(out, each, stream) for each in arrays] if written is out else arrays
            views = _native.loop_views([(each, 0) for each in (*arrays, written)], shape)
            typed = zip(operands, uses, loop.inputs, strict=True)
            operands = [views.pop(0) if use == "item" else converted(each, dtype)[()] for each, use, dtype in typed]
            loop.launch([*operands, *views], (*uses, "result"), views[0].ndim, stream)
        return delivered(written, out, to_host)

    def _loop_for(self, operands: Sequence[Any]) -> Loop:
        dtypes = tuple(each.dtype if hasattr(each, "dtype") else as_numpy(each).dtype for each in operands)
        if (exact := self._loops.get(dtypes)) is not None:
            return exact
        if self._is_lazy:
            return self._loops.setdefault(dtypes, self._make_loop(tuple(map(_native.from_dtype, dtypes))))
        arrays = [position for position, each in enumerate(operands) if not isinstance(each, NUMBERS)]
        numbers = [position for position in range(self.nin) if position not in arrays]
        same = [each for each in self._loops if all(each[i] == dtypes[i] for i in arrays)]
        # Where only a number stands in the way of the arrays' own loop, they are widened for its sake.
        wider = [each for each in self._loops if all(np.can_cast(dtypes[i], each[i]) for i in arrays)]
        wider = wider if same or self._casts else []

        def is_safe(i: int, formal: np.dtype[Any]) -> bool:
            return np.can_cast(dtypes[i], formal)

        def is_held(i: int, formal: np.dtype[Any]) -> bool:
            return holds(formal, operands[i])

        def suits(i: int, formal: np.dtype[Any]) -> bool:
            return not drops_kind(dtypes[i], formal) and is_held(i, formal)

        for loops, fits in (
            (same, is_safe),
            (same, suits),
            (wider, is_safe),
            (wider, suits),
            ([*same, *wider], is_held),
        ):
            for each in loops:
                if all(fits(i, each[i]) for i in numbers):
                    return self._loops[each]
        raise self._no_match(dtypes, " A number would lose its value." if wider else " Arrays are not cast.")

    def reduce(self, arg: Any, stream: StreamLike = 0) -> Any:
        """Folds a 1-D array, in no set order."""
        values = as_array(arg)
        if self.nin != 2 or values.ndim != 1:
            raise ValueError("reduce needs a function of two arguments and a 1-D array")
        if values.size == 0:
            raise TypeError("Reduction on an empty array.")
        dtype, loop = values.dtype, self._loop_for([values, values])
        # Results are operands in turn, so they need a loop that takes them.
        while (wider := np.promote_types(dtype, loop.outputs[0])) != dtype:
            dtype, loop = wider, self._loop_for([np.empty(0, wider)] * 2)
        return reduction.fold(loop.reduction_kernel, _native.to_device(values, stream), dtype, None, stream)[0]


def count(number: int) -> str:
    return f"{number} positional argument{'' if number == 1 else 's'}"


def dtypes_of(types: Sequence[Any]) -> DTypes:
    """The dtypes of scalar types, and of the elements of array types."""
    return tuple(as_dtype(ty.dtype if hasattr(ty, "ndim") else ty) for ty in types)
