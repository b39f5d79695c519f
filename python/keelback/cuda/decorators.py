"""`cuda.jit` and `cuda.declare_device`."""

import operator
import os
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

from keelback import _native, config, errors
from keelback.cuda.cudadrv.linkable_code import LinkableCode
from keelback.cuda.dispatcher import CUDADispatcher, pass_options

if TYPE_CHECKING:
    from keelback.passes import Pass

# Options of Numba's other decorators, which programs pass along, and which mean nothing for a kernel.
_IGNORED = {"nopython", "nogil", "error_model", "parallel", "forceobj", "no_cpython_wrapper", "no_cfunc_wrapper"}
# These ask Numba to keep variables for a debugger, which `debug=True, opt=False` always does.
_IGNORED |= {"_dbg_optnone", "_dbg_extend_lifetimes"}


def checked_options(
    debug: bool | None, opt: bool | None, lineinfo: bool, launch_bounds: Any, stacklevel: int = 3
) -> dict[str, Any]:
    """The options that `jit` and `compile` share, with their defaults filled in."""
    debug = bool(config.CUDA_DEBUGINFO_DEFAULT if debug is None else debug)
    opt = bool(config.OPT != 0 if opt is None else opt)
    if debug and opt:
        message = "debug=True with opt=True is not supported by CUDA debuggers, so only line information is kept"
        warnings.warn(errors.NumbaInvalidConfigWarning(message), stacklevel=stacklevel)
    if debug and lineinfo:
        message = "debug and lineinfo are mutually exclusive: debug information already includes the lines"
        warnings.warn(errors.NumbaInvalidConfigWarning(message), stacklevel=stacklevel)
    if launch_bounds is not None:
        bounds = tuple(map(operator.index, launch_bounds if isinstance(launch_bounds, Iterable) else [launch_bounds]))
        if len(bounds) > 3:
            raise ValueError(f"Got {len(bounds)} launch bounds: {bounds}. There are at most three")
        if not all(0 < bound < 2**31 for bound in bounds):
            raise ValueError(f"launch bounds must be positive, but are {bounds}")
        launch_bounds = bounds
    return {"debug": debug, "opt": opt, "lineinfo": lineinfo, "launch_bounds": launch_bounds}


def _carveout_percent(carveout: Any) -> int | None:
    named = {"maxl1": 0, "maxshared": 100, "default": -1}
    if isinstance(carveout, str) and carveout.lower() not in named:
        raise ValueError(f"Invalid carveout value {carveout!r}: it is 'MaxL1', 'MaxShared', 'default' or a percentage")
    percent = named[carveout.lower()] if isinstance(carveout, str) else operator.index(carveout)
    if not -1 <= percent <= 100:
        raise ValueError(f"shared_memory_carveout must be between -1 and 100, but is {percent}")
    return None if percent == -1 else percent


def python_function(function: Any) -> Callable[..., Any]:
    """The function itself, or the one that another decorator has compiled."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise TypeError(f"only a Python function can be compiled, not {function!r}")
    return function


def _link_items(link: Any) -> list[Any]:
    return [link] if isinstance(link, str | os.PathLike | LinkableCode) else list(link or ())


@overload
def jit(func_or_sig: Callable[..., Any], **options: Any) -> CUDADispatcher: ...
@overload
def jit(func_or_sig: object = None, *args: Any, **options: Any) -> Any: ...
def jit(
    func_or_sig: Any = None,
    device: bool = False,
    inline: Any = "never",
    forceinline: bool = False,
    link: Any = (),
    debug: bool | None = None,
    opt: bool | None = None,
    lineinfo: bool = False,
    cache: bool = False,
    launch_bounds: Any = None,
    lto: bool | None = None,
    shared_memory_carveout: str | int | None = None,
    *,
    fastmath: Any = False,
    max_registers: int | None = None,
    extensions: Iterable[Any] = (),
    fma: bool = True,
    warn_float64: bool = False,
    boundscheck: bool | None = False,
    passes: "Iterable[Pass]" = (),
    **others: Any,
) -> Any:
    """Makes a kernel of a function, or with `device=True` a function that only kernels call.

    Given a signature, or a list of them, it compiles at once and converts arguments to those types. Otherwise each
    launch with new argument types compiles. docs/python.md lists the options.
    """
    for name, value in others.items():
        if name in ("argtypes", "restype", "bind"):
            if value is not None:
                raise errors.DeprecationError(f"Deprecated keyword argument `{name}`. Give the signature first instead")
        elif name in ("target", "target_backend"):
            raise TypeError(f"cuda.jit has no option '{name}'; leave it out, as KEELBACK_TARGET chooses the device")
        elif name not in _IGNORED:
            raise TypeError(f"cuda.jit has no option '{name}'")
    inline = {True: "always", False: "never"}.get(inline, inline)
    if inline not in ("always", "never") and not callable(inline):
        raise ValueError(f"inline must be 'always', 'never' or a function, not {inline!r}")
    if max_registers is not None and not 0 <= operator.index(max_registers) < 2**31:
        raise ValueError(f"max_registers must be a count of registers, not {max_registers}")
    options = checked_options(debug, opt, lineinfo, launch_bounds) | {
        "device": device,
        "inline": inline,
        "forceinline": forceinline,
        "link": _link_items(link),
        "lto": lto,
        "shared_memory_carveout": None if shared_memory_carveout is None else _carveout_percent(shared_memory_carveout),
        "fastmath": fastmath,
        "max_registers": max_registers,
        "extensions": list(extensions),
        "fma": fma,
        "warn_float64": warn_float64,
        "boundscheck": bool(boundscheck),
    }
    options |= pass_options(passes)
    is_signature = isinstance(func_or_sig, str | tuple) or hasattr(func_or_sig, "return_type")
    signatures = [func_or_sig] if is_signature else func_or_sig if isinstance(func_or_sig, list) else None

    def decorate(function: Any) -> CUDADispatcher:
        dispatcher = CUDADispatcher(python_function(function), options)
        if signatures:
            _compile_signatures(dispatcher, signatures)
            dispatcher.specialized = is_signature
        return dispatcher

    return decorate if func_or_sig is None or signatures is not None else decorate(func_or_sig)


def _compile_signatures(dispatcher: CUDADispatcher, signatures: list[Any]) -> None:
    for signature in signatures:
        result = _native.normalize_signature(signature)[1]
        if not dispatcher.targetoptions["device"] and result is not None and str(result) != "none":
            raise TypeError("CUDA kernel must have void return type.")
        dispatcher._declare(signature)
    dispatcher.disable_compile()
    # A function that calls itself has no name to be found by until its decorator has returned.
    code = dispatcher.py_func.__code__
    if not (dispatcher.targetoptions["device"] and code.co_name in code.co_names + code.co_freevars):
        for signature in signatures:
            dispatcher.compile(signature)


class ExternFunction:
    """A device function in code that is linked in."""

    __keelback_external__ = True

    def __init__(self, name: str, sig: Any, link: list[Any], abi: str, use_cooperative: bool) -> None:
        self.name, self.sig, self.abi = name, sig, abi
        self.targetoptions = {"link": link, "use_cooperative": use_cooperative}

    def __repr__(self) -> str:
        return f"<external function {self.name}: {self.sig}>"

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError(f"{self.name} cannot be called from host code")


def declare_device(
    name: str, sig: object, link: Any = None, use_cooperative: bool = False, abi: str = "numba"
) -> ExternFunction:
    """Declares a function that `link`, here or on the kernel, defines.

    With Numba's ABI that is `int name(R *result, A...)`, which returns 0; with `abi="c"` it is `R name(A...)`.
    A kernel that calls it is launched cooperatively if `use_cooperative` is set.
    """
    from keelback import _types

    arguments, result = _native.normalize_signature(sig)
    if result is None:
        raise TypeError("Return type must be provided for device declarations")
    if abi not in ("numba", "c"):
        raise NotImplementedError(f"Unsupported ABI: {abi}")
    return ExternFunction(name, _types.signature(result, *arguments), _link_items(link), abi, use_cooperative)
