"""Pickles a kernel by value: its function's code, and the globals and closure variables that the code names.

No compiled code travels, so the receiver may have another GPU, or none. Classes and other kernels are handed to the
pickler that the program called, which may know more, as Dask's does of the classes in `__main__`.
"""

import builtins
import collections
import contextlib
import dis
import importlib
import importlib.util
import io
import marshal
import operator
import os
import pickle
import sys
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from keelback import _overloads
from keelback.cuda.dispatcher import CUDADispatcher
from keelback.passes import Pass

# A kernel that arrives twice is one object, and the latest arrivals are kept, so a worker compiles each only once.
_by_identity: weakref.WeakValueDictionary[str, CUDADispatcher] = weakref.WeakValueDictionary()
_latest: collections.deque[CUDADispatcher] = collections.deque(maxlen=128)

_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


def reduce(kernel: CUDADispatcher) -> tuple[Any, ...]:
    identity = vars(kernel).setdefault("_identity", os.urandom(16).hex())
    _by_identity[identity] = kernel
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump((kernel.py_func, kernel.targetoptions, kernel.declared_signatures, kernel.specialized))
    # The kernel exists before its state is read, as that may refer to it.
    state = importlib.util.MAGIC_NUMBER, file.getvalue(), pickler.outside
    return find_kernel, (identity,), state, None, None, fill_kernel


def find_kernel(identity: str) -> CUDADispatcher:
    kernel = _by_identity.get(identity)
    if kernel is None:
        kernel = _by_identity.setdefault(identity, CUDADispatcher.__new__(CUDADispatcher))
        vars(kernel)["_identity"] = identity
        _latest.append(kernel)
    return kernel


def fill_kernel(kernel: CUDADispatcher, state: tuple[bytes, bytes, list[object]]) -> None:
    if "py_func" in vars(kernel):
        return
    version, data, outside = state
    if version != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError("the kernel was pickled by another version of Python, whose bytecode differs")
    function, options, signatures, specialized = _Unpickler(data, outside).load()
    for signature in signatures:
        kernel._declare(signature)
    kernel.disable_compile(bool(signatures))
    CUDADispatcher.__init__(kernel, function, options)
    kernel.specialized = specialized


def reduce_pass(own: Pass) -> tuple[Any, ...]:
    """A pass travels by value too, unless it can be imported."""
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(own)
    return load_pass, (importlib.util.MAGIC_NUMBER, file.getvalue(), pickler.outside)


def load_pass(version: bytes, data: bytes, outside: list[object]) -> object:
    if version != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError("the pass was pickled by another version of Python, whose bytecode differs")
    return _Unpickler(data, outside).load()


def import_function_of_pass(module: str, qualified_name: str) -> object:
    return operator.attrgetter(qualified_name)(importlib.import_module(module)).function


def new_function(code: bytes) -> FunctionType:
    loaded: CodeType = marshal.loads(code)
    return FunctionType(loaded, {"__builtins__": builtins}, closure=tuple(CellType() for _ in loaded.co_freevars))


def fill_function(function: FunctionType, state: tuple[dict[str, Any], dict[str, Any], dict[int, Any], object]) -> None:
    attributes, names, cells, _submodules = state
    for name, value in attributes.items():
        setattr(function, name, value)
    function.__globals__.update(names)
    for position, value in cells.items():
        (function.__closure__ or ())[position].cell_contents = value


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _globals_read(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _imported_as(function: FunctionType) -> object:
    """What another process would get by the function's name."""
    found: object = sys.modules.get(function.__module__) if function.__module__ != "__main__" else None
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found


def _state_of(function: FunctionType) -> tuple[object, ...]:
    known, cells = function.__globals__, {}
    names = {name: known[name] for name in _globals_read(function.__code__) if name in known}
    for position, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):
            cells[position] = cell.cell_contents
    # Code that says `package.module.name` needs more imported than the package.
    attributes = dict.fromkeys(_names_in(function.__code__))
    modules = [each for each in (*names.values(), *cells.values()) if isinstance(each, ModuleType)]
    for module in modules:
        inner = (sys.modules.get(f"{module.__name__}.{name}") for name in attributes)
        modules.extend(each for each in inner if isinstance(each, ModuleType) and each not in modules)
    own = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
    return own | {"__dict__": _overloads.portable_attributes(function)}, names, cells, modules


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.outside: list[object] = []

    def persistent_id(self, obj: object) -> str | None:
        if not isinstance(obj, type | CUDADispatcher):
            return None
        self.outside.append(obj)
        return str(len(self.outside) - 1)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            return importlib.import_module, (obj.__name__,)
        if isinstance(obj, Pass):
            return object.__new__, (Pass,), vars(obj)
        if isinstance(obj, FunctionType) and (found := _imported_as(obj)) is not obj:
            if isinstance(found, Pass) and found.function is obj:
                return import_function_of_pass, (obj.__module__, obj.__qualname__)
            return new_function, (marshal.dumps(obj.__code__),), _state_of(obj), None, None, fill_function
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, outside: list[object]) -> None:
        super().__init__(io.BytesIO(data))
        self._outside = outside

    def persistent_load(self, pid: str) -> object:
        return self._outside[int(pid)]
