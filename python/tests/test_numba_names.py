"""What programs for numba-cuda 0.30 import and call."""

import ctypes
import importlib
import importlib.util
import pickle

import numpy as np
import pytest
from keelback import cuda, errors, types
from keelback.cuda import _paths
from keelback.cuda.cudadrv import driver

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")
REDIRECT = ("-m", "keelback")


def test_type_names_mean_the_same_on_the_host_and_in_a_kernel():
    for name in set(cuda.types.__all__) - {"void", "none", "optional"}:
        space = {"cuda": cuda}
        exec(f"def make(): return cuda.{name}(1)", space)
        assert cuda.jit(space["make"], device=True).compile(()).signature.return_type == getattr(cuda, name), name
    assert cuda.void(cuda.float32[::1]) == types.void(types.float32[::1])


@pytest.mark.parametrize("path", _paths.MODULES)
def test_each_module_imports(path):
    module = importlib.import_module(f"keelback.cuda.{path}")
    for home, names in _paths.MODULES[path].items():
        home = importlib.import_module(f"keelback.{home}")
        assert all(getattr(module, it) is getattr(home, it) for it in (home.__all__ if names == "*" else names.split()))


def test_moved_names_work_in_a_kernel(run_python):
    source = """
        import numpy as np
        from numba import cuda
        from numba.cuda import float32, int64, void
        from numba.cuda._internal.cuda_fp8 import fp8_e4m3
        from numba.cuda.cache_hints import ldca
        from numba.cuda.cpython.unsafe.tuple import tuple_setitem
        from numba.cuda.misc.special import literal_unroll
        from numba.cuda.np.unsafe.ndarray import to_fixed_tuple
        from numba.cuda.types.scalars import Integer
        from numba.cuda.typing.typeof import typeof

        @cuda.jit(void(float32[::1]))
        def kernel(a):
            for item in literal_unroll((1, 2.5)):
                a[0] += item
            for item in cuda.misc.special.literal_unroll((1, 0.5)):
                a[0] += item
            a[1] = tuple_setitem(to_fixed_tuple(a, 2), 1, 3)[1] + float32(fp8_e4m3(ldca(a, 0) + 0.1))

        a = np.zeros(2, np.float32)
        kernel[1, 1](a)
        print(a, typeof(a) == float32[::1], isinstance(int64, Integer), literal_unroll((1, 2)))
    """
    assert run_python(source, *REDIRECT).stdout == "[5. 8.] True True (1, 2)\n"
    assert pickle.loads(pickle.dumps(cuda.stubs.prange)) is cuda.stubs.prange


def test_a_generic_overload_serves_njit_with_or_without_numba(run_python):
    source = """
        import numpy as np
        from numba import cuda, njit
        from numba.cuda import types
        from numba.cuda.extending import overload

        def twice(x): ...
        def four_times(x): ...

        @overload(twice, target="generic")
        def choose(x):
            return (lambda x: x + x) if isinstance(x, types.Integer) else (lambda x: -x)

        overload(four_times, target="generic")(lambda x: lambda x: twice(twice(x)))

        def enclosing(function):
            return njit(lambda x: function(x) + twice(0.5))

        @cuda.jit
        def kernel(a):
            a[0] = four_times(a[0])

        a = np.ones(1, np.int64)
        kernel[1, 1](a)
        print(enclosing(four_times)(3), a, cuda.HAS_NUMBA)
    """
    assert run_python(source, *REDIRECT).stdout == f"11.5 [4] {importlib.util.find_spec('numba') is not None}\n"


@pytest.mark.parametrize("carveout", ["MaxShared", "MaxL1", "default", 50, -1])
def test_a_carveout_changes_no_result(target, carveout):
    @cuda.jit(shared_memory_carveout=carveout)
    def mirror(x):
        tile, t = cuda.shared.array(32, np.int64), cuda.threadIdx.x
        tile[t] = x[t]
        cuda.syncthreads()
        x[t] = tile[31 - t]

    x = np.arange(32)
    mirror[1, 32](x)
    assert x.tolist() == list(reversed(range(32)))


@pytest.mark.gpu
def test_the_driver_is_told_of_the_carveout():
    seen, preferred_carveout = [], 9

    def look(module):
        seen.append(module)

    code = cuda.PTXSource(".version 7.0\n.target sm_70\n.address_size 64\n", setup_callback=look)
    kernel = cuda.jit("void()", shared_memory_carveout=50, link=[code])(lambda: None)
    (compiled,), function, value = kernel.overloads.values(), ctypes.c_void_p(), ctypes.c_int()
    driver.driver.cuModuleGetFunction(ctypes.byref(function), seen[0], compiled.entry_name.encode())
    driver.driver.cuFuncGetAttribute(ctypes.byref(value), preferred_carveout, function)
    assert value.value == 50


@pytest.mark.parametrize(
    ("carveout", "error"), [(101, ValueError), (-2, ValueError), ("most", ValueError), (0.5, TypeError)]
)
def test_a_wrong_carveout(carveout, error):
    with pytest.raises(error):
        cuda.jit(shared_memory_carveout=carveout)


@pytest.mark.parametrize(("cc", "arch"), [((9, 0, "a"), "sm_90a"), ((10, 0, "f"), "sm_100f"), ([8, 6, ""], "sm_86")])
def test_an_architecture_with_a_suffix(cc, arch):
    assert f".target {arch}\n" in cuda.compile_ptx(lambda: None, (), cc=cc)[0]


def test_a_suffix_from_the_environment_and_one_that_does_not_exist(monkeypatch):
    monkeypatch.setenv("NUMBA_CUDA_DEFAULT_PTX_CC", "9.0a")
    assert ".target sm_90a" in cuda.compile_ptx(lambda: None, ())[0]
    with pytest.raises(errors.CCSupportError, match="sm_80a"):
        cuda.compile_ptx(lambda: None, (), cc=(8, 0, "a"))


def test_compile_all_adds_what_is_linked(tmp_path):
    (tmp_path / "factor.h").write_text("#define FACTOR 3")
    (tmp_path / "triple.cu").write_text(
        '#include "factor.h"\nextern "C" __device__ int triple(int x) { return FACTOR * x; }'
    )
    ready = cuda.PTXSource("// ready")
    triple = cuda.declare_device("triple", "int32(int32)", link=[tmp_path / "triple.cu", ready], abi="c")
    (own, compiled, same), result = cuda.compile_all(lambda x: triple(x), "(int32,)", output="ptx", lineinfo=True)
    assert ".extern .func" in own and result == types.int32 and same is ready
    assert compiled.kind == "ptx" and b"triple(" in compiled.code and b".loc" in compiled.code
    assert cuda.compile_all(lambda x: x, "(int32,)", output="ptx")[0] == [cuda.compile(lambda x: x, "(int32,)")[0]]


def test_cache_hints_take_pointers(target):
    @cuda.jit(types.void(types.CPointer(types.float32), types.CPointer(types.int16)))
    def gather(source, out):
        i = cuda.grid(1)
        cuda.stcs(out, i, cuda.ldcg(source, 2 * i) + cuda.ldca(source, 1))

    source, out = cuda.to_device(np.arange(8, dtype=np.float32)), cuda.to_device(np.zeros(4, np.int16))
    assert all(each in cuda.compile_ptx(gather, gather.signatures[0])[0] for each in ("ld.cg.b32", "st.cs.b16"))
    if target != "opencl":
        gather[1, 4](int(source.device_ctypes_pointer), int(out.device_ctypes_pointer))
        assert out.copy_to_host().tolist() == [1, 3, 5, 7]


def test_handles_are_integers_and_ctypes_pointers(target):
    context = cuda.current_context()
    for handle in (context.handle, cuda.stream().handle, cuda.event().handle, cuda.default_stream().handle):
        assert isinstance(handle, ctypes.c_void_p) and int(handle) == (handle.value or 0)
    context.push()
    assert cuda.current_context().handle == context.handle
    context.pop()


def test_a_device_has_figures_to_divide_by(target):
    device = cuda.get_current_device()
    names = "ASYNC_ENGINE_COUNT L2_CACHE_SIZE GLOBAL_MEMORY_BUS_WIDTH MAX_BLOCKS_PER_MULTIPROCESSOR CONCURRENT_KERNELS"
    assert all(getattr(device, name) > 0 for name in names.split())
    assert isinstance(device.name, str) and device.name.decode() == device.name


def test_the_built_in_memory_manager_can_be_chosen(target, run_python):
    source = """
        import numpy as np
        from numba import cuda
        from numba.cuda.cudadrv.driver import NumbaCUDAMemoryManager
        cuda.set_memory_manager(NumbaCUDAMemoryManager)
        print(cuda.to_device(np.arange(5)).copy_to_host().sum())
        assert isinstance(cuda.current_context().memory_manager, NumbaCUDAMemoryManager)
    """
    assert run_python(source, *REDIRECT).stdout == "10\n"


def test_the_private_names_that_fbpic_reads(target):
    @cuda.jit("void(float64[:], float64)")
    def shift(a, by):
        a[cuda.grid(1)] += by

    (compiled,) = shift.overloads.values()
    assert f".entry {compiled.entry_name}(" in compiled._codelibrary.get_asm_str()
    assert cuda.gpus[0]._device.name == cuda.get_current_device().name


def test_aligned_and_packed_records_stay_apart():
    for align in (False, True):
        array = cuda.to_device(np.zeros(1, np.dtype([("left", np.float16), ("right", np.float16)], align=align)))
        assert array.dtype.isalignedstruct == align


def test_a_kernel_names_the_class_of_ml_dtypes(target):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16

    @cuda.jit
    def rounded(out):
        kept = cuda.local.array(1, bfloat16)
        kept[0] = 257
        out[0], out[1] = bfloat16(1.001), kept[0]

    out = cuda.to_device(np.zeros(2))
    rounded[128, 1](out)
    assert out.copy_to_host().tolist() == [1, 256]


def test_the_buffers_and_views_of_cuda_core_are_arrays(target):
    if target == "opencl":
        pytest.skip("an OpenCL buffer has no address")
    core, utils = pytest.importorskip("cuda.core", minversion="0.5.1"), pytest.importorskip("cuda.core.utils")

    @cuda.jit
    def last(a, out):
        out[0], out[1] = len(a), a[len(a) - 1]

    data, out = cuda.to_device(np.uint8([1, 2, 200])), cuda.to_device([0, 0])
    last[128, 1](core.Buffer.from_handle(data.__cuda_array_interface__["data"][0], 3), out)
    assert out.copy_to_host().tolist() == [3, 200]
    if target == "cuda":
        view = utils.StridedMemoryView.from_cuda_array_interface(cuda.to_device(np.arange(9))[::2], stream_ptr=-1)
        last[128, 1](view, out)
        assert out.copy_to_host().tolist() == [5, 8]


def test_the_variable_of_nvidias_bindings_gives_each_thread_its_stream(monkeypatch):
    monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    assert cuda.config.CUDA_PER_THREAD_DEFAULT_STREAM == 1
