"""Looking at a kernel's code and attributes, and compiling to PTX without running."""

import io
import re

import numpy as np
import pytest
from keelback import cuda, errors, types

SIGNATURE = (types.float32[::1],)


def reverse(a):
    tile = cuda.shared.array(32, np.float32)
    tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
    cuda.syncthreads()
    a[cuda.threadIdx.x] = tile[31 - cuda.threadIdx.x]


def add(x, y):
    return x + y


@pytest.mark.parametrize(
    ("stage", "mark"),
    [("py", "py.store"), ("ssa", "py.call"), ("typed", "kern.barrier"), ("nvvm", "nvvm."), ("ptx", ".entry")],
)
def test_each_stage_can_be_shown(stage, mark):
    kernel = cuda.jit(SIGNATURE)(reverse)
    assert mark in kernel.inspect_ir(stage, SIGNATURE)
    assert kernel.inspect_ir(stage) == {SIGNATURE: kernel.inspect_ir(stage, "void(f4[::1])")}


def test_each_target_has_its_own_code(target):
    kernel = cuda.jit(SIGNATURE)(reverse)
    assert {"cuda": ".entry", "cpu": ".text", "opencl": "__kernel"}[target] in kernel.inspect_ir("asm", SIGNATURE)
    if target == "opencl":
        assert kernel.inspect_ir("opencl") == kernel.inspect_ir("asm")
    else:
        with pytest.raises(Exception, match="needs the opencl target"):
            kernel.inspect_ir("opencl")
    if target == "cpu":
        assert kernel.inspect_ir("object", SIGNATURE).startswith(b"\x7fELF")
        assert kernel.inspect_ir("object") == kernel.inspect_ir("cubin")


def test_numbas_inspection_methods(target):
    kernel, listing = cuda.jit(SIGNATURE)(reverse), io.StringIO()
    assert "ptx_kernel" in kernel.inspect_llvm(SIGNATURE)
    assert re.search(r"\.entry \w*reverse", kernel.inspect_asm()[SIGNATURE])
    kernel.inspect_types(listing)
    assert listing.getvalue().startswith("reverse (Array(float32, 1, 'C'")
    with pytest.raises(ValueError, match="the stages are py, ssa"):
        kernel.inspect_ir("sass")


def test_attributes(target):
    kernel = cuda.jit(SIGNATURE)(reverse)
    assert kernel.get_shared_mem_per_block() == 128
    assert kernel.get_max_threads_per_block() >= 256
    assert kernel.overloads[SIGNATURE].max_cooperative_grid_blocks((8, 4)) > 0
    assert not kernel.overloads[SIGNATURE].cooperative
    lazy = cuda.jit(reverse)
    lazy.compile(SIGNATURE)
    assert lazy.get_shared_mem_per_block() == {SIGNATURE: 128}


def test_launch_bounds_hold_on_every_target(target):
    kernel = cuda.jit(SIGNATURE, launch_bounds=32)(reverse)
    kernel[128, 32](cuda.device_array(32, np.float32))
    assert kernel.get_max_threads_per_block() == 32
    with pytest.raises(errors.LaunchError, match="launch bounds"):
        kernel[128, 64](cuda.device_array(64, np.float32))


@pytest.mark.gpu
def test_registers_and_sass():
    kernel = cuda.jit(SIGNATURE, max_registers=32)(reverse)
    assert 0 < kernel.get_regs_per_thread() <= 32
    try:
        assert "EXIT" in kernel.inspect_sass(SIGNATURE)
    except RuntimeError as error:
        pytest.skip(str(error))


def test_a_kernel_has_numbas_parameters():
    ptx, result = cuda.compile_ptx(reverse, SIGNATURE, cc=(9, 0), launch_bounds=(128, 2))
    assert result == types.void
    assert len(re.findall(r"\.param \.[ub]64", ptx)) == 7
    assert all(text in ptx for text in (".visible .entry", ".target sm_90", ".maxntid 128", ".minnctapersm 2"))


def test_device_functions_in_both_abis():
    ptx, result = cuda.compile_ptx(add, (types.int32, types.int32), device=True)
    assert result == types.int64 and "_param_2" in ptx and ".entry" not in ptx
    ptx, result = cuda.compile(add, "int32(int32, int32)")
    assert result == types.int32 and "_param_2" not in ptx
    assert re.search(r"\.visible \.func\s+\(\.param \.b32 func_retval0\) add\(", ptx)
    assert " _Z3addff(" in cuda.compile(add, "(f4, f4)", abi_info={"abi_name": "_Z3addff"})[0]


def test_options_reach_the_ptx():
    def ptx(**options):
        return cuda.compile(lambda x, y: x * y + x / y, "(f4, f4)", abi_info={"abi_name": "f"}, **options)[0]

    assert "fma.rn.f32" in ptx() and "div.rn.f32" in ptx() and ".file" not in ptx()
    assert "fma" not in ptx(fma=False)
    assert "div.approx" in ptx(fastmath=True)
    assert "test_inspection.py" in ptx(lineinfo=True)
    assert ".debug_info" in ptx(debug=True, opt=False)


def test_the_current_devices_architecture():
    major, minor = cuda.get_current_device().compute_capability
    assert f".target sm_{major}{minor}" in cuda.compile_ptx_for_current_device(reverse, SIGNATURE)[0]
    assert f".target sm_{major}{minor}" in cuda.compile_for_current_device(add, "(f4, f4)")[0]


def test_what_compile_refuses():
    with pytest.raises(TypeError, match="void return type"):
        cuda.compile_ptx(add, "(f4, f4)")
    with pytest.raises(NotImplementedError, match="C ABI"):
        cuda.compile_ptx(reverse, SIGNATURE, abi="c")
    with pytest.raises(NotImplementedError, match="output type: sass"):
        cuda.compile(add, "(f4, f4)", output="sass")
    with pytest.raises(errors.CCSupportError, match="too old"):
        cuda.compile(add, "(f4, f4)", cc=(3, 5))


def test_compiling_to_ptx_uses_no_device(run_python):
    script = "from keelback import cuda; print(cuda.compile_ptx(lambda a: None, '(f4[:],)')[0])"
    result = run_python(script, KEELBACK_TARGET=None, NUMBA_DISABLE_CUDA="1")
    assert ".entry" in result.stdout and not result.stderr


def test_a_kernel_that_uses_the_grid_group_is_cooperative(target):
    if target == "opencl":
        pytest.skip("OpenCL has no grid group")

    def waits():
        groups = cuda.cg
        groups.this_grid().sync()

    def only_names():
        cuda.cg.this_grid()

    assert all(cuda.jit("void()")(each).overloads[()].cooperative for each in (waits, only_names))


def test_numbas_dump_settings_print_stages(monkeypatch, capsys):
    for name in ("DUMP_IR", "DUMP_ASSEMBLY"):
        monkeypatch.setitem(vars(cuda.config), name, 1)

    @cuda.jit("void(int32[:])")
    def clear(a):
        a[0] = 0

    printed = capsys.readouterr().out
    assert "py.setitem" in printed and ".entry clear" in printed and "kern.store" not in printed
