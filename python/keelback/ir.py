"""Keelback's IR from Python: modules, ops, values and analyses. docs/python-passes.md is the reference.

The objects are handles to the compiler's own IR, and are changed only by the rewriter of a running pass.
"""

from keelback._native import _ir
from keelback.errors import IRError as IRError

__all__ = [*_ir.__all__, "IRError"]
globals().update({name: getattr(_ir, name) for name in _ir.__all__})
