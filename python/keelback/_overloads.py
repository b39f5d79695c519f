"""The registry behind `keelback.extending`, and the answers that it gives the compiler.

What a program has registered with Numba itself is read from Numba's registry, when it is asked for.
"""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from keelback import _constructors, _models, _native, _types, errors

current_target = ContextVar("current_target", default="cpu")


class Candidate(NamedTuple):
    kind: str
    # What is called, or the type or class of types that has the member.
    owner: Any
    member: str | None
    chooser: Callable[..., Any]
    target: str
    options: dict[str, Any]
    prefer_literal: bool
    is_numbas: bool = False


class Always(NamedTuple):
    """The chooser of a function that is its own implementation."""

    function: Callable[..., Any]

    def __call__(self, *args: object, **keywords: object) -> Callable[..., Any]:
        return self.function


class Method(NamedTuple):
    """What a kernel calls when it calls a user's method of this name."""

    name: str


# What each chooser has returned in one compilation, by the types and keywords that it was given.
Answers = dict[tuple[object, ...], Any]

# Choosers for functions are kept on the functions, so that they are pickled and freed with them.
_OWN = "__keelback_overloads__"
_others: list[Candidate] = []


def lineage(target: str) -> list[str]:
    """The target's name, then those above it."""
    try:
        return _native.target_lineage(target)
    except ValueError as error:
        raise errors.NonexistentTargetError(str(error)) from None


def registrar(
    kind: str, owner: Any, member: str | None, target: str, options: Any, inline: object, prefer_literal: bool
) -> Callable[[Any], Any]:
    target = lineage(target)[0]

    def register(chooser: Any) -> Any:
        candidate = Candidate(
            kind, owner, member, chooser, target, {"inline": inline, **(options or {})}, prefer_literal
        )
        if inspect.isfunction(owner):
            # `functools.wraps` shares the value with wrappers, so it is never changed in place.
            setattr(owner, _OWN, (*getattr(owner, _OWN, ()), candidate))
        else:
            _others.append(candidate)
        return chooser

    return register


def _numba_candidates(kind: str, callee: object) -> Iterator[Candidate]:
    templates = sys.modules.get("numba.core.typing.templates")
    if templates is None:
        return
    registry = templates.builtin_registry
    if kind == "call":
        found = [each for value, ty in registry.globals if value is callee for each in getattr(ty, "templates", ())]
    else:
        found = [each for each in registry.attributes if getattr(each, "is_method", None) == (kind == "method")]
    for template in found:
        chooser: Any = getattr(template, "_overload_func", None)
        # Numba's own choosers lead into its internals. The one that `register_jitable` makes stands for the callee.
        is_jitable = getattr(chooser, "__qualname__", "").startswith("register_jitable.")
        if not _types.is_numbas(callee if is_jitable else chooser):
            owner, member = (callee, None) if kind == "call" else (template.key, template._attr)
            target = template.metadata.get("target", "generic").lower()
            options = getattr(template, "_jit_options", {})
            yield Candidate(kind, owner, member, chooser, target, options, template.prefer_literal, is_numbas=True)


def member_reader(member: str) -> Callable[..., Any]:
    """The chooser of an attribute that is a member of a struct under another name."""
    return lambda _: lambda struct: getattr(struct, member)


def _numba_wrappers() -> Iterator[Candidate]:
    """What Numba's own `make_attribute_wrapper` has registered."""
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    for template in getattr(registry, "attributes", ()):
        if template.__qualname__.startswith("make_attribute_wrapper.") and not template.key.__module__.startswith(
            "numba.core."
        ):
            names = inspect.getclosurevars(template.generic_resolve).nonlocals
            member = inspect.getclosurevars(names["get_attr_fe_type"]).nonlocals["struct_attr"]
            yield Candidate(
                "attribute", template.key, names["python_attr"], member_reader(member), "generic", {}, False
            )


def portable_attributes(function: Callable[..., Any]) -> dict[str, Any]:
    """The function's `__dict__`, with the choosers that only this process's Numba knows of."""
    numbas = tuple(_numba_candidates("call", function))
    return vars(function) | ({_OWN: (*getattr(function, _OWN, ()), *numbas)} if numbas else {})


def _members(kind: str, name: str, types: _native.Types) -> list[Candidate]:
    known = *_others, *_numba_candidates(kind, None), *_numba_wrappers()
    named = [each for each in known if (each.kind, each.member) == (kind, name)]
    return [each for each in named if _types.has_type(each.owner, _type_objects(each, types, False)[0])]


def _type_objects(candidate: Candidate, types: _native.Types, literal: bool) -> tuple[Any, ...]:
    token = _types.for_numba.set(candidate.is_numbas)
    try:
        return types.objects(literal)
    finally:
        _types.for_numba.reset(token)


@contextlib.contextmanager
def _asking_for(target: str) -> Iterator[None]:
    numba = sys.modules.get("numba.core.target_extension")
    token = current_target.set(target)
    try:
        with numba.target_override("cuda") if hasattr(numba, "target_registry") and numba else contextlib.nullcontext():
            yield
    finally:
        current_target.reset(token)


def _ranked(candidates: list[Candidate], target: str) -> list[Candidate]:
    """Those that serve the target, the nearest first.

    Every kernel is a CUDA kernel, so what is registered for CUDA is the last resort on other targets. In Numba's
    registry `cpu` means Numba's own compiler, which never serves a kernel.
    """
    orders = {False: lineage(target) + lineage("cuda"), True: lineage("cuda")}
    serving = [each for each in candidates if each.target in orders[each.is_numbas]]
    return sorted(serving, key=lambda each: (each.is_numbas, orders[each.is_numbas].index(each.target)))


def _choose(
    name: str, candidates: list[Candidate], types: _native.Types, keywords: list[str], target: str, answers: Answers
) -> Any:
    ranked, refusals = _ranked(candidates, target), []
    if candidates and not ranked:
        others = ", ".join(sorted({each.target for each in candidates}))
        raise errors.UnsupportedError(f"{name} has no overload for the target {target}, only for {others}")
    for candidate in ranked:
        attempts = [_type_objects(candidate, types, literal) for literal in (False, True)]
        for given in dict.fromkeys(reversed(attempts) if candidate.prefer_literal else attempts):
            split = len(given) - len(keywords)
            positional, named = given[:split], dict(zip(keywords, given[split:], strict=True))
            try:
                inspect.signature(candidate.chooser, follow_wrapped=False).bind(*positional, **named)
            except TypeError as mismatch:
                refusals.append(str(mismatch))
                break
            question = candidate.chooser, given, tuple(keywords)
            try:
                with _asking_for(target):
                    chosen = answers[question] = answers.get(question) or candidate.chooser(*positional, **named)
            except Exception as error:
                if not any(each.__name__ == "TypingError" for each in type(error).__mro__):
                    raise
                refusals.append(str(error))
                continue
            if chosen is not None:
                signature, function = chosen if isinstance(chosen, tuple) else (None, chosen)
                return getattr(function, "py_func", function), candidate.options, signature
    if refusals:
        listed = ", ".join(map(str, types.objects(False)))
        raise errors.TypingError(f"no overload of {name} accepts ({listed}): " + "; ".join(dict.fromkeys(refusals)))
    return None


def implementation(callee: Any, types: _native.Types, keywords: list[str], target: str, answers: Answers) -> Any:
    """The function to compile for a call, its options, and its signature or `None`; or `None` if there is none."""
    if isinstance(callee, Method):
        return _choose(callee.name, _members("method", callee.name, types), types, keywords, target, answers)
    known = (
        *(getattr(callee, _OWN, ()) if inspect.isfunction(callee) else _others),
        *_numba_candidates("call", callee),
    )
    candidates = [each for each in known if each.kind == "call" and each.owner is callee]
    name = getattr(callee, "__name__", str(callee))
    if type(callee).__name__ == "_Intrinsic":
        _constructors.refuse(f"the intrinsic {name}")
    if lowered := _constructors.chooser(callee):
        is_numbas = "numba.core.types" in sys.modules and not _constructors.typers
        candidates.append(Candidate("call", callee, None, lowered, "generic", {}, False, is_numbas))
    return _choose(name, candidates, types, keywords, target, answers)


class _TypesOf(NamedTuple):
    """The types of values on the host."""

    values: tuple[object, ...]

    def objects(self, literal: bool) -> tuple[Any, ...]:
        return tuple(map(_models.typeof, self.values))


def for_host(function: Callable[..., Any], args: tuple[object, ...], keywords: dict[str, object]) -> Any:
    """What an `njit` function runs for a call: the overload for these values, or else the function itself."""
    candidates = [each for each in getattr(function, _OWN) if each.owner is function and each.target in lineage("cpu")]
    if all(isinstance(each.chooser, Always) for each in candidates):
        return function
    types: Any = _TypesOf((*args, *keywords.values()))
    chosen = _choose(function.__name__, candidates, types, list(keywords), "cpu", {})
    return function if chosen is None else chosen[0]


def method(name: str, receiver: _native.Types) -> Method | None:
    return Method(name) if _members("method", name, receiver) else None


def getter(name: str, receiver: _native.Types, target: str) -> Any:
    chosen = _choose(name, _members("attribute", name, receiver), receiver, [], target, {})
    for owner, lowered in _constructors.lowered_attributes if chosen is None else ():
        if lowered == name and _types.has_type(owner, receiver.objects(False)[0]):
            _constructors.refuse(f"the lowering of the attribute {name}", "overload_attribute")
    return chosen
