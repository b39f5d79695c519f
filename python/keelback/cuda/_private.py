"""The private names of Numba's that published libraries read, each with the library that reads it."""

from types import SimpleNamespace

from keelback._native import Specialization
from keelback.cuda.cudadrv.driver import Device

_ATTRIBUTES = [
    # fbpic reads the GPU's name from `cuda.gpus[0]._device`.
    (Device, "_device", lambda device: device),
    # fbpic hands the PTX of `kernel.overloads[types]._codelibrary.get_asm_str()` to CuPy.
    (Specialization, "_codelibrary", lambda overload: SimpleNamespace(get_asm_str=overload.inspect_asm)),
]

for _owner, _name, _getter in _ATTRIBUTES:
    setattr(_owner, _name, property(_getter))
