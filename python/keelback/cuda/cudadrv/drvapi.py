"""The ctypes types of the driver's handles, and direct calls to NVIDIA's driver."""

import ctypes
import functools
from collections.abc import Callable

from keelback.errors import CudaAPIError

cu_context = cu_device_ptr = cu_event = cu_function = cu_module = cu_stream = ctypes.c_void_p


class Handle(ctypes.c_void_p):
    """An address or a handle of the driver's. As with those of NVIDIA's bindings, `int` and `==` go by its value."""

    def __int__(self) -> int:
        return self.value or 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ctypes.c_void_p) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Handle({int(self):#x})"


class cu_ipc_mem_handle(ctypes.Structure):
    _fields_ = [("reserved", ctypes.c_ubyte * 64)]


# What cuda.h of CUDA 12 means by these names, whose own symbols are obsolete. Any other function's `_v2` takes other
# parameters than the plain one, as `cuCtxSynchronize_v2` takes a context.
_REPLACED = """
    Array3DCreate Array3DGetDescriptor ArrayCreate ArrayGetDescriptor CtxCreate CtxDestroy CtxPopCurrent CtxPushCurrent
    DeviceGetUuid DevicePrimaryCtxRelease DevicePrimaryCtxReset DevicePrimaryCtxSetFlags DeviceTotalMem EventDestroy
    GetProcAddress GraphAddKernelNode GraphExecKernelNodeSetParams GraphExecUpdate GraphKernelNodeGetParams
    GraphKernelNodeSetParams GraphicsResourceGetMappedPointer GraphicsResourceSetMapFlags IpcOpenMemHandle LinkAddData
    LinkAddFile LinkCreate MemAlloc MemAllocHost MemAllocPitch MemFree MemGetAddressRange MemGetInfo
    MemHostGetDevicePointer MemHostRegister Memcpy2D Memcpy2DAsync Memcpy2DUnaligned Memcpy3D Memcpy3DAsync MemcpyAtoA
    MemcpyAtoD MemcpyAtoH MemcpyAtoHAsync MemcpyDtoA MemcpyDtoD MemcpyDtoDAsync MemcpyDtoH MemcpyDtoHAsync MemcpyHtoA
    MemcpyHtoAAsync MemcpyHtoD MemcpyHtoDAsync MemsetD16 MemsetD2D16 MemsetD2D32 MemsetD2D8 MemsetD32 MemsetD8
    ModuleGetGlobal StreamBatchMemOp StreamBeginCapture StreamDestroy StreamGetCaptureInfo StreamWaitValue32
    StreamWaitValue64 StreamWriteValue32 StreamWriteValue64 TexRefGetAddress TexRefSetAddress
"""
_SYMBOLS = {f"cu{name}": f"cu{name}_v2" for name in _REPLACED.split()} | {
    "cuGraphInstantiate": "cuGraphInstantiateWithFlags",
    "cuTexRefSetAddress2D": "cuTexRefSetAddress2D_v3",
}


@functools.cache
def function(name: str) -> Callable[..., None]:
    """The driver's function of that name. It takes integers and ctypes values, and raises `CudaAPIError`."""
    library = ctypes.CDLL("libcuda.so.1")
    raw = getattr(library, _SYMBOLS.get(name, name))

    def call(*arguments: object) -> None:
        if code := raw(*(ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments)):
            text = ctypes.c_char_p()
            library.cuGetErrorName(code, ctypes.byref(text))
            raise CudaAPIError(code, f"Call to {name} results in {(text.value or b'an unknown error').decode()}")

    return call
