"""Devices and their contexts, and copies of untyped memory."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from keelback import _native, config
from keelback._native import (
    Event,
    Function,
    MemoryPointer,
    Module,
    Stream,
    device_memset,
    device_to_device,
    device_to_host,
    host_to_device,
)
from keelback._native import host_extents as host_memory_extents
from keelback.cuda.cudadrv import drvapi
from keelback.cuda.cudadrv.ipc import IpcHandle
from keelback.cuda.cudadrv.managers import (
    INTERFACE_VERSION,
    BaseCUDAMemoryManager,
    Deallocations,
    GetIpcHandleMixin,
    HostOnlyCUDAMemoryManager,
    ManagedMemory,
    MappedMemory,
    MemoryInfo,
    PinnedMemory,
    PooledMemoryManager,
)
from keelback.errors import CudaAPIError, CudaDriverError, CudaSupportError, LinkerError

USE_NV_BINDING = False
NumbaCUDAMemoryManager = PooledMemoryManager

# Every pointer calls its finalizer when its last reference goes.
AutoFreePointer = OwnedPointer = MemoryPointer

_memory_manager: type[BaseCUDAMemoryManager] | None = None


def set_memory_manager(mm_plugin: type[BaseCUDAMemoryManager]) -> None:
    """Uses a plug-in in contexts made from now on: at first use, or after `cuda.close()`."""
    global _memory_manager
    version = mm_plugin(context=None).interface_version
    if version != INTERFACE_VERSION:
        raise RuntimeError(f"the memory manager has interface version {version}; version {INTERFACE_VERSION} required")
    _memory_manager = mm_plugin
    if mm_plugin is not PooledMemoryManager:
        _native.use_memory_manager()


def _manager_class() -> type[BaseCUDAMemoryManager]:
    if _memory_manager is None and config.CUDA_MEMORY_MANAGER != "default":
        try:
            plugin = importlib.import_module(config.CUDA_MEMORY_MANAGER)._numba_memory_manager
        except (ImportError, AttributeError) as error:
            raise RuntimeError(f"Failed to use memory manager from {config.CUDA_MEMORY_MANAGER}: {error}") from error
        set_memory_manager(plugin)
    return _memory_manager or PooledMemoryManager


class DeviceName(str):
    """Text, as from numba-cuda 0.30 on. Programs for earlier releases, where it is bytes, decode it."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self)


class Device:
    """A GPU, or the CPU. The driver's attributes, such as `MULTIPROCESSOR_COUNT`, are attributes of it.

    `with device:` makes it the calling thread's device inside the block.
    """

    def __init__(self, native: _native.Device) -> None:
        self.native = native
        self.id = native.ordinal
        self.target = native.target
        self.name = DeviceName(native.name)
        self.compute_capability = native.compute_capability
        digits = native.uuid.hex()
        self.uuid = f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
        self.supports_float16 = self.compute_capability >= (5, 3)
        self.supports_bfloat16 = self.compute_capability >= (8, 0)
        self.supports_fp8 = True
        self.primary_context: Context | None = None

    def __getattr__(self, name: str) -> int:
        value = self.native.attribute(name.replace("MULTI_PROCESSOR", "MULTIPROCESSOR")) if name.isupper() else None
        if value is None:
            raise AttributeError(f"the device has no attribute '{name}'")
        setattr(self, name, value)
        return value

    def get_device_identity(self) -> dict[str, int]:
        return {"pci_domain_id": self.PCI_DOMAIN_ID, "pci_bus_id": self.PCI_BUS_ID, "pci_device_id": self.PCI_DEVICE_ID}

    def get_primary_context(self) -> Context:
        """The device's context, which also becomes the calling thread's."""
        handle = self.native.select()
        if self.primary_context is None:
            self.primary_context = Context(self, drvapi.Handle(handle))
        return self.primary_context

    def reset(self) -> None:
        """Waits for all work and gives back all spare memory. Arrays and kernels that are still held stay valid."""
        context, self.primary_context = self.primary_context, None
        if context is not None:
            context.reset()
        elif any(self.native.pool_statistics()):
            self.native.trim()

    def __enter__(self) -> None:
        _outer_devices().append(_native.selected_device())
        self.get_primary_context()

    def __exit__(self, *exception: object) -> None:
        outer = _outer_devices().pop()
        if outer is None:
            _native.deselect_device()
        else:
            outer.select()

    def __repr__(self) -> str:
        return f"<{self.target} device {self.id} '{self.name}'>"


_thread = threading.local()


def _outer_devices() -> list[_native.Device | None]:
    stack: list[_native.Device | None] = vars(_thread).setdefault("outer_devices", [])
    return stack


class Context:
    """A device's primary context, which other CUDA libraries in the process share."""

    def __init__(self, device: Device, handle: ctypes.c_void_p) -> None:
        self.device = device
        self.native = device.native
        self.handle = handle
        self.deallocations = Deallocations(self.native)
        self.memory_manager: Any = _manager_class()(context=self)
        self.memory_manager.initialize()
        self._reset_callbacks: list[Callable[[], object]] = []

    def push(self) -> None:
        """Makes this the calling thread's context, until `pop`."""
        self.device.__enter__()

    def pop(self) -> None:
        self.device.__exit__()

    def on_reset(self, callback: Callable[[], object]) -> None:
        """Calls `callback` once, at the next `reset` or `cuda.close()`."""
        self._reset_callbacks.append(callback)

    def reset(self) -> None:
        self.synchronize()
        while self._reset_callbacks:
            self._reset_callbacks.pop()()
        self.memory_manager.reset()
        self.deallocations.clear()

    def synchronize(self) -> None:
        self.native.synchronize()

    @contextlib.contextmanager
    def defer_cleanup(self) -> Iterator[None]:
        with self.memory_manager.defer_cleanup(), self.deallocations.disable():
            yield

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(*self.memory_manager.get_memory_info())

    def memalloc(self, bytesize: int) -> Any:
        return self.memory_manager.memalloc(bytesize)

    def memallocmanaged(self, bytesize: int, attach_global: bool = True) -> Any:
        return self.memory_manager.memallocmanaged(bytesize, attach_global)

    def memhostalloc(self, bytesize: int, mapped: bool = False, portable: bool = False, wc: bool = False) -> Any:
        return self.memory_manager.memhostalloc(bytesize, mapped, portable, wc)

    def mempin(self, owner: object, pointer: int, size: int, mapped: bool = False) -> Any:
        return self.memory_manager.mempin(owner, pointer, size, mapped)

    def get_ipc_handle(self, memory: MemoryPointer) -> Any:
        return self.memory_manager.get_ipc_handle(memory)

    def can_access_peer(self, peer_device: int) -> bool:
        return self.native.can_access_peer(driver.get_device(peer_device).native)

    def enable_peer_access(self, peer_context: Context | ctypes.c_void_p, flags: int = 0) -> None:
        handle = peer_context.handle if isinstance(peer_context, Context) else peer_context
        contexts = (device.primary_context for device in driver.list_devices())
        peer = next((each for each in contexts if each and each.handle.value == handle.value), None)
        if peer is None:
            raise ValueError("the peer is not the context of any device")
        self.native.enable_peer_access(peer.native)

    def create_module_ptx(self, ptx: str | bytes) -> Module:
        return self.create_module_image(ptx.encode() if isinstance(ptx, str) else ptx)

    def create_module_image(self, image: bytes) -> Module:
        return Module(self.native, bytes(image))

    def get_active_blocks_per_multiprocessor(
        self, func: Function, blocksize: int, memsize: int, flags: object = None
    ) -> int:
        return func.active_blocks_per_multiprocessor(blocksize, memsize)

    def get_max_potential_block_size(
        self,
        func: Function,
        b2d_func: Callable[[int], int] | int | None,
        memsize: int,
        blocksizelimit: int,
        flags: object = None,
    ) -> tuple[int, int]:
        """The grid and block sizes that fill the device. `b2d_func` gives the shared bytes for a block size."""
        if not callable(b2d_func):
            return func.best_block_size(memsize, blocksizelimit)
        limit = min(blocksizelimit or 1024, 1024)
        sizes = [limit, *range((limit - 1) // 32 * 32, 0, -32)]
        resident = {size: func.active_blocks_per_multiprocessor(size, b2d_func(size)) for size in sizes}
        best = max(sizes, key=lambda size: size * resident[size])
        return resident[best] * self.device.MULTIPROCESSOR_COUNT, best

    def create_stream(self) -> Stream:
        with self.device:
            return _native.create_stream()

    def create_external_stream(self, ptr: int) -> Stream:
        with self.device:
            return _native.wrap_stream(ptr, True)

    def create_event(self, timing: bool = True) -> Event:
        with self.device:
            return Event(timing)

    def get_default_stream(self) -> Stream:
        return _native.wrap_stream(0, False)

    def get_legacy_default_stream(self) -> Stream:
        return _native.wrap_stream(1, False)

    def get_per_thread_default_stream(self) -> Stream:
        return _native.wrap_stream(2, False)

    def __repr__(self) -> str:
        return f"<context of {self.device!r}>"


class Driver:
    """The target's devices. Nothing is loaded until one is asked for."""

    @functools.cached_property
    def _devices(self) -> list[Device]:
        return [Device(native) for native in _native.all_devices()]

    def __getattr__(self, name: str) -> Callable[..., None]:
        """NVIDIA's own functions, such as `cuMemGetInfo`."""
        if not (name.startswith("cu") and name[2:3].isupper()):
            raise AttributeError(f"the driver has no attribute '{name}'")
        if _native.current_device().target != "cuda":
            raise AttributeError(f"{name} needs the cuda target")
        _native.current_device().select()
        return drvapi.function(name)

    @property
    def is_available(self) -> bool:
        try:
            return _native.target_notice() is None
        except (CudaSupportError, CudaDriverError):
            return False

    def list_devices(self) -> list[Device]:
        return list(self._devices)

    def get_device_count(self) -> int:
        return len(self._devices)

    def get_device(self, devnum: int = 0) -> Device:
        if isinstance(devnum, int) and not -len(self._devices) <= devnum < len(self._devices):
            raise IndexError(f"there is no device {devnum}; the number of devices is {len(self._devices)}")
        return self._devices[devnum]

    def get_version(self) -> tuple[int, int]:
        """The newest CUDA version that NVIDIA's driver supports."""
        return _native.driver_version()

    def reset(self) -> None:
        if "_devices" in vars(self) or _native.selected_device() is not None:
            for device in self._devices:
                device.reset()


driver = Driver()


def get_version() -> tuple[int, int]:
    return driver.get_version()


def launch_kernel(cufunc_handle: ctypes.c_void_p, *configuration: Any, cooperative: bool = False) -> None:
    """Takes the three grid and three block sizes, the shared bytes, a stream's handle, and a list of ctypes values."""
    *sizes, arguments = configuration
    pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    if cooperative:
        driver.cuLaunchCooperativeKernel(cufunc_handle, *sizes, pointers)
    else:
        driver.cuLaunchKernel(cufunc_handle, *sizes, pointers, None)


def is_device_memory(obj: object) -> bool:
    return bool(getattr(obj, "__cuda_memory__", False))


def require_device_memory(obj: object) -> None:
    if not is_device_memory(obj):
        raise TypeError(f"{type(obj)} is not device memory")


def device_ctypes_pointer(obj: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if obj is None else obj.device_ctypes_pointer.value)


def device_pointer(obj: Any) -> int | None:
    return device_ctypes_pointer(obj).value


def device_memory_size(devmem: Any) -> int:
    return int(getattr(devmem, "gpu_data", devmem).size)


def host_pointer(obj: object, readonly: bool = False) -> int:
    return obj if isinstance(obj, int) else host_memory_extents(obj)[0]


def host_memory_size(obj: object) -> int:
    low, high = host_memory_extents(obj)
    return high - low
