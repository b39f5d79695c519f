"""What `import numba` gives under the redirect when Numba is not installed: the names that GPU programs use."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

# The release whose interface this follows.
__version__ = "0.61.2"

prange = range


class HostFunction:
    """An `@njit` function. Kernels that call it compile it; on the host it runs as ordinary Python."""

    def __init__(self, py_func: Callable[..., Any], options: dict[str, object]) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func = py_func
        self.targetoptions = options

    def __call__(self, *args: object, **keywords: object) -> Any:
        return self.py_func(*args, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)


def jit(signature_or_function: object = None, **options: object) -> Any:
    if callable(signature_or_function) and hasattr(signature_or_function, "__code__"):
        return HostFunction(signature_or_function, options)
    return lambda function: HostFunction(function, options)


njit = jit


def __getattr__(name: str) -> Any:
    if name in ("config", "core", "cuda", "errors", "extending", "np", "types"):
        return importlib.import_module(f"numba.{name}")
    if name in ("vectorize", "guvectorize", "literal_unroll"):
        return getattr(importlib.import_module("keelback.cuda"), name)
    if name in ("carray", "farray"):
        return getattr(importlib.import_module("keelback.cuda.np.numpy_support"), name)
    if not name.startswith("_"):
        for home in ("keelback.errors", "keelback.types"):
            if hasattr(module := importlib.import_module(home), name):
                return getattr(module, name)
    raise AttributeError(f"Numba is not installed, and Keelback's stand-in for it has no '{name}'")
