"""Keelback compiles GPU kernels written in Python. `from keelback import cuda` replaces `from numba import cuda`.

Importing this package loads nothing: `python -m keelback` does it in every child process.
"""

import importlib


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("keelback._native").__version__
    if name in ("algorithms", "config", "cuda", "errors", "extending", "ir", "opencl", "passes", "testing", "types"):
        return importlib.import_module(f"keelback.{name}")
    if name in ("guvectorize", "vectorize"):
        return getattr(importlib.import_module("keelback.cuda"), name)
    raise AttributeError(f"module 'keelback' has no attribute '{name}'")
