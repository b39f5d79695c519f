"""What `import numba` gives under the redirect when Numba is not installed: the names that GPU programs use."""

import importlib
from typing import Any

from keelback.standin._host import HostFunction

# The release whose interface this follows.
__version__ = "0.61.2"


def jit(signature_or_function: object = None, **options: object) -> Any:
    if callable(signature_or_function) and hasattr(signature_or_function, "__code__"):
        return HostFunction(signature_or_function, options)
    return lambda function: HostFunction(function, options)


njit = jit


def __getattr__(name: str) -> Any:
    if name in ("config", "core", "cuda", "errors", "extending", "np", "types"):
        return importlib.import_module(f"numba.{name}")
    if name in ("literal_unroll", "literally", "prange"):
        return getattr(importlib.import_module("keelback.cuda.stubs"), name)
    if name == "typeof":
        return importlib.import_module("keelback._models").typeof
    if name in ("vectorize", "guvectorize"):
        return getattr(importlib.import_module("keelback.cuda"), name)
    if name in ("carray", "farray"):
        return getattr(importlib.import_module("keelback.cuda.np.numpy_support"), name)
    if not name.startswith("_"):
        for home in ("keelback.errors", "keelback.types"):
            if hasattr(module := importlib.import_module(home), name):
                return getattr(module, name)
    raise AttributeError(f"Numba is not installed, and Keelback's stand-in for it has no '{name}'")
