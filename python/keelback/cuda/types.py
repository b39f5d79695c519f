"""The type objects, where `numba.cuda` keeps them. A program that uses Numba's own gets those."""

import importlib
from typing import Any

from keelback import _types
from keelback._types import bfloat16 as bfloat16

_SPELLINGS = {"bool": "boolean"}
# Numba's submodules are found below this one.
__path__: list[str] = []
# These are also names of `cuda` itself.
__all__ = """
    int8 int16 int32 int64 uint8 uint16 uint32 uint64 intp uintp intc uintc ssize_t size_t boolean bool_ bool
    float16 bfloat16 float32 float64 complex64 complex128 byte char uchar short ushort int_ uint long_ ulong longlong
    ulonglong double void none optional b1 i1 i2 i4 i8 u1 u2 u4 u8 f4 f8 c8 c16
""".split()


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    family = _types.family()
    return getattr(
        importlib.import_module("keelback.types") if family is _types else family, _SPELLINGS.get(name, name)
    )
