"""Compiles a function to PTX or LTO-IR without running it. Only the `_for_current_device` forms need a device."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from keelback import _native, config
from keelback.cuda.cudadrv import devices, linkable_code, nvrtc
from keelback.cuda.decorators import checked_options, python_function
from keelback.cuda.dispatcher import pass_options

Capability: TypeAlias = tuple[int, int] | tuple[int, int, str]


def _external(item: object, arch: Capability, output: str, options: dict[str, Any]) -> linkable_code.LinkableCode:
    """An item of `link=`, with CUDA C compiled to `output`."""
    given = linkable_code.as_linkable(item)
    if given.kind != "cu":
        return given
    code, _ = nvrtc.compile(given.data, given.name, arch, output == "ltoir", options["lineinfo"], options["debug"])
    kind = linkable_code.LTOIR if output == "ltoir" else linkable_code.PTXSource
    return kind(code, given.name, given.setup_callback, given.teardown_callback)


def _compile(
    pyfunc: Any,
    sig: object,
    debug: bool | None,
    lineinfo: bool,
    device: bool,
    fastmath: bool,
    cc: Capability | None,
    opt: bool | None,
    abi: str,
    abi_info: dict[str, str] | None,
    output: str,
    forceinline: bool,
    launch_bounds: Any,
    *,
    fma: bool,
    warn_float64: bool,
    passes: Any,
) -> tuple[Any, Any, Iterator[linkable_code.LinkableCode]]:
    if abi not in ("numba", "c"):
        raise NotImplementedError(f"Unsupported ABI: {abi}")
    if abi == "c" and not device:
        raise NotImplementedError("The C ABI is not supported for kernels")
    if output not in ("ptx", "ltoir"):
        raise NotImplementedError(f"Unsupported output type: {output}")
    if forceinline and not device:
        raise ValueError("Cannot force-inline kernels")
    if forceinline and output != "ltoir":
        raise ValueError("Can only designate forced inlining in LTO-IR")
    function = python_function(pyfunc)
    options = checked_options(debug, opt, lineinfo, launch_bounds, stacklevel=4)
    options |= {"fastmath": fastmath, "fma": fma, "warn_float64": warn_float64, "forceinline": forceinline}
    options |= pass_options(passes)
    name = (abi_info or {}).get("abi_name", function.__name__ if abi == "c" else None)
    if isinstance(cc, int | float | str):
        raise TypeError(f"cc must be a tuple such as (9, 0) or (9, 0, 'a'), not {cc!r}")
    arch: Any = tuple(cc or config.FORCE_CUDA_CC or config.CUDA_DEFAULT_PTX_CC)
    code, result, links = _native.compile_for_cuda(function, sig, options, arch, abi if device else None, name, output)
    return code, result, (_external(item, arch, output, options) for item in links)


def compile(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = True,
    fastmath: bool = False,
    cc: Capability | None = None,
    opt: bool | None = None,
    abi: str = "c",
    abi_info: dict[str, str] | None = None,
    output: str = "ptx",
    forceinline: bool = False,
    launch_bounds: Any = None,
    *,
    fma: bool = True,
    warn_float64: bool = False,
    passes: Any = (),
) -> tuple[Any, Any]:
    """Returns PTX text or LTO-IR bytes, and the result type: by default, of a device function that C can call."""
    settings = debug, lineinfo, device, fastmath, cc, opt, abi, abi_info, output, forceinline, launch_bounds
    return _compile(pyfunc, sig, *settings, fma=fma, warn_float64=warn_float64, passes=passes)[:2]


def compile_all(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = True,
    fastmath: bool = False,
    cc: Capability | None = None,
    opt: bool | None = None,
    abi: str = "c",
    abi_info: dict[str, str] | None = None,
    output: str = "ltoir",
    forceinline: bool = False,
    launch_bounds: Any = None,
    *,
    fma: bool = True,
    warn_float64: bool = False,
    passes: Any = (),
) -> tuple[list[Any], Any]:
    """As `compile`, but gives a list: the function's code, then a `LinkableCode` for each item that it links."""
    settings = debug, lineinfo, device, fastmath, cc, opt, abi, abi_info, output, forceinline, launch_bounds
    code, result, linked = _compile(pyfunc, sig, *settings, fma=fma, warn_float64=warn_float64, passes=passes)
    return [code, *linked], result


def compile_ptx(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = False,
    fastmath: bool = False,
    cc: Capability | None = None,
    opt: bool | None = None,
    abi: str = "numba",
    abi_info: dict[str, str] | None = None,
    forceinline: bool = False,
    launch_bounds: Any = None,
    **options: Any,
) -> tuple[str, Any]:
    """As `compile`, but by default of a kernel, whose parameters are laid out as Numba's are."""
    return compile(
        pyfunc,
        sig,
        debug,
        lineinfo,
        device,
        fastmath,
        cc,
        opt,
        abi,
        abi_info,
        "ptx",
        forceinline,
        launch_bounds,
        **options,
    )


def compile_for_current_device(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = True,
    fastmath: bool = False,
    *args: Any,
    **options: Any,
) -> tuple[Any, Any]:
    """As `compile`, with the current device's `cc`."""
    cc = devices.get_context().device.compute_capability
    return compile(pyfunc, sig, debug, lineinfo, device, fastmath, cc, *args, **options)


def compile_ptx_for_current_device(
    pyfunc: Any,
    sig: object,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = False,
    fastmath: bool = False,
    *args: Any,
    **options: Any,
) -> tuple[str, Any]:
    """As `compile_ptx`, with the current device's `cc`."""
    cc = devices.get_context().device.compute_capability
    return compile_ptx(pyfunc, sig, debug, lineinfo, device, fastmath, cc, *args, **options)
