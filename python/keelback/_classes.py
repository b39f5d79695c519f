"""Frozen dataclasses and namedtuples. Kernels see both as named tuples, and compile the methods that they call."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

# By the name and fields that a type has in kernels: the class that its methods come from, if it has any.
_owners: dict[tuple[str, tuple[str, ...]], type | None] = {}


def _is_frozen(cls: object) -> bool:
    return isinstance(cls, type) and bool(getattr(getattr(cls, "__dataclass_params__", None), "frozen", False))


def _is_users(function: object) -> bool:
    """False for the methods that `namedtuple` and `dataclass` write."""
    function = inspect.unwrap(function) if inspect.isfunction(function) else getattr(function, "py_func", None)
    if not inspect.isfunction(function):
        return False
    return function.__module__ not in ("collections", "dataclasses") and (
        function.__code__.co_filename != "<string>" or "__create_fn__" not in function.__code__.co_qualname
    )


def _function(cls: type, name: str, is_property: bool) -> Any:
    found = inspect.getattr_static(cls, name, None)
    if is_property:
        found = found.fget if isinstance(found, property) else None
    elif isinstance(found, staticmethod | classmethod):
        found = found.__func__
    return found if _is_users(found) else None


def name_of(cls: type, fields: list[str]) -> str:
    """The name of a namedtuple's type. A class with methods or defaults shares it with no other."""
    origin = getattr(cls, "__keelback_dataclass__", cls)
    names = (name for name in dir(origin) if name != "__new__")
    has_methods = any(_function(origin, name, False) or _function(origin, name, True) for name in names)
    owner = origin if has_methods or getattr(origin, "_field_defaults", None) else None
    numbered = (f"{cls.__name__}_{number}" if number else cls.__name__ for number in itertools.count())
    return next(name for name in numbered if _owners.setdefault((name, tuple(fields)), owner) is owner)


@functools.cache
def _on_device(function: Callable[..., Any]) -> Any:
    from keelback import cuda

    return function if hasattr(function, "py_func") else cuda.jit(function, device=True)


def member(type_name: str, fields: list[str], name: str, is_property: bool) -> Any:
    """A method, or a property's getter, as a device function; `None` if the class has none."""
    owner = _owners.get((type_name, tuple(fields)))
    function = owner and _function(owner, name, is_property)
    return function and (_without_instance(owner, name, "__receiver, ") or _on_device(function))


@functools.cache
def _without_instance(cls: type, name: str, ignored: str = "") -> Any:
    """A static method or a class method as a device function, which first takes the `ignored` parameters."""
    found, function = inspect.getattr_static(cls, name, None), _function(cls, name, False)
    if not function or not isinstance(found, staticmethod | classmethod):
        return None
    first = [cls] if isinstance(found, classmethod) else []
    return _forwarder(getattr(cls, name), _on_device(function), *first, ignored=ignored)


def attribute(holder: object, name: str) -> Any:
    """What kernels see as an attribute of an object that is no value of theirs; `None` for the attribute itself."""
    return _without_instance(holder, name) if isinstance(holder, type) and _is_frozen(holder) else None


@functools.cache
def _tuple_class(cls: Any) -> type:
    fields = tuple(field.name for field in dataclasses.fields(cls))
    return type(cls.__name__, (tuple,), {"_fields": fields, "__keelback_dataclass__": cls})


def pack(value: object) -> Any:
    """A frozen dataclass as a launch takes it, or `None` if it is none."""
    cls: type = type(value)
    if not _is_frozen(cls):
        return None
    packed: Any = _tuple_class(cls)
    return packed(getattr(value, name) for name in packed._fields)


def _forwarder(model: Callable[..., Any], callee: object, *first: object, ignored: str = "") -> Any:
    """A device function with the parameters of `model`, which calls `callee` with `first` and then with them."""
    parameters = list(inspect.signature(model).parameters.values())
    if any(each.kind != each.POSITIONAL_OR_KEYWORD for each in parameters):
        return None
    names = ", ".join(each.name for each in parameters)
    function = eval(f"lambda {ignored}{names}: __callee(*__first, {names})", {"__callee": callee, "__first": first})
    function.__defaults__ = tuple(each.default for each in parameters if each.default is not each.empty)
    return _on_device(function)


@functools.cache
def _constructor(cls: Any) -> Any:
    is_plain = all(field.init and field.default_factory is dataclasses.MISSING for field in dataclasses.fields(cls))
    runs_code = hasattr(cls, "__post_init__") or _function(cls, "__init__", False)
    return _forwarder(cls, _tuple_class(cls)) if is_plain and not runs_code else None


def implementation(callee: object) -> Any:
    """What a kernel calls for a dataclass, a namedtuple with defaults or a method of a global instance; else `None`."""
    if _is_frozen(callee):
        return _constructor(callee)
    if isinstance(callee, type) and getattr(callee, "_field_defaults", None):
        return _forwarder(callee, callee)
    if inspect.ismethod(callee) and _is_frozen(type(callee.__self__)) and _is_users(callee.__func__):
        return _forwarder(callee, _on_device(callee.__func__), callee.__self__)
    return None
