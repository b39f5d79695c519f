"""`type_callable` with `lower_builtin`, as far as they need no LLVM: a function that puts its arguments into a struct.

The lowering function is called with a placeholder for each argument, to see which member it goes to. One that does
more, with its context or its builder, is refused.
"""

import sys
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any, NoReturn

from keelback import _models, _source, _types, errors

# What is called, with the function that makes its typer.
typers: list[tuple[Any, Callable[..., Any]]] = []
# A lowering function, what is called, and the types or classes of types of the arguments.
lowerings: list[tuple[Callable[..., Any], Any, tuple[Any, ...]]] = []
# The type or class of types, and the name, of each attribute that has a lowering function.
lowered_attributes: list[tuple[Any, str]] = []


def refuse(what: str, instead: str = "overload") -> NoReturn:
    raise errors.UnsupportedError(
        f"{what} builds LLVM IR with llvmlite, which Keelback does not use; write it in Python with "
        f"`extending.{instead}`, and use `cuda.inline_ptx` for single instructions"
    )


class _Placeholder:
    """A context, a builder or an argument. It can only be handed on."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{self.__name__}.{name}")


class _Proxy:
    def __init__(self, context: object, builder: object) -> None: ...

    def _getvalue(self) -> "_Proxy":
        return self


def create_struct_proxy(ty: object) -> type[_Proxy]:
    """In a lowering function: the class of a struct to assign members to. Its `_getvalue()` is the result."""
    return _Proxy


def _typers_of(callee: object) -> Iterator[Callable[..., Any]]:
    context = _Placeholder("context")
    yield from (factory(context) for owner, factory in typers if owner is callee)
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    for owner, ty in getattr(registry, "globals", ()):
        for template in getattr(ty, "templates", ()) if owner is callee else ():
            if template.__name__.endswith("_CallableTemplate"):
                yield template.generic(SimpleNamespace(context=context))


def _lowerings_of(callee: object) -> list[tuple[Callable[..., Any], tuple[Any, ...]]]:
    registry = getattr(sys.modules.get("numba.core.imputils"), "builtin_registry", None)
    theirs = [
        each for each in getattr(registry, "functions", ()) if each[1] is callee and not _types.is_numbas(each[0])
    ]
    return [(lowering, wanted) for lowering, owner, wanted in (*lowerings, *theirs) if owner is callee]


def _with_our_proxies(lowering: Any) -> Callable[..., Any]:
    """Numba's own `cgutils` would need a real builder."""
    theirs, ours = sys.modules.get("numba.core.cgutils"), SimpleNamespace(create_struct_proxy=create_struct_proxy)
    names = {name: ours for name, value in lowering.__globals__.items() if theirs is not None and value is theirs}
    return FunctionType(lowering.__code__, lowering.__globals__ | names | vars(ours), closure=lowering.__closure__)


def _constructor(name: str, lowering: Callable[..., Any], result: Any, given: tuple[Any, ...]) -> Callable[..., Any]:
    arguments = [_Placeholder(f"argument{at}") for at in range(len(given))]
    signature = _types.Signature(result, given)
    try:
        made = _with_our_proxies(lowering)(_Placeholder("context"), _Placeholder("builder"), signature, arguments)
        sources = [arguments[arguments.index(vars(made)[member])] for member, _ in _models.members(result) or ()]
    except Exception:
        made = None
    if not isinstance(made, _Proxy):
        refuse(f"the lowering of {name} does more than put its arguments into a struct, and so")
    parameters, members = (", ".join(each.__name__ for each in listed) for listed in (arguments, sources))
    text = f"def construct({parameters}): return build({members})"
    function: Callable[..., Any] = _source.execute(text, "<keelback>/constructor", {"build": result})["construct"]
    return function


def chooser(callee: Any) -> Callable[..., Any] | None:
    """The chooser that stands for the lowering functions of `callee`, if it has any."""
    known, name = _lowerings_of(callee), getattr(callee, "__name__", str(callee))

    def choose(*given: Any) -> Callable[..., Any] | None:
        for lowering, wanted in known:
            if len(wanted) == len(given) and all(map(_types.has_type, wanted, given)):
                result = next(filter(None, (typer(*given) for typer in _typers_of(callee))), None)
                return _constructor(name, lowering, getattr(result, "return_type", result), given)
        return None

    return choose if known else None
