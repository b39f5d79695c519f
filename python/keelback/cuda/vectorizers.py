"""`vectorize` and `guvectorize`. Numba's own decorators build with the two classes here when their target is "cuda"."""

import dis
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

from keelback import _native, cuda, errors
from keelback.cuda.gufuncs import GUFunc, Layout
from keelback.cuda.ufuncs import Loop, UFunc, dtypes_of

Function = Callable[..., Any]


class _Builder:
    """Takes Numba's `identity` and `cache` and needs neither: reductions are never empty, and the cache is on."""

    def __init__(self, function: Function) -> None:
        # Unlike a local function, this pickles.
        self._dispatcher = cuda.jit(function, device=True)
        self.loops: list[Loop] = []

    @property
    def function(self) -> Function:
        return self._dispatcher.py_func

    def make_loop(self, signature: Any) -> Loop:
        raise NotImplementedError

    def add(self, sig: Any) -> None:
        self.loops.append(self.make_loop(sig))

    def add_all(self, signatures: Any) -> Self:
        for signature in signatures if isinstance(signatures, list) else [signatures]:
            self.add(signature)
        return self

    def disable_compile(self) -> None:
        """Numba calls this after the last signature. Any signature already closes the function to others."""


class CUDAVectorize(_Builder):
    def __init__(
        self, func: Function, identity: object = None, cache: bool = False, targetoptions: Mapping[str, Any] = {}
    ) -> None:
        super().__init__(func)
        self.options = dict(targetoptions)
        if self.options.pop("nopython", None) is not None:
            warnings.warn("nopython kwarg for cuda target is redundant", RuntimeWarning, stacklevel=2)
        if unknown := self.options.keys() - {"fastmath"}:
            raise KeyError(f"Unrecognized options for the cuda target: {', '.join(sorted(unknown))}")

    def make_loop(self, signature: Any) -> Loop:
        core = cuda.jit(signature, device=True, **self.options)(self.function)
        (compiled,) = (overload.signature for overload in core.overloads.values())
        if any(hasattr(ty, "ndim") or str(ty) == "none" for ty in (*compiled.args, compiled.return_type)):
            raise TypeError(f"a vectorized function takes and returns scalars, but this one is {compiled}")
        return Loop(core, self.function.__name__, dtypes_of(compiled.args), dtypes_of([compiled.return_type]))

    def build_ufunc(self, casts: bool = False) -> UFunc:
        return UFunc(self.function, self.make_loop, self.loops, casts)


def _parse_layout(text: str) -> Layout:
    operand = r"\((?:[^\W\d]\w*\b,?)*\)"
    packed = "".join(text.split())
    if not re.fullmatch(rf"(?:{operand},?)+->(?:{operand},?)+", packed):
        raise ValueError(f"bad layout {text!r}: it must look like '(m,n),(n)->(m)'")
    inputs, outputs = ([re.findall(r"\w+", each) for each in re.findall(operand, side)] for side in packed.split("->"))
    if undefined := {name for names in outputs for name in names}.difference(*inputs):
        raise NameError(f"undefined output symbols: {','.join(sorted(undefined))}")
    return Layout(inputs, outputs)


def _parameters(function: Function) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _rebinding_line(function: Function, name: str) -> int | None:
    """A line that assigns to the variable without reading it, unlike `out += 1` and `out = out[1:]`."""
    lines: dict[str, set[int]] = {"LOAD": set(), "STORE": set()}
    for each in dis.get_instructions(function):
        # From Python 3.13 on, one instruction may load or store two variables.
        variables = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        for kind, variable in zip(re.findall(r"(LOAD|STORE)_(?:FAST|DEREF)", each.opname), variables, strict=False):
            if variable == name and each.positions and each.positions.lineno:
                lines[kind].add(each.positions.lineno)
    return min(lines["STORE"] - lines["LOAD"], default=None)


def _check_written(function: Function, name: str, is_written: bool) -> None:
    code, line = function.__code__, _rebinding_line(function, name)
    if line is None and is_written:
        return
    problem = "never writes" if line is None else "binds a new value to the name of"
    message = f"{function.__name__} {problem} its output '{name}'; store to it, as in '{name}[0] = value'"
    if line is not None and not is_written:
        raise errors.TypingError(f"{code.co_filename}:{line}: {message}")
    warnings.warn_explicit(errors.NumbaWarning(message), None, code.co_filename, line or code.co_firstlineno)


class CUDAGUFuncVectorize(_Builder):
    def __init__(
        self,
        func: Function,
        sig: str,
        identity: object = None,
        cache: bool = False,
        targetoptions: Mapping[str, Any] = {},
        writable_args: tuple[object, ...] = (),
    ) -> None:
        super().__init__(func)
        self.layout, self.options = _parse_layout(sig), dict(targetoptions)
        # Every input that the function writes is delivered, so these are only checked.
        inputs = _parameters(self.function)[: len(self.layout.inputs)]
        for each in (*writable_args, *self.options.pop("writable_args", ())):
            if each not in (*inputs, *range(len(self.layout.inputs))):
                raise ValueError(f"writable_args must be names or positions of inputs, and {each!r} is not")
        if not self.options.pop("nopython", True):
            raise TypeError("nopython flag must be True")
        if unknown := self.options.keys() - {"fastmath"}:
            raise TypeError(f"The following target options are not supported: {', '.join(map(repr, sorted(unknown)))}")

    def make_loop(self, signature: Any) -> Loop:
        types, result = _native.normalize_signature(signature)
        if result is not None and str(result) != "none":
            raise TypeError(f"guvectorized functions cannot return values: {signature} specifies {result} return type")
        inputs, outputs = self.layout
        if len(types) != len(inputs) + len(outputs):
            raise TypeError(f"{signature} has {len(types)} arguments, and the layout {len(inputs) + len(outputs)}")
        for position, (ty, names) in enumerate(zip(types, inputs + outputs, strict=True)):
            may_be_scalar = not names and position < len(inputs)
            if getattr(ty, "ndim", 0) != max(len(names), 1) and not (may_be_scalar and not hasattr(ty, "ndim")):
                raise ValueError(f"gufunc signature mismatch: argument {position + 1} is {ty} for ({','.join(names)})")
        # This reports type errors at once. The kernels then specialise the function to the layouts that they get.
        (typed,) = cuda.jit(signature, device=True, **self.options)(self.function).overloads.values()
        writes = typed._writes
        for name, write in list(zip(_parameters(self.function), writes, strict=False))[len(inputs) :]:
            _check_written(self.function, name, write is not None)
        core, dtypes = cuda.jit(device=True, **self.options)(self.function), dtypes_of(types)
        return Loop(core, self.function.__name__, dtypes[: len(inputs)], dtypes[len(inputs) :], types, writes)

    def build_ufunc(self) -> GUFunc:
        if not self.loops:
            raise TypeError("guvectorize needs at least one signature")
        return GUFunc(self.function, self.loops, self.layout)


def _check_target(target: str) -> None:
    if target not in ("cuda", "cpu", "parallel"):
        raise ValueError(f"Unsupported target: {target}")


def vectorize(
    signatures: Any = None, *, target: str = "cpu", identity: object = None, cache: bool = False, **options: Any
) -> Any:
    """Makes a ufunc of a function of scalars. With no signatures, it is compiled for the types that it is given.

    It runs on the current device whatever `target` is. With "cuda", arrays must have a signature's exact types.
    """
    _check_target(target)
    if hasattr(signatures, "__code__") or hasattr(signatures, "py_func"):
        return vectorize(target=target, **options)(signatures)
    if target != "cuda":
        options.pop("nopython", None)

    def decorate(function: Function) -> UFunc:
        builder = CUDAVectorize(function, targetoptions=options).add_all([] if signatures is None else signatures)
        return builder.build_ufunc(casts=target != "cuda")

    return decorate


def guvectorize(
    signatures: Any, layout: str, *, target: str = "cpu", identity: object = None, cache: bool = False, **options: Any
) -> Callable[[Function], GUFunc]:
    """Makes a generalised ufunc of a function that writes its last arguments. `layout` is as `(m,n),(n)->(m)`."""
    _check_target(target)

    def decorate(function: Function) -> GUFunc:
        return CUDAGUFuncVectorize(function, layout, targetoptions=options).add_all(signatures).build_ufunc()

    return decorate
