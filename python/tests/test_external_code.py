import io

import numpy as np
import pytest
from keelback import _native, cuda, errors
from keelback.cuda.cudadrv import nvrtc

CALLEE = "#include <cuda_fp16.h>\n__device__ int twice(int x) { return __half2int_rn(__int2half_rn(2 * x)); }"
CALLER = 'extern __device__ int twice(int); extern "C" __global__ void apply(int* p) { *p = twice(*p); }'


@pytest.fixture
def needs_nvrtc():
    try:
        nvrtc.get_version()
    except errors.NvrtcSupportError as error:
        pytest.skip(str(error))


def test_cuda_c_compiles_without_a_gpu(needs_nvrtc):
    ptx, log = nvrtc.compile("\ufeff" + CALLER.replace("; ", ";\r\n"), "caller.cu", (8, 5))
    assert ".entry apply" in ptx and ".target sm_80" in ptx and log == ""
    with pytest.warns(errors.NvrtcWarning, match="never referenced"):
        nvrtc.compile("__device__ void f() { int unused; }", "f.cu", (9, 0))
    with pytest.raises(errors.NvrtcError, match=r"broken.cu\(1\): error"):
        nvrtc.compile("not C", "broken.cu", (9, 0))


def test_a_comment_ends_at_a_carriage_return(needs_nvrtc):
    assert ".entry apply" in nvrtc.compile("// A caller.\r" + CALLER.replace("\n", "\r"), "caller.cu", (8, 0))[0]


@pytest.mark.parametrize("header", ["mma.h", "cuda_bf16.h", "cooperative_groups.h", "cuda/std/type_traits"])
def test_the_toolkits_headers_are_found(needs_nvrtc, header):
    assert ".func" in nvrtc.compile(f"#include <{header}>\n__device__ void f() {{}}", "f.cu", (9, 0))[0]


@pytest.mark.parametrize(
    ("item", "error", "message"),
    [
        ("header.cuh", RuntimeError, "extension .cuh"),
        ("missing.ptx", errors.LinkerError, "missing.ptx not found"),
        (3, TypeError, "path to file or a LinkableCode"),
    ],
)
def test_what_cannot_be_linked_is_named(item, error, message):
    with pytest.raises(error, match=message):
        _native.link_code([item])


@pytest.mark.cpu
def test_the_cpu_refuses_cuda_code():
    with pytest.raises(NotImplementedError, match="cpu target does not support linking"):
        _native.link_code([cuda.CUSource(CALLER)])


@pytest.mark.gpu
@pytest.mark.parametrize("form", ["text", "stream", "path", "ptx", "ltoir"])
def test_each_form_of_code_links_and_runs(needs_nvrtc, tmp_path, form):
    capability, path = cuda.get_current_device().compute_capability, tmp_path / "callée.cu"
    (tmp_path / "beside.h").write_text(CALLEE)
    path.write_text('#include "beside.h"')
    callee = {
        "text": lambda: cuda.CUSource(CALLEE),
        "stream": lambda: cuda.CUSource(io.StringIO(CALLEE)),
        "path": lambda: path,
        "ptx": lambda: cuda.PTXSource(nvrtc.compile(CALLEE, "callee.cu", capability)[0]),
        "ltoir": lambda: cuda.LTOIR(nvrtc.compile(CALLEE, "callee.cu", capability, ltoir=True)[0]),
    }[form]()
    module = cuda.current_context().create_module_image(_native.link_code([cuda.CUSource(CALLER), callee]))
    value = cuda.to_device(np.int32([21]))
    module.get_function("apply").launch([1], [1], value)
    assert value[0] == 42


@pytest.mark.gpu
def test_link_and_launch_errors_are_clear(needs_nvrtc):
    with pytest.raises(errors.LinkerError, match="twice"):
        _native.link_code([cuda.CUSource(CALLER)])
    module = cuda.current_context().create_module_image(_native.link_code([cuda.CUSource(CALLEE + CALLER)]))
    with pytest.raises(errors.LaunchError, match="has 2048 threads; the limit is 1024"):
        module.get_function("apply").launch([1], [64, 32], cuda.device_array(1))


def test_cuda_c_can_use_the_cpp_library(needs_nvrtc):
    source = "#include <cuda/std/type_traits>\n__device__ int same() { return cuda::std::is_same_v<int, int>; }"
    assert "same" in nvrtc.compile(source, "traits.cu", (7, 5))[0]


# Only `sm_90a` has this instruction.
SPECIFIC = """extern "C" __device__ int specific(int *out) {
    asm volatile("wgmma.fence.sync.aligned;");
    *out = 7;
    return 0;
}"""
specific = cuda.declare_device("specific", "int32()", link=cuda.CUSource(SPECIFIC))


def calls_specific(out):
    out[0] = specific()


def holds_specific(out):
    cuda.inline_ptx("wgmma.fence.sync.aligned;", None)
    out[0] = 7


@pytest.fixture
def needs_hopper(needs_nvrtc):
    if cuda.get_current_device().compute_capability != (9, 0):
        pytest.skip("needs compute capability 9.0")


def test_cuda_c_compiles_for_an_architecture_with_a_suffix(needs_hopper):
    signature = "void(int32[::1])"
    (_, linked), _ = cuda.compile_all(
        calls_specific, signature, cc=(9, 0, "a"), output="ptx", device=False, abi="numba"
    )
    assert ".target sm_90a" in linked.data
    optimised = cuda.jit(calls_specific)._specialization(signature).inspect_lto_ptx()
    assert ".target sm_90a" in optimised and "wgmma.fence" in optimised
    assert "sm_90a" not in cuda.jit(lambda out: None).inspect_asm(signature)
    with pytest.raises(ValueError, match="suffix 'z'"):
        nvrtc.compile(SPECIFIC, "specific.cu", (9, 0, "z"))


@pytest.mark.gpu
@pytest.mark.parametrize(("function", "lto"), [(calls_specific, True), (calls_specific, False), (holds_specific, None)])
def test_linked_code_and_inline_ptx_may_use_all_that_the_gpu_has(needs_hopper, function, lto):
    out = cuda.to_device(np.int32([0]))
    cuda.jit(function, lto=lto)[128, 128](out)
    assert out[0] == 7
