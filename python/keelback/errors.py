"""Exceptions and warnings, under Numba's names.

Once Numba has been imported, each class here also counts as Numba's class of the same name, so existing `except`
clauses and warning filters keep working. Numba is never imported for that.
"""

import contextlib
import sys
from types import CodeType
from typing import Any, Self

_NUMBA_MODULES = (
    "numba.core.errors",
    "numba.cuda.core.errors",
    "numba.cuda.errors",
    "numba.cuda.cudadrv.error",
    "numba.cuda.cudadrv.driver",
)


def _numba_classes(name: str) -> list[type]:
    found = (getattr(sys.modules.get(module), "__dict__", {}).get(name) for module in _NUMBA_MODULES)
    return [each for each in found if isinstance(each, type) and each.__module__ != __name__]


class _LikeNumba(BaseException):
    """Gains Numba's classes as bases when an instance is made, which is after any import that a handler needs."""

    def __new__(cls, *args: object, **keywords: object) -> Self:
        for ours in reversed(cls.__mro__):
            for theirs in _numba_classes(ours.__name__) if ours.__module__ == __name__ else ():
                if not issubclass(ours, theirs):
                    kept = [base for base in ours.__bases__ if not issubclass(theirs, base)]
                    # A Numba whose classes are related otherwise than ours must not hide the error being raised.
                    with contextlib.suppress(TypeError):
                        ours.__bases__ = (*kept, theirs)
        return BaseException.__new__(cls, *args)

    def __init__(self, msg: object = "", loc: object = None, highlighting: bool = True) -> None:
        self.args = (msg,)
        self.msg: Any = msg
        self.loc = loc

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class NumbaError(_LikeNumba, Exception):
    """A kernel could not be compiled."""


class TypingError(NumbaError):
    """A kernel's types do not fit, or it uses a name or a function that kernels cannot."""


class NumbaTypeError(TypingError): ...


class NumbaValueError(TypingError): ...


class ArgumentError(NumbaTypeError, TypeError, ValueError):
    """A kernel was launched with an object that no kernel can take."""


class ArgumentRangeError(ArgumentError, OverflowError):
    """A number does not fit in the type that a kernel's signature declares for it."""


class SignatureError(NumbaTypeError, TypeError):
    """A kernel returns a value, or does not take the arguments that it is given."""


class InvalidValueError(NumbaValueError, ValueError):
    """A constant in a kernel has the right type and an impossible value."""


class NumbaAttributeError(TypingError): ...


class NumbaIndexError(TypingError): ...


class NumbaKeyError(TypingError): ...


class NumbaNotImplementedError(TypingError): ...


class RequireLiteralValue(TypingError): ...


class UnsupportedError(NumbaError):
    """A kernel uses a part of Python that kernels cannot."""


class UnsupportedBytecodeError(_LikeNumba, Exception): ...


class LoweringError(NumbaError): ...


class CompilerError(NumbaError): ...


class InternalError(NumbaError):
    """A fault in the compiler itself."""


class PassError(InternalError):
    """A pass in Python has raised an exception, which is this one's `__cause__`."""


class IRError(NumbaError, ValueError, RuntimeError):
    """IR is invalid, or a handle to it is used once its op is erased, with another module, or after its pass."""


class NonexistentTargetError(InternalError): ...


class DeprecationError(NumbaError): ...


class KernelRuntimeError(_LikeNumba, RuntimeError):
    """A kernel stopped while it ran."""


class CudaSupportError(_LikeNumba, ImportError):
    """The target that was asked for has no driver or no device, or the GPU's driver does not start."""


class CudaDriverError(_LikeNumba, Exception): ...


class CudaRuntimeError(_LikeNumba, Exception): ...


class CudaAPIError(CudaDriverError):
    """A call to the driver failed. `code` is its `CUresult`."""

    def __init__(self, code: int, msg: str) -> None:
        self.args = (code, msg)
        self.code = code
        self.msg = msg

    def __str__(self) -> str:
        return f"[{self.code}] {self.msg}"


class OutOfMemoryError(CudaAPIError, MemoryError): ...


class LaunchError(CudaAPIError, ValueError):
    """The grid, the block or the shared memory of a launch is impossible."""


class LinkerError(_LikeNumba, RuntimeError): ...


class NvvmError(_LikeNumba, Exception): ...


class NvvmSupportError(_LikeNumba, ImportError): ...


class NvrtcError(_LikeNumba, Exception): ...


class NvrtcCompilationError(NvrtcError): ...


class NvrtcSupportError(_LikeNumba, ImportError):
    """NVRTC, nvJitLink or another part of the CUDA toolkit is missing."""


class CCSupportError(_LikeNumba, RuntimeError): ...


class NumbaWarning(_LikeNumba, Warning): ...


class NumbaPerformanceWarning(NumbaWarning): ...


class NumbaInvalidConfigWarning(NumbaWarning): ...


class NumbaTypeSafetyWarning(NumbaWarning): ...


class NumbaExperimentalFeatureWarning(NumbaWarning): ...


class NumbaDebugInfoWarning(NumbaWarning): ...


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning): ...


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning): ...


class NvvmWarning(_LikeNumba, Warning): ...


class NvrtcWarning(UserWarning):
    """What NVRTC said of CUDA C that it compiled."""


def from_diagnostic(category: str | None, text: str, cause: BaseException | None) -> BaseException:
    """The exception for a compile error. Its category names a class of this module, unless Python code raised one."""
    aliases = {"internal": "InternalError", "unsupported": "UnsupportedError", "TypeError": "SignatureError"}
    aliases["ValueError"] = "InvalidValueError"
    named = aliases.get(category or "", category or "")
    classes: list[Any] = [globals().get(name) for name in (type(cause).__name__, named)]
    if named == "PassError":
        return PassError(text)
    return next((each for each in classes if isinstance(each, type) and issubclass(each, NumbaError)), TypingError)(
        text
    )


def from_kernel(
    cls: type[BaseException],
    args: list[object],
    codes: list[CodeType],
    place: tuple[str, int] | None,
    thread: list[int],
    block: list[int],
    as_numba: bool,
) -> BaseException:
    """The exception that a thread raised. `codes` are those of the functions that the kernel is made of.

    Under `debug=True` the place is worded as Numba words it, and otherwise as the compiler's errors are.
    """
    culprit = f"thread {tuple(thread)} of block {tuple(block)} of kernel {codes[0].co_name!r}"
    prefix = f"tid={thread[::-1]} ctaid={block[::-1]}" if as_numba else culprit
    if place is not None and not as_numba:
        prefix = f"{place[0]}:{place[1]}: {prefix}"
    elif place is not None:
        file, line = place
        around = [code for code in codes if code.co_filename == file and code.co_firstlineno <= line]
        name = max(around, key=lambda code: code.co_firstlineno, default=codes[0]).co_name
        prefix = f"In function {name!r}, file {file}, line {line}, {prefix}"
    try:
        return cls(f"{prefix}: {args[0]}" if args else prefix, *args[1:])
    except TypeError:
        # This class takes no message.
        error = cls(*args)
        error.add_note(prefix)
        return error


def print_unawaited(error: BaseException) -> None:
    """Tells at exit of an exception that no wait has raised."""
    import traceback  # Slow to import.

    print("keelback: a kernel raised an exception, and nothing waited for it", file=sys.stderr)
    traceback.print_exception(error)


def _share_warnings(namespace: dict[str, Any]) -> None:
    """Programs compare a warning's category with `==`, so when Numba came first its own classes are used."""
    for name in [name for name in namespace if name.endswith("Warning")]:
        namespace[name] = next(iter(_numba_classes(name)), namespace[name])


_share_warnings(globals())
