"""The 8-bit floats `fp8_e4m3`, `fp8_e5m2` and `fp8_e8m0`, their packed forms, and CUDA C's conversions."""

import enum

from keelback import _models, _types
from keelback.cuda.stubs import stubs_in


class saturation_t(enum.IntEnum):
    """Whether a number beyond the range becomes infinity or NaN, or the largest finite one."""

    NOSAT = 0
    SATFINITE = 1


class fp8_interpretation_t(enum.IntEnum):
    E4M3 = 0
    E5M2 = 1


class Fp8(_types.Type):
    """In a kernel, a call converts to this type. A value's member `__x` holds its codes."""

    def __init__(self, name: str, storage: _types.Integer) -> None:
        super().__init__(name)
        self.__name__, self.storage = name, storage


class _Model(_models.StructModel):
    def __init__(self, dmm: object, fe_type: Fp8) -> None:
        super().__init__(dmm, fe_type, [("__x", fe_type.storage)])


_models.models[Fp8] = _Model

_TYPES = [
    Fp8(f"{width}_{encoding}", storage)
    for width, storage in (("fp8", _types.uint8), ("fp8x2", _types.uint16), ("fp8x4", _types.uint32))
    for encoding in ("e4m3", "e5m2", "e8m0")
]
_FUNCTIONS = [
    *(f"cvt_{source}_to_{code}" for source in ("float", "double", "bfloat16raw") for code in ("fp8", "e8m0")),
    *(f"cvt_{source}2_to_{code}x2" for source in ("float", "double") for code in ("fp8", "e8m0")),
    "cvt_e8m0_to_bf16raw",
]

__all__ = ["saturation_t", "fp8_interpretation_t", *(each.name for each in _TYPES), *_FUNCTIONS]
globals().update({each.name: each for each in _TYPES} | stubs_in("fp8", _FUNCTIONS))
