"""CUDA C to PTX or LTO-IR, with NVRTC. It needs no GPU."""

import warnings
from typing import Any

from keelback import _native
from keelback.errors import NvrtcWarning


def get_version() -> tuple[int, int]:
    return _native.nvrtc_version()


def compile(
    src: str | bytes, name: str, cc: tuple[Any, ...], ltoir: bool = False, lineinfo: bool = False, debug: bool = False
) -> tuple[str | bytes, str]:
    """Returns PTX text or LTO-IR bytes, and NVRTC's log."""
    flags = ["-G"] if debug else ["-lineinfo"] if lineinfo else []
    suffix = "".join(cc[2:])
    if suffix not in ("", "a", "f"):
        raise ValueError(f"Invalid architecture suffix {suffix!r}: it is 'a', 'f' or empty")
    code, log = _native.compile_cuda_source(src, name, (cc[0], cc[1]), suffix or None, ltoir, flags)
    if log:
        warnings.warn(f"NVRTC log messages whilst compiling {name}:\n\n{log}", NvrtcWarning, stacklevel=2)
    return code if ltoir else code.decode(), log
