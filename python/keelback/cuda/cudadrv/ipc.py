"""Sharing device memory with other processes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keelback import _native
from keelback._native import DeviceNDArray, MemoryPointer
from keelback.cuda.cudadrv.drvapi import cu_ipc_mem_handle

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from keelback._native import Shape
    from keelback.cuda.cudadrv.driver import Context


class IpcHandle:
    """`size` bytes at `offset` in an allocation. It pickles; `base` keeps the memory alive in the sharing process."""

    def __init__(
        self, base: object, handle: Any, size: int, source_info: dict[str, int] | None = None, offset: int = 0
    ) -> None:
        raw = bytes(getattr(handle, "reserved", handle))
        if len(raw) != 64:
            raise ValueError(f"an IPC handle has 64 bytes, not {len(raw)}")
        self.base = base
        self.handle = cu_ipc_mem_handle.from_buffer_copy(raw)
        self.size = size
        self.source_info = source_info
        self.offset = offset
        self._mapping: MemoryPointer | None = None

    def _map(self, device: _native.Device) -> MemoryPointer:
        if self._mapping is not None:
            raise ValueError("IpcHandle is already opened")
        self._mapping = _native.open_ipc(device, bytes(self.handle))
        return self._mapping.view(self.offset, self.offset + self.size)

    def _source(self, context: Context) -> _native.Device:
        """The sharing process's GPU, which may have another number in this process."""
        wanted = (self.source_info or {}).items()
        is_source = (d for d in _native.all_devices() if all(d.attribute(k.upper()) == v for k, v in wanted))
        return next(is_source, context.native) if wanted else context.native

    def can_access_peer(self, context: Context) -> bool:
        source = self._source(context)
        return source.ordinal == context.device.id or context.native.can_access_peer(source)

    def open_direct(self, context: Context) -> MemoryPointer:
        return self._map(context.native)

    def open_staged(self, context: Context) -> MemoryPointer:
        """A copy of the memory, for a GPU that cannot reach the sharing one."""
        copy: MemoryPointer = context.memalloc(self.size)
        _native.device_to_device(copy, self._map(self._source(context)), self.size)
        return copy

    def open(self, context: Context) -> MemoryPointer:
        return self.open_direct(context) if self.can_access_peer(context) else self.open_staged(context)

    def open_array(
        self, context: Context, shape: Shape, dtype: DTypeLike, strides: Sequence[int] | None = None
    ) -> DeviceNDArray:
        return DeviceNDArray(shape, strides, dtype, gpu_data=self.open(context))

    def close(self) -> None:
        """Waits for the device and unmaps the memory."""
        mapping, self._mapping = self._mapping, None
        if mapping is not None:
            mapping.free()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (None, bytes(self.handle), self.size, self.source_info, self.offset)


class IpcArrayHandle:
    """An array of another process. `with handle as array:` opens it."""

    def __init__(self, ipc_handle: IpcHandle, array_desc: dict[str, Any], readonly: bool = False) -> None:
        self._ipc_handle = ipc_handle
        self._array_desc = array_desc
        self._readonly = readonly

    def open(self) -> DeviceNDArray:
        return self._ipc_handle.open_array(_current_context(), **self._array_desc)._marked_readonly(self._readonly)

    def close(self) -> None:
        self._ipc_handle.close()

    def __enter__(self) -> DeviceNDArray:
        return self.open()

    def __exit__(self, *exception: object) -> None:
        self.close()


def _current_context() -> Context:
    from keelback.cuda.cudadrv.devices import get_context  # That module imports this one.

    return get_context()


def share_array(array: DeviceNDArray) -> IpcArrayHandle:
    description = {"shape": array.shape, "strides": array.strides, "dtype": array.dtype}
    return IpcArrayHandle(_current_context().get_ipc_handle(array.gpu_data), description, array._is_readonly)
