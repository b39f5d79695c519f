"""The extension API, where `numba.cuda` keeps it."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from keelback import extending
from keelback.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
    typeof_impl,
)

__all__ = [
    "core_models",
    "intrinsic",
    "is_jitted",
    "lower_builtin",
    "lower_getattr",
    "make_attribute_wrapper",
    "models",
    "overload",
    "overload_attribute",
    "overload_method",
    "register_jitable",
    "register_model",
    "type_callable",
    "typeof_impl",
]

core_models = models


def _also_for_njit(ours: Callable[..., Any]) -> Callable[..., Any]:
    """What is expressly registered for the host is also registered with Numba, if the program uses it."""

    @functools.wraps(ours)
    def register(*args: Any, **options: Any) -> Any:
        outcome, numba = ours(*args, **options), sys.modules.get("numba.core.extending", extending)
        if numba is extending or options.get("target") not in ("generic", "cpu"):
            return outcome
        theirs = getattr(numba, ours.__name__)(*args, **options)
        # `register_jitable` may have been given its function at once.
        return outcome if outcome in args else lambda function: (theirs(function), outcome(function))[1]

    return register


overload = _also_for_njit(extending.overload)
overload_attribute = _also_for_njit(extending.overload_attribute)
overload_method = _also_for_njit(extending.overload_method)
register_jitable = _also_for_njit(extending.register_jitable)


def is_jitted(function: object) -> bool:
    """Whether `function` comes from `cuda.jit` or `njit`."""
    return hasattr(function, "py_func") and hasattr(function, "targetoptions")
