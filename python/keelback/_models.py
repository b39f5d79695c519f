"""Users' own types: the structs that their data models describe, and how host objects become them.

As with overloads, what a program has registered with Numba itself is read from Numba's registries.
"""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from keelback import _native, errors


class StructModel:
    """Describes a type as named members, each with its type."""

    def __init__(self, dmm: object, fe_type: Any, members: Iterable[tuple[str, Any]]) -> None:
        listed = list(members)
        self.fe_type = fe_type
        self._fields, self._members = [name for name, _ in listed], [ty for _, ty in listed]


class OpaqueModel:
    """Describes a type whose values hold nothing. Overloads give it its meaning."""

    def __init__(self, dmm: object, fe_type: Any) -> None:
        self.fe_type = fe_type


class _NoManager:
    """Numba's models look up those of their members, which only its own compiler needs."""

    def lookup(self, ty: object) -> None:
        return None


# By class of types.
models: dict[type, Any] = {}


def members(ty: Any) -> list[tuple[str, Any]] | None:
    """The names and types of the members, or `None` if the type has no model that describes a struct."""
    manager = getattr(sys.modules.get("numba.core.datamodel"), "default_manager", None)
    model = models.get(type(ty)) or getattr(manager, "_handlers", {}).get(type(ty))
    kinds = {each.__name__ for each in getattr(model, "__mro__", ())}
    if model is None or "StructModel" not in kinds:
        return [] if "OpaqueModel" in kinds else None
    described = model(_NoManager(), ty)
    return list(zip(described._fields, described._members, strict=True))


@functools.singledispatch
def typeof_impl(value: object, context: object) -> Any:
    """`@typeof_impl.register(cls)` decorates a function that gives the type of each object of that class."""
    theirs = getattr(sys.modules.get("numba.core.typing.typeof"), "typeof_impl", None)
    found = theirs and theirs.dispatch(type(value))
    return found(value, context) if found and not found.__module__.startswith("numba.core.") else None


def typeof(val: object) -> Any:
    """The type that a kernel sees an argument as."""
    return typeof_impl(val, None) or _native.Dispatcher().typeof_pyval(val)


@functools.cache
def _carrier(ty: Any) -> type:
    return type(str(ty), (tuple,), {"__keelback_struct__": ty})


def pack(value: Any, ty: Any = None) -> Any:
    """A struct as a launch takes it, or `None` if it is none.

    `value` is an object whose attributes are the members, or with `ty` what an argument handler has made of one.
    """
    ty = ty or typeof_impl(value, None)
    if type(ty).__name__ == "ClassInstanceType":
        raise errors.ArgumentError(
            f"a kernel cannot take an instance of the jitclass {type(value).__name__}, which lives in the host's "
            "memory; pass its fields as a namedtuple, or keep them in a NumPy record"
        )
    listed = None if ty is None else members(ty)
    if listed is None:
        from keelback import _classes

        return _classes.pack(value)
    return _carrier(ty)(value if isinstance(value, tuple) else [getattr(value, name) for name, _ in listed])
