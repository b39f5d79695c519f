"""Settings, under Numba's names.

Each is the value assigned to it here, else the one in `numba.config` when Numba has been imported, else its `NUMBA_`
environment variable, else the default below.
"""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

# The program may change its folder before its first kernel, or start processes in another.
for _variable in ("KEELBACK_COMPILER", "KEELBACK_PASSES"):
    if os.environ.get(_variable):
        _files = os.environ[_variable].split(os.pathsep)
        os.environ[_variable] = os.pathsep.join(os.path.abspath(it) if os.path.isfile(it) else it for it in _files)


def _compute_capability(text: str) -> tuple[int, int] | tuple[int, int, str]:
    suffix = text[-1] if text.endswith(("a", "f")) else ""
    major, minor = map(int, text.removesuffix(suffix).split("."))
    return (major, minor, suffix) if suffix else (major, minor)


def _flag(text: str) -> int:
    return {"true": 1, "false": 0}[text.lower()] if text.lower() in ("true", "false") else int(text)


# Name: how to read the variable, and the default.
_SETTINGS: dict[str, tuple[Callable[[str], object], object]] = {
    "ENABLE_CUDASIM": (_flag, 0),
    "DISABLE_CUDA": (_flag, 0),
    "OPT": (lambda text: 3 if text == "max" else int(text), 3),
    "CUDA_DEBUGINFO_DEFAULT": (_flag, 0),
    "FORCE_CUDA_CC": (_compute_capability, None),
    "CUDA_DEFAULT_PTX_CC": (_compute_capability, (7, 5)),
    "CACHE_DIR": (str, ""),
    "CUDA_LOW_OCCUPANCY_WARNINGS": (_flag, 1),
    "CUDA_WARN_ON_IMPLICIT_COPY": (_flag, 1),
    "DISABLE_PERFORMANCE_WARNINGS": (_flag, 0),
    "CUDA_ARRAY_INTERFACE_SYNC": (_flag, 1),
    "CUDA_PER_THREAD_DEFAULT_STREAM": (_flag, 0),
    "CUDA_MEMORY_MANAGER": (str, "default"),
    "CUDA_NRT_STATS": (_flag, 0),
    "CUDA_INCLUDE_PATH": (str, ""),
    "CUDA_NVRTC_EXTRA_SEARCH_PATHS": (str, ""),
    "DUMP_IR": (_flag, 0),
    "DUMP_CFG": (_flag, 0),
    "DUMP_SSA": (_flag, 0),
    "ANNOTATE": (_flag, 0),
    "DUMP_LLVM": (_flag, 0),
    "DUMP_OPTIMIZED": (_flag, 0),
    "DUMP_ASSEMBLY": (_flag, 0),
    # These steer machinery that Keelback does not have. Programs still read them.
    "ALWAYS_WARN_UNINIT_VAR": (_flag, 0),
    "CUDA_DEALLOCS_COUNT": (int, 10),
    "CUDA_DEALLOCS_RATIO": (float, 0.2),
    "CUDA_ENABLE_MINOR_VERSION_COMPATIBILITY": (_flag, 0),
    "CUDA_ENABLE_NRT": (_flag, 0),
    "CUDA_ENABLE_PYNVJITLINK": (_flag, 0),
    "CUDA_LOG_API_ARGS": (_flag, 0),
    "CUDA_LOG_LEVEL": (str, ""),
    "CUDA_LOG_SIZE": (int, 1024),
    "CUDA_VERBOSE_JIT_LOG": (_flag, 1),
    "DEBUG_CACHE": (_flag, 0),
    "DISABLE_JIT": (_flag, 0),
    "DUMP_BYTECODE": (_flag, 0),
    "FULL_TRACEBACKS": (_flag, 0),
}

_VARIABLES = {
    "ANNOTATE": "DUMP_ANNOTATION",
    "CUDA_DEBUGINFO_DEFAULT": "CUDA_DEBUGINFO",
    "CUDA_DEALLOCS_COUNT": "CUDA_MAX_PENDING_DEALLOCS_COUNT",
    "CUDA_DEALLOCS_RATIO": "CUDA_MAX_PENDING_DEALLOCS_RATIO",
}

# Handles are ctypes values, whatever the environment says. Memory-manager plug-ins ask.
CUDA_USE_NVIDIA_BINDING = False


def __getattr__(name: str) -> Any:
    # numba-cuda leaves this setting to NVIDIA's bindings, whose variable its programs therefore set.
    if name == "CUDA_PER_THREAD_DEFAULT_STREAM" and os.environ.get(f"CUDA_PYTHON_{name}", "0") not in ("", "0"):
        return 1
    numba_settings = getattr(sys.modules.get("numba.core.config"), "__dict__", {})
    if name in numba_settings and not name.startswith("_") and name != "CUDA_DEFAULT_PTX_CC":
        return numba_settings[name]
    if name not in _SETTINGS:
        raise AttributeError(f"there is no setting '{name}'")
    parse, default = _SETTINGS[name]
    variable = "NUMBA_" + _VARIABLES.get(name, name)
    text = os.environ.get(variable)
    try:
        return parse(text.strip()) if text else default
    except ValueError:
        warnings.warn(f"ignoring {variable}={text!r}, which is not a valid value", RuntimeWarning, stacklevel=2)
        return default


def __dir__() -> list[str]:
    return sorted([*_SETTINGS, "CUDA_USE_NVIDIA_BINDING"])
