"""The memory of `cuda.core` as arrays. It has no `__cuda_array_interface__`, and by DLPack its bytes are signed."""

from typing import Any


def describe(memory: Any) -> dict[str, Any] | None:
    """What that interface would say of a `Buffer` or of a `StridedMemoryView` of device memory."""
    kind = type(memory).__name__
    if kind.endswith("Buffer"):
        return {"shape": (memory.size,), "typestr": "|u1", "data": (int(memory.handle), False), "version": 3}
    if kind != "StridedMemoryView" or not memory.is_device_accessible:
        return None
    dtype = memory.dtype
    return {
        "shape": memory.shape,
        "strides": memory.strides and tuple(stride * dtype.itemsize for stride in memory.strides),
        "typestr": dtype.str,
        "descr": dtype.descr if dtype.names else None,
        "data": (memory.ptr, memory.readonly),
        "version": 3,
    }
