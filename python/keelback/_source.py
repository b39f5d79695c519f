"""The source text of live functions."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

_GENERATED = "__keelback_source__"


def execute(text: str, path: str, names: dict[str, Any]) -> dict[str, Any]:
    """Runs generated code among `names`, and returns its globals. They keep the text, for a Python that needs it."""
    namespace = names | {_GENERATED: text}
    exec(compile(text, path, "exec", dont_inherit=True), namespace)
    return namespace


def shown_text(function: FunctionType) -> str:
    """What a traceback would show for the function's file, which may be a notebook's cell. It is only for messages."""
    return "".join(linecache.getlines(function.__code__.co_filename, function.__globals__))


def matching_text(function: FunctionType) -> str | None:
    """The text that the function came from, if compiling it gives the very code that the function has."""
    code, names = function.__code__, function.__globals__
    # Where Python keeps the text of `python -c` and of its prompt, from 3.13 on.
    typed_in = getattr(linecache, "_getlines_from_code", lambda code: ())
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    for text in filter(None, (names.get(_GENERATED), shown_text(function), "".join(typed_in(code)))):
        for by_statement in (False, True):
            if code in _codes(text, code.co_filename, flags, by_statement, names.get("@pytest_ar")):
                return str(text)
    return None


@lru_cache(maxsize=8)
def _codes(text: str, path: str, flags: int, by_statement: bool, rewriter: ModuleType | None) -> frozenset[CodeType]:
    """IPython compiles a cell `by_statement`, which gives other code for a call through an imported name."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            if rewriter is not None:
                rewriter.rewrite_asserts(tree, text.encode(), path)
            units = [ast.Module([statement], []) for statement in tree.body] if by_statement else [tree]
            compiled = [compile(unit, path, "exec", flags, dont_inherit=True) for unit in units]
            return frozenset(code for unit in compiled for code in _within(unit))
    except (SyntaxError, ValueError):
        return frozenset()


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)
