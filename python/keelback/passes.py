"""Compiler passes as Python functions. docs/python-passes.md is the reference."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, overload

from keelback import _rewriting
from keelback._rewriting import Context, Declined, Rewriter
from keelback.errors import PassError

__all__ = [
    "Context",
    "Declined",
    "Pass",
    "PassError",
    "Rewriter",
    "decline",
    "function_pass",
    "load",
    "module_pass",
    "pattern",
]

_Body = Callable[..., object]
_Decorator = Callable[[_Body], "Pass"]
_SWITCHES = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def decline(reason: str = "it does not apply") -> Declined:
    """What a pattern returns to leave its op alone. `--explain` shows the reason."""
    return Declined(reason)


def _parameters(function: _Body) -> tuple[int, dict[str, Any]]:
    """How many arguments the function must be given by position, and its keyword defaults."""
    if isinstance(function, FunctionType) and not hasattr(function, "__wrapped__"):
        code, defaults = function.__code__, function.__defaults__ or ()
        # This spares a first launch the import of `inspect`, unless the function takes `*args`.
        if not code.co_flags & 0x04:
            count = code.co_argcount - len(defaults)
            names = code.co_varnames[count : code.co_argcount]
            return count, dict(zip(names, defaults, strict=True)) | (function.__kwdefaults__ or {})
    import inspect

    parameters = inspect.signature(function).parameters.values()
    options = {each.name: each.default for each in parameters if each.default is not each.empty}
    count = sum(each.kind < each.VAR_POSITIONAL and each.name not in options for each in parameters)
    return (3 if any(each.kind == each.VAR_POSITIONAL for each in parameters) else count), options


class Pass:
    """What the decorators make of a function. Calling it with keywords gives the same pass with other options."""

    def __init__(
        self, function: _Body, kind: str, roots: tuple[str, ...], name: str | None, place: str, required: bool
    ) -> None:
        if isinstance(function, Pass) or not callable(function):
            raise TypeError(f"a pass is made of a function, not of {function!r}")
        own_name = getattr(function, "__name__", type(function).__name__)
        self.name = name if name is not None else own_name.strip("_<>").replace("_", "-")
        if not self.name[:1].isalnum() or not all(letter.isalnum() or letter in "-_." for letter in self.name):
            raise ValueError(f"a pass cannot be called {self.name!r}; give it a name= of letters, digits and hyphens")
        self._count, self._options = _parameters(function)
        if self._count not in (2, 3):
            first = "op" if kind == "pattern" else kind
            raise TypeError(f"{own_name} must take ({first}, rewriter) or ({first}, rewriter, context), then options")
        _rewriting.check_pass(place, list(roots))
        self.function, self.place, self.required = function, place, required
        self._kind, self._roots, self.__doc__ = kind, roots, function.__doc__

    @property
    def options(self) -> Mapping[str, Any]:
        return MappingProxyType(self._options)

    def with_options(self, /, **options: object) -> "Pass":
        for name in options.keys() - self._options.keys():
            raise TypeError(f"pass '{self.name}' has no option '{name}'; it takes {', '.join(self._options) or 'none'}")
        other = object.__new__(Pass)
        vars(other).update(vars(self), _options=self._options | options)
        return other

    __call__ = with_options

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"<{self._kind if self._roots else self._kind + ' pass'} {self.name}: {self.place}{options}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from keelback import _pickling

        return _pickling.reduce_pass(self)

    def _declaration(self) -> tuple[str, str, str, tuple[str, ...], list[tuple[str, str]]]:
        doc = " ".join((self.__doc__ or "A pass in Python.").split())
        options = [(name, str(it).lower() if isinstance(it, bool) else str(it)) for name, it in self._options.items()]
        return self.name, doc, self._kind, self._roots, options

    def _with_text(self, position: int, text: str) -> "Pass":
        """Sets an option from the command line. Its default tells its type."""
        name, default = list(self._options.items())[position]
        if isinstance(default, bool):
            if text.lower() not in _SWITCHES:
                raise ValueError("expected true or false")
            return self(**{name: _SWITCHES[text.lower()]})
        if type(default) in (int, float, str):
            return self(**{name: type(default)(text)})
        import ast

        try:
            return self(**{name: ast.literal_eval(text)})
        except (ValueError, SyntaxError):
            return self(**{name: text})

    def _bind(self, rewriter: Rewriter, context: Context) -> _Body:
        function, rest, options = self.function, (rewriter, context)[: self._count - 1], self._options
        if self._kind == "module":
            return lambda op: function(op.module, *rest, **options)
        return lambda op: function(op, *rest, **options)


def pattern(*ops: str, name: str | None = None, place: str = "after-typing", required: bool = False) -> _Decorator:
    """Makes a pass that calls `function(op, rewriter)` on each op of these names, until it changes none.

    The function changes the IR, or returns `decline(reason)` and changes nothing. It may take `context` as well.
    """
    if not ops or not all(isinstance(op, str) for op in ops):
        raise TypeError('a pattern needs the name of its op, as in @passes.pattern("arith.muli")')
    return lambda function: Pass(function, "pattern", tuple(dict.fromkeys(ops)), name, place, required)


@overload
def function_pass(function: _Body, /) -> Pass: ...
@overload
def function_pass(*, name: str | None = None, place: str = "after-typing", required: bool = False) -> _Decorator: ...
def function_pass(
    function: _Body | None = None, /, *, name: str | None = None, place: str = "after-typing", required: bool = False
) -> Pass | _Decorator:
    """Makes a pass that calls `function(function, rewriter, context)` on each function that has a body."""
    if function is None:
        return lambda function: Pass(function, "function", (), name, place, required)
    return Pass(function, "function", (), name, place, required)


@overload
def module_pass(function: _Body, /) -> Pass: ...
@overload
def module_pass(*, name: str | None = None, place: str = "after-typing", required: bool = False) -> _Decorator: ...
def module_pass(
    function: _Body | None = None, /, *, name: str | None = None, place: str = "after-typing", required: bool = False
) -> Pass | _Decorator:
    """Makes a pass that calls `function(module, rewriter, context)`."""
    if function is None:
        return lambda function: Pass(function, "module", (), name, place, required)
    return Pass(function, "module", (), name, place, required)


def checked(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    if isinstance(passes, Pass | str):
        raise TypeError(f"passes must be a list of passes, not {passes!r}")
    passes = tuple(passes)
    for each in passes:
        if not isinstance(each, Pass):
            raise TypeError(f"{each!r} is no pass; make one with a decorator of keelback.passes")
    return passes


_files: dict[str, ModuleType] = {}
_loading = threading.RLock()
os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


def load(*files: str | os.PathLike[str]) -> list[Pass]:
    """The passes that these files define or import, in order. Of two with one name, the later counts.

    Each file runs once in a process, and can import the modules beside it.
    """
    found: dict[str, Pass] = {}
    with _loading:
        for file in (os.path.abspath(each) for each in files):
            is_new = file not in _files
            if is_new:
                _run(file)
            own = {each.name: each for each in vars(_files[file]).values() if isinstance(each, Pass)}
            if is_new and not own:
                del _files[file]
                raise ValueError(f"'{file}' holds no pass; make one with a decorator of keelback.passes")
            found |= own
    return list(found.values())


def _run(path: str) -> None:
    # It is compiled from its text, as a .pyc file misses an edit within the same second.
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec")
    module = ModuleType(f"keelback_passes_{os.urandom(4).hex()}")
    module.__file__ = path
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    # A kernel that the file itself compiles gets the passes above it.
    _files[path] = sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    except BaseException:
        del _files[path]
        raise
    finally:
        # No other process could import it, so its functions must be pickled by value.
        del sys.modules[module.__name__]
