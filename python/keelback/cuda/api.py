"""The host functions of `cuda` that are not in the extension itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keelback import _native
from keelback._native import DeviceNDArray, Event, Stream
from keelback._native import as_cuda_array as as_cuda_array
from keelback._native import device_array as device_array
from keelback._native import from_cuda_array_interface as from_cuda_array_interface
from keelback._native import synchronize as synchronize
from keelback._native import to_device as to_device
from keelback.cuda.cudadrv import devices
from keelback.cuda.cudadrv.devicearray import ManagedNDArray, MappedNDArray
from keelback.cuda.cudadrv.driver import Device
from keelback.cuda.cudadrv.ipc import IpcHandle
from keelback.errors import CudaDriverError, CudaSupportError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from keelback._native import Shape, StreamLike

implementation = "Keelback"


def cuda_error() -> str | None:
    """Why `is_available()` is false, or `None`."""
    try:
        return _native.target_notice()
    except (CudaSupportError, CudaDriverError) as error:
        return str(error)


def is_available() -> bool:
    """Whether there is a GPU, or a target was chosen. Without a GPU, kernels still run, on the CPU."""
    return cuda_error() is None


def is_supported_version() -> bool:
    return True


def is_float16_supported() -> bool:
    return True


def is_bfloat16_supported() -> bool:
    return get_current_device().supports_bfloat16


def is_fp8_supported() -> bool:
    return get_current_device().supports_fp8


def detect() -> bool:
    """Prints the devices, and returns whether there are any."""
    print(f"Found {len(devices.gpus)} CUDA devices")
    for device in devices.gpus:
        major, minor = device.compute_capability
        print(f"id {device.id}: {device.name} ({device.target} target) [SUPPORTED]")
        print(f"    Compute Capability: {major}.{minor}\n    UUID: {device.uuid}")
    return len(devices.gpus) > 0


def list_devices() -> devices.DeviceList:
    return devices.gpus


def select_device(device_id: int) -> Device:
    """Makes that device the calling thread's."""
    return devices.get_context(device_id).device


def get_current_device() -> Device:
    return devices.get_context().device


def close() -> None:
    """Waits for all work and gives back all spare memory. Arrays and kernels that are still held stay valid."""
    devices.reset()


@contextlib.contextmanager
def defer_cleanup() -> Iterator[None]:
    """No memory is released inside the block, so nothing waits for the device on that account."""
    with devices.get_context().defer_cleanup():
        yield


def is_cuda_array(obj: object) -> bool:
    return hasattr(obj, "__cuda_array_interface__")


def _description(like: Any) -> dict[str, Any]:
    """The arguments that make a contiguous array whose axes lie in memory in the order of `like`'s."""
    if like.flags["C_CONTIGUOUS"] or like.flags["F_CONTIGUOUS"]:
        return {"shape": like.shape, "dtype": like.dtype, "order": "C" if like.flags["C_CONTIGUOUS"] else "F"}
    strides, step = [0] * like.ndim, like.dtype.itemsize
    for axis in sorted(reversed(range(like.ndim)), key=lambda axis: abs(like.strides[axis])):
        strides[axis], step = step, step * like.shape[axis]
    return {"shape": like.shape, "dtype": like.dtype, "strides": strides}


def device_array_like(ary: Any, stream: StreamLike = 0) -> DeviceNDArray:
    if not hasattr(ary, "flags"):
        ary = _native.as_cuda_array(ary, sync=False)
    return _native.device_array(**_description(ary), stream=stream)


def pinned_array(
    shape: Shape, dtype: DTypeLike = np.float64, strides: Sequence[int] | None = None, order: str = "C"
) -> NDArray[Any]:
    """An uninitialized NumPy array in page-locked memory, which copies quickly and asynchronously."""
    shape, strides, dtype, size = _native.array_layout(shape, dtype, strides, order)
    return np.ndarray(shape, dtype, devices.get_context().memhostalloc(size), strides=strides)


def pinned_array_like(ary: Any) -> NDArray[Any]:
    return pinned_array(**_description(ary))


def mapped_array(
    shape: Shape,
    dtype: DTypeLike = np.float64,
    strides: Sequence[int] | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedNDArray:
    """An uninitialized NumPy array in page-locked memory, which kernels use in place."""
    shape, strides, dtype, size = _native.array_layout(shape, dtype, strides, order)
    memory = devices.get_context().memhostalloc(size, mapped=True, portable=portable, wc=wc)
    return MappedNDArray.on(memory, shape, strides, dtype, stream)


def mapped_array_like(ary: Any, stream: StreamLike = 0, portable: bool = False, wc: bool = False) -> MappedNDArray:
    return mapped_array(**_description(ary), stream=stream, portable=portable, wc=wc)


def managed_array(
    shape: Shape,
    dtype: DTypeLike = np.float64,
    strides: Sequence[int] | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    attach_global: bool = True,
) -> ManagedNDArray:
    """An uninitialized NumPy array in memory that migrates between the host and the device."""
    shape, strides, dtype, size = _native.array_layout(shape, dtype, strides, order)
    memory = devices.get_context().memallocmanaged(size, attach_global=attach_global)
    return ManagedNDArray.on(memory, shape, strides, dtype, stream)


@contextlib.contextmanager
def _locked(arrays: Sequence[NDArray[Any]]) -> Iterator[list[_native.MemoryPointer]]:
    """Page-locks the arrays, and gives each one's memory from its first element on."""
    with contextlib.ExitStack() as stack:
        views = []
        for array in arrays:
            low, high = _native.host_extents(array)
            memory = devices.get_context().mempin(array, low, high - low, mapped=True)
            stack.callback(memory.free)
            views.append(memory.view(array.ctypes.data - low if high > low else 0))
        yield views


@contextlib.contextmanager
def pinned(*arylist: NDArray[Any]) -> Iterator[None]:
    """Page-locks NumPy arrays inside the block. Leaving it waits for the device."""
    with _locked(arylist):
        yield


@contextlib.contextmanager
def mapped(*arylist: NDArray[Any], stream: StreamLike = 0) -> Iterator[DeviceNDArray | list[DeviceNDArray]]:
    """Gives device arrays on the memory of NumPy arrays, valid inside the block. Leaving it waits for the device."""
    with _locked(arylist) as views:
        arrays = [
            DeviceNDArray(host.shape, host.strides, host.dtype, stream, memory)._marked_readonly(
                not host.flags.writeable
            )
            for host, memory in zip(arylist, views, strict=True)
        ]
        yield arrays[0] if len(arrays) == 1 else arrays


@contextlib.contextmanager
def open_ipc_array(
    handle: Any, shape: Shape, dtype: DTypeLike, strides: Sequence[int] | None = None, offset: int = 0
) -> Iterator[DeviceNDArray]:
    """Opens the 64 bytes of another process's IPC handle as an array, valid inside the block."""
    size = _native.array_layout(shape, dtype, strides, "C")[3]
    shared = IpcHandle(None, handle, size, offset=offset)
    try:
        yield shared.open_array(devices.get_context(), shape, dtype, strides)
    finally:
        shared.close()


def stream() -> Stream:
    """A new stream, which runs beside other streams and in order with the default one."""
    return _native.create_stream()


def default_stream() -> Stream:
    return _native.wrap_stream(0, False)


def legacy_default_stream() -> Stream:
    return _native.wrap_stream(1, False)


def per_thread_default_stream() -> Stream:
    return _native.wrap_stream(2, False)


def external_stream(ptr: int) -> Stream:
    """Wraps another library's `CUstream`, which must outlive the result."""
    return _native.wrap_stream(ptr, True)


def event(timing: bool = True) -> Event:
    return Event(timing)


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """Milliseconds between two events that are done."""
    return evtstart.elapsed_time(evtend)


def profile_start() -> None:
    _native.current_device().set_profiling(True)


def profile_stop() -> None:
    _native.current_device().set_profiling(False)


@contextlib.contextmanager
def profiling() -> Iterator[None]:
    """An attached profiler collects inside the block."""
    profile_start()
    try:
        yield
    finally:
        profile_stop()
