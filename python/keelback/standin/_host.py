"""`njit` functions, which run on the host as ordinary Python."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any


class HostFunction:
    """An `@njit` function. Kernels that call it compile it; on the host it runs as ordinary Python."""

    def __init__(self, py_func: Callable[..., Any], options: dict[str, object]) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func = py_func
        self.targetoptions = options

    def __call__(self, *args: object, **keywords: object) -> Any:
        for option in ("target", "target_backend"):
            if self.targetoptions.get(option, "cpu") != "cpu":
                self._refuse(f"jit has no option {option}={self.targetoptions[option]!r}")
        return _with_overloads(self.py_func)(*args, **keywords)

    def __getitem__(self, configuration: object) -> Any:
        self._refuse("a function from jit or njit runs on the host, and cannot be launched")

    def _refuse(self, why: str) -> None:
        name = self.py_func.__name__
        raise TypeError(f"{why}; make a kernel with @cuda.jit, and launch it as {name}[blocks, threads](...)")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_overloaded(value: object) -> bool:
    return isinstance(value, FunctionType) and hasattr(value, "__keelback_overloads__")


def _call_overload(function: Callable[..., Any], /, *args: object, **keywords: object) -> Any:
    from keelback import _overloads

    return _with_overloads(_overloads.for_host(function, args, keywords))(*args, **keywords)


def _with_overloads(function: Any) -> Any:
    """The function, with each overloaded function that it names replaced by a call of the overload."""
    if not isinstance(function, FunctionType):
        return function
    names, cells = function.__globals__, list(function.__closure__ or ())
    found = {name: names[name] for name in _names_in(function.__code__) if _is_overloaded(names.get(name))}
    is_changed = bool(found)
    for position, cell in enumerate(cells):
        # A cell is empty until the enclosing function sets it.
        with contextlib.suppress(ValueError):
            if _is_overloaded(cell.cell_contents):
                cells[position], is_changed = CellType(functools.partial(_call_overload, cell.cell_contents)), True
    if not is_changed:
        return function
    names = names | {name: functools.partial(_call_overload, value) for name, value in found.items()}
    changed = FunctionType(function.__code__, names, function.__name__, function.__defaults__, tuple(cells))
    changed.__kwdefaults__ = function.__kwdefaults__
    return changed
