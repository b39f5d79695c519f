"""A drop-in for `numba.cuda`."""

import importlib as _importlib
import sys as _sys
from typing import Any as _Any

from keelback import _native, config, errors
from keelback._native import as_cuda_array, device_array, from_cuda_array_interface, from_dlpack, synchronize, to_device
from keelback.cuda import _paths, cudadrv
from keelback.cuda.api import (
    close,
    cuda_error,
    default_stream,
    defer_cleanup,
    detect,
    device_array_like,
    event,
    event_elapsed_time,
    external_stream,
    get_current_device,
    implementation,
    is_available,
    is_bfloat16_supported,
    is_cuda_array,
    is_float16_supported,
    is_fp8_supported,
    is_supported_version,
    legacy_default_stream,
    list_devices,
    managed_array,
    mapped,
    mapped_array,
    mapped_array_like,
    open_ipc_array,
    per_thread_default_stream,
    pinned,
    pinned_array,
    pinned_array_like,
    profile_start,
    profile_stop,
    profiling,
    select_device,
    stream,
)
from keelback.cuda.args import In, InOut, Out
from keelback.cuda.cudadrv import devicearray, devices, driver
from keelback.cuda.cudadrv.devices import get_context as current_context
from keelback.cuda.cudadrv.devices import gpus, require_context
from keelback.cuda.cudadrv.driver import set_memory_manager
from keelback.cuda.cudadrv.ipc import IpcHandle
from keelback.cuda.cudadrv.linkable_code import (
    LTOIR,
    Archive,
    Cubin,
    CUSource,
    Fatbin,
    LinkableCode,
    Object,
    PTXSource,
)
from keelback.cuda.cudadrv.managers import (
    BaseCUDAMemoryManager,
    GetIpcHandleMixin,
    HostOnlyCUDAMemoryManager,
    MappedMemory,
    MemoryInfo,
    MemoryPointer,
    PinnedMemory,
)
from keelback.cuda.cudadrv.runtime import runtime
from keelback.cuda.decorators import declare_device, jit
from keelback.cuda.stubs import (
    activemask,
    all_sync,
    any_sync,
    atomic,
    ballot_sync,
    blockDim,
    blockIdx,
    brev,
    cbrt,
    clz,
    const,
    eq_sync,
    ffs,
    fma,
    grid,
    gridDim,
    gridsize,
    inline_ptx,
    laneid,
    lanemask_lt,
    ldca,
    ldcg,
    ldcs,
    ldcv,
    ldlu,
    literal_unroll,
    local,
    match_all_sync,
    match_any_sync,
    nanosleep,
    popc,
    selp,
    shared,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    stcg,
    stcs,
    stwb,
    stwt,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    syncwarp,
    threadfence,
    threadfence_block,
    threadfence_system,
    threadIdx,
    vote_sync_intrinsic,
    warpsize,
)
from keelback.errors import CudaSupportError, KernelRuntimeError

_native.start_outside_compiler()

_sys.modules |= {f"{__name__}.config": config, f"{__name__}.errors": errors}
_sys.meta_path.append(_paths.Finder())
_importlib.import_module(f"{__name__}._private")

# What is imported on first use: submodules, and other names with the submodule that holds each.
_SUBMODULES = {
    "bf16",
    "cg",
    "cgutils",
    "compiler",
    "core",
    "extending",
    "fp8",
    "fp16",
    "intrinsics",
    "kernels",
    "launchconfig",
    "libdevice",
    "np",
    "random",
    "types",
    "vector_types",
}
_HOMES = {
    "Reduce": "kernels.reduction",
    "compile": "compiler",
    "compile_all": "compiler",
    "compile_for_current_device": "compiler",
    "compile_ptx": "compiler",
    "compile_ptx_for_current_device": "compiler",
    "guvectorize": "vectorizers",
    "reduce": "kernels.reduction",
    "vectorize": "vectorizers",
}


def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES or name in _paths.MODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name[-1:].isdigit() and (vector := __getattr__("vector_types").BY_NAME.get(name)):
        return vector
    if name == "HAS_NUMBA":
        return _importlib.import_module("keelback.redirect").has_numba()
    if name in __getattr__("types").__all__:
        return getattr(__getattr__("types"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(
        {*globals(), *_SUBMODULES, *_HOMES, *__getattr__("types").__all__, *__getattr__("vector_types").BY_NAME}
    )
