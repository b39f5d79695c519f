"""Device arrays and records, and NumPy arrays that kernels use in place."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from keelback import _native
from keelback._native import DeviceNDArray, DeviceNDArrayBase, DeviceRecord, MemoryPointer
from keelback.cuda.cudadrv import _operators
from keelback.cuda.cudadrv.ipc import IpcArrayHandle

if TYPE_CHECKING:
    from keelback._native import StreamLike

errmsg_contiguous_buffer = _native.NOT_CONTIGUOUS


class _SharedNDArray(np.ndarray[Any, Any]):
    """A NumPy array in memory that kernels can reach. Its views are such arrays too; copies and results are not."""

    _memory: MemoryPointer | None
    stream: StreamLike

    @classmethod
    def on(
        cls, memory: Any, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any], stream: StreamLike
    ) -> Self:
        array = np.ndarray.__new__(cls, shape, dtype, memory, strides=strides)
        array._memory, array.stream = memory, stream
        return array

    def __array_finalize__(self, source: Any) -> None:
        self._memory = getattr(source, "_memory", None)
        self.stream = getattr(source, "stream", 0)

    def _on_device(self) -> DeviceNDArray:
        """Raises `AttributeError` when this array has come to be in ordinary memory."""
        memory, first = self._memory, self.ctypes.data
        start = (memory.host_pointer.value or 0) if memory is not None and memory.host_pointer is not None else 0
        if memory is None or (self.size and not start <= first < start + memory.size):
            raise AttributeError("this array is a copy, in memory that the device cannot reach")
        part = memory.view(self.size and first - start)
        array = DeviceNDArray(self.shape, self.strides, self.dtype, self.stream, part)
        return array._marked_readonly(not self.flags.writeable)

    def __getattr__(self, name: str) -> Any:
        if name in _DEVICE_ATTRIBUTES:
            return getattr(self._on_device(), name)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")


_DEVICE_ATTRIBUTES = frozenset(
    """__cuda_array_interface__ __cuda_memory__ __cuda_ndarray__ alloc_size bind copy_to_device copy_to_host
    device_ctypes_pointer gpu_data is_c_contiguous is_f_contiguous""".split()
)


class MappedNDArray(_SharedNDArray):
    """From `cuda.mapped_array`."""


class ManagedNDArray(_SharedNDArray):
    """From `cuda.managed_array`."""


def numba_type(array: DeviceNDArrayBase) -> Any:
    """The array's type: Numba's own when Numba has been imported, else Keelback's."""
    has_numba = "numba.core.datamodel" in sys.modules
    types = importlib.import_module("numba.core.types" if has_numba else "keelback.types")
    element = importlib.import_module("numba.np.numpy_support" if has_numba else "keelback.types").from_dtype(
        array.dtype
    )
    if isinstance(array, DeviceRecord):
        return element
    return types.Array(element, array.ndim, "C" if array.is_c_contiguous() else "F" if array.is_f_contiguous() else "A")


def is_cuda_ndarray(obj: object) -> bool:
    return bool(getattr(obj, "__cuda_ndarray__", False))


def require_cuda_ndarray(obj: object) -> None:
    if not is_cuda_ndarray(obj):
        raise ValueError(f"{type(obj)} is not a device array")


def verify_cuda_ndarray_interface(obj: object) -> None:
    require_cuda_ndarray(obj)
    for name, kind in (("shape", tuple), ("strides", tuple), ("dtype", np.dtype), ("size", int)):
        if not isinstance(getattr(obj, name), kind):
            raise AttributeError(f"{name} must be a {kind.__name__}")


def from_array_like(ary: Any, stream: StreamLike = 0, gpu_data: MemoryPointer | None = None) -> DeviceNDArray:
    return DeviceNDArray(ary.shape, ary.strides, ary.dtype, stream, gpu_data)


def from_record_like(rec: Any, stream: StreamLike = 0, gpu_data: MemoryPointer | None = None) -> DeviceRecord:
    return DeviceRecord(rec.dtype, stream, gpu_data)


def auto_device(obj: Any, stream: StreamLike = 0, copy: bool = True, user_explicit: bool = False) -> tuple[Any, bool]:
    """`obj` on the device, and whether that took new memory."""
    return _native.to_device(obj, stream, copy), not hasattr(obj, "__cuda_array_interface__")


def array_core(ary: Any) -> Any:
    """`ary` without the axes along which it is broadcast."""
    return ary[(*(slice(None) if stride else 0 for stride in ary.strides), ...)] if ary.size else ary


def is_contiguous(ary: Any) -> bool:
    """Whether `ary` is in C order, broadcast axes apart."""
    return bool(array_core(ary).flags["C_CONTIGUOUS"])


def sentry_contiguous(ary: Any) -> None:
    if not (is_contiguous(ary) or array_core(ary).flags["F_CONTIGUOUS"]):
        raise ValueError(errmsg_contiguous_buffer)


_operators.install()
