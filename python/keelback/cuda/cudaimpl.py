"""The decorators for lowering functions, where `numba.cuda` keeps them."""

from keelback.extending import lower_builtin as lower
from keelback.extending import lower_getattr as lower_attr

__all__ = ["lower", "lower_attr"]
