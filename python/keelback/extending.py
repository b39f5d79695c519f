"""Teaches kernels new functions, methods, attributes and types, as `numba.extending` does.

A *chooser* is given the types of a call's arguments, and returns the Python function to compile for them, or `None`.
Each is registered for a target, and serves the targets below it too: `generic` > `cpu`, and `generic` > `gpu` > `cuda`.
"""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, TypeVar

from keelback import _constructors, _models, _overloads
from keelback._models import typeof_impl as typeof_impl

_Function = TypeVar("_Function", bound=Callable[..., Any])


def overload(
    func: object,
    jit_options: dict[str, Any] | None = None,
    strict: bool = True,
    inline: object = "never",
    prefer_literal: bool = False,
    *,
    target: str = "generic",
) -> Callable[[_Function], _Function]:
    """Decorates a chooser for calls of `func`. With `prefer_literal`, it sees constants' literal types first."""
    return _overloads.registrar("call", func, None, target, jit_options, inline, prefer_literal)


def overload_method(
    typ: object,
    attr: str,
    *,
    jit_options: dict[str, Any] | None = None,
    inline: object = "never",
    prefer_literal: bool = False,
    target: str = "generic",
) -> Callable[[_Function], _Function]:
    """Decorates a chooser for the method `attr` of a type, or of a class of types. The receiver comes first."""
    return _overloads.registrar("method", typ, attr, target, jit_options, inline, prefer_literal)


def overload_attribute(
    typ: object,
    attr: str,
    *,
    jit_options: dict[str, Any] | None = None,
    inline: object = "never",
    prefer_literal: bool = False,
    target: str = "generic",
) -> Callable[[_Function], _Function]:
    """Decorates a chooser for the attribute `attr` of a type, or of a class of types. It is given the receiver."""
    return _overloads.registrar("attribute", typ, attr, target, jit_options, inline, prefer_literal)


def register_jitable(func: Any = None, *, inline: object = "never", target: str = "generic", **options: Any) -> Any:
    """Lets kernels call a function, which stays an ordinary function on the host."""

    def register(function: _Function) -> _Function:
        _overloads.registrar("call", function, None, target, options, inline, False)(_overloads.Always(function))
        return function

    return register if func is None else register(func)


models = SimpleNamespace(StructModel=_models.StructModel, OpaqueModel=_models.OpaqueModel)


def register_model(typecls: type) -> Callable[[_Function], _Function]:
    """Decorates a subclass of `models.StructModel` that gives the members of each type of a class."""

    def register(model: _Function) -> _Function:
        _models.models[typecls] = model
        return model

    return register


def make_attribute_wrapper(typeclass: type, struct_attr: str, python_attr: str) -> None:
    """Lets kernels read a member of a struct under another name. They can always read it under its own."""
    overload_attribute(typeclass, python_attr)(_overloads.member_reader(struct_attr))


def type_callable(func: object) -> Callable[[_Function], _Function]:
    """Decorates a function of a context that returns a typer: a function from argument types to the result type."""

    def register(factory: _Function) -> _Function:
        _constructors.typers.append((func, factory))
        return factory

    return register


def lower_builtin(func: object, *argtys: object) -> Callable[[_Function], _Function]:
    """Decorates a lowering function, which may only assign its arguments to a `cgutils.create_struct_proxy`."""

    def register(lowering: _Function) -> _Function:
        _constructors.lowerings.append((lowering, func, argtys))
        return lowering

    return register


def lower_getattr(ty: object, attr: str) -> Callable[[_Function], _Function]:
    """Lets a module load that lowers an attribute with llvmlite. A kernel that reads it is told what to use instead."""
    _constructors.lowered_attributes.append((ty, attr))
    return lambda lowering: lowering


def intrinsic(definition: Any = None, **options: object) -> Any:
    """Lets a module load that defines a function with llvmlite. A kernel that calls it is told what to use instead."""
    if definition is None:
        return intrinsic
    overload(definition)(lambda *args, **keywords: _constructors.refuse(f"the intrinsic {definition.__name__}"))
    return definition


def current_target() -> str:
    """The target that a chooser is being asked for. Elsewhere it is `"cpu"`, unless `target_override` changed it."""
    return _overloads.current_target.get()


@contextlib.contextmanager
def target_override(name: str) -> Iterator[None]:
    """Changes what `current_target` returns on this thread."""
    token = _overloads.current_target.set(_overloads.lineage(name)[0])
    try:
        yield
    finally:
        _overloads.current_target.reset(token)
