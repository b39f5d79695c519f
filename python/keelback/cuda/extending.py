"""The extension API, where `numba.cuda` keeps it."""

from keelback.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
    register_model,
    type_callable,
    typeof_impl,
)

__all__ = [
    "intrinsic",
    "lower_builtin",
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
