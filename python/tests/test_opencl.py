"""What is particular to OpenCL: its devices, PyOpenCL, its refusals, and what it has to build from smaller parts."""

import contextlib
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keelback import cuda, errors, opencl
from keelback.cuda import libdevice
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")
only_opencl = pytest.mark.parametrize("target", ["opencl"], indirect=True)
EVERY_LANE = 0xFFFFFFFF


@cuda.jit
def double(array):
    i, j = cuda.grid(2)
    if i < array.shape[0] and j < array.shape[1]:
        array[i, j] *= 2


@only_opencl
def test_devices_are_listed_and_chosen(target, run_python):
    device = opencl.devices()[0]
    assert device.float64 == ("cl_khr_fp64" in device.extensions) and device.threads_per_block >= 1
    script = "from keelback import cuda; print(cuda.cuda_error() or cuda.get_current_device().name.decode())"
    for choice in ("0", device.kind, device.name.upper()[1:]):
        assert run_python(script, KEELBACK_DEVICE=choice).stdout.strip() == device.name
    message = run_python(script, KEELBACK_DEVICE="abacus").stdout
    assert "KEELBACK_DEVICE='abacus' names no usable device" in message and f"0: {device.name}" in message


@only_opencl
def test_a_missing_platform_is_explained(target, run_python, tmp_path):
    script = "from keelback import cuda; cuda.device_array(1)"
    failure = run_python(script, status=1, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES=None).stderr
    assert "no OpenCL platform is installed; install your vendor's OpenCL driver" in failure


def test_other_targets_do_not_load_opencl(run_python):
    script = """
        from keelback import algorithms
        assert algorithms.sum([1, 2]) == 3
        assert "libOpenCL" not in open("/proc/self/maps").read()
    """
    run_python(script, KEELBACK_TARGET="cpu")


@only_opencl
def test_arrays_pass_to_and_from_pyopencl_without_a_copy(target):
    cl, cl_array = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    values = np.arange(24, dtype=np.float32).reshape(4, 6)
    theirs = cl_array.to_device(cl.CommandQueue(opencl.context()), values)
    double[1, (8, 8)](theirs[1:, ::-2])
    values[1:, ::-2] *= 2
    assert_array_equal(theirs.get(), values)

    ours = opencl.from_pyopencl(theirs[2:])
    back = opencl.to_pyopencl(ours[1])
    assert (back.base_data, back.offset) == (theirs.base_data, 3 * 6 * 4)
    del theirs, back
    gc.collect()
    assert_array_equal(ours.copy_to_host(), values[2:])

    outliving = opencl.to_pyopencl(cuda.to_device(values))
    cuda.synchronize()
    cuda.to_device(np.zeros_like(values))
    assert_array_equal(outliving.get(), values)
    assert opencl.from_pyopencl(opencl.to_pyopencl(cuda.device_array((0, 3)))).shape == (0, 3)

    foreign = cl_array.to_device(cl.CommandQueue(cl.Context(opencl.context().devices)), values)
    with pytest.raises(ValueError, match="belongs to another OpenCL context"):
        opencl.from_pyopencl(foreign)


@only_opencl
def test_the_first_pyopencl_array_brings_its_context(target, run_python):
    pytest.importorskip("pyopencl")
    run_python("""
        import numpy as np, pyopencl as cl, pyopencl.array
        from keelback import cuda, opencl
        name = cuda.get_current_device().name.decode()
        context = cl.Context([d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == name][:1])
        array = cl.array.to_device(cl.CommandQueue(context), np.arange(3))
        assert cuda.to_device(array).copy_to_host().tolist() == [0, 1, 2] and opencl.context() == context
    """)


@only_opencl
def test_dlpack_names_the_buffer(target):
    array = cuda.to_device(np.arange(10))
    assert array.__dlpack_device__() == (4, 0)
    cuda.from_dlpack(array[7:2:-2])[0] = -1
    assert array[7] == -1


@cuda.jit("int64(int64)", device=True)
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def recursive(out):
    out[0] = factorial(out[0])


def cooperative(out):
    cuda.cg.this_grid().sync()


def special(out):
    out[0] = libdevice.j0(out[0])


@only_opencl
@pytest.mark.parametrize(
    ("kernel", "feature", "line"),
    [
        (recursive, "recursion", "n * factorial(n - 1)"),
        (cooperative, "synchronising the whole grid", "this_grid().sync()"),
        (special, "libdevice's function j0", "libdevice.j0(out[0])"),
    ],
)
def test_refusals_name_the_line_and_the_feature(target, kernel, feature, line):
    with pytest.raises(errors.UnsupportedError, match=f"the opencl target does not support {feature}") as refusal:
        cuda.jit(kernel)[1, 1](cuda.device_array(1, np.int64))
    assert line in str(refusal.value) and "test_opencl.py" in str(refusal.value)


TABLE = np.arange(100, 108)


def test_one_variable_may_name_any_kind_of_memory(target):
    @cuda.jit
    def kernel(out, data):
        t, shared, own = cuda.threadIdx.x, cuda.shared.array(8, np.int64), cuda.local.array(8, np.int64)
        shared[t] = 10
        chosen = data if t % 3 == 0 else shared if t % 3 == 1 else own
        chosen[t:][0] += t
        cuda.atomic.add(data if t % 2 else shared, t, 1000)
        out[t] = chosen[t] + (TABLE if t < 4 else data)[t]

    out = np.zeros(8, np.int64)
    kernel[1, 8](out, np.ones(8, np.int64))
    assert out.tolist() == [101, 112, 104, 1107, 1015, 1006, 14, 1018]


def test_names_that_c_reserves(target):
    @cuda.jit
    def min(kernel, int, float4, M_PI, größe):
        barrier, local, _ = int * 2, float4 + M_PI, größe
        cuda.syncthreads()
        kernel[0] = barrier + local * _

    out = np.zeros(1, np.int64)
    min[1, 1](out, 1, 2, 3, 4)
    assert out[0] == 22


def test_warps_meet_in_branches_and_loops_of_their_own(target):
    @cuda.jit
    def kernel(out):
        t, lane = cuda.threadIdx.x, cuda.laneid
        if t >= 90:
            return
        value, alive = t, EVERY_LANE if t < 64 else (1 << 26) - 1
        for _ in range(t // 32 + 1):
            value += cuda.shfl_xor_sync(alive, value, 1)
        if lane < 8:
            value += cuda.shfl_sync(0xFF, t, 3)
            out[1, t] = cuda.ballot_sync(0xFF, t % 3 == 0)
        else:
            out[1, t] = cuda.popc(cuda.match_any_sync(alive & ~0xFF, t // 4))
        out[2, t] = cuda.syncthreads_count(t % 2) + cuda.all_sync(alive, t < 80)
        out[0, t] = value

    out, t = np.zeros((3, 96), np.int64), np.arange(90)
    kernel[1, 96](out)
    first = t % 32 < 8
    assert_array_equal(out[0, :90], (t + (t ^ 1) << t // 32) + first * (t // 32 * 32 + 3))
    ballots = np.array([0b01001001, 0b10010010, 0b00100100])
    assert_array_equal(out[1, :90], np.where(first, ballots[t // 32], np.where(t < 88, 4, 2)))
    assert_array_equal(out[2, :90], 45 + (t < 64))


@only_opencl
def test_threads_share_the_default_stream_and_have_their_own(target):
    def work(seed):
        stream = cuda.stream() if seed % 2 else 0
        values = range(seed * 1000, seed * 1000 + 100)
        return all((cuda.to_device(np.full(100, each), stream)[::2].copy_to_host() == each).all() for each in values)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


@pytest.fixture
def cl(target):
    pytest.importorskip("pyopencl.array")
    return pytest.importorskip("pyopencl")


@contextlib.contextmanager
def held_back(stream):
    """Work that is put on the stream meanwhile does not start."""
    go = threading.Event()
    stream.add_callback(lambda *_: go.wait(60))
    try:
        yield
    finally:
        go.set()


@only_opencl
def test_sub_buffers_are_seen_to_overlap(cl):
    queue, values = opencl.queue(), np.arange(4096, dtype=np.int32)
    whole = cl.array.to_device(queue, values)
    parts = [cl.array.Array(queue, 1024, "i4", data=whole.data.get_sub_region(at, 8192)) for at in (0, 1024)]
    first, second = map(opencl.from_pyopencl, parts)
    assert second.__cuda_array_interface__["data"][0] - first.__cuda_array_interface__["data"][0] == 1024
    second[:] = first
    values[256:1280] = values[:1024].copy()
    assert_array_equal(whole.get(), values)


@only_opencl
def test_a_read_only_buffer_is_a_read_only_array(cl):
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    data = cl.Buffer(opencl.context(), flags, hostbuf=np.ones((2, 2)))
    theirs = cl.array.Array(opencl.queue(), (2, 2), "f8", data=data)
    assert opencl.from_pyopencl(theirs).copy_to_host().sum() == 4
    with pytest.raises(errors.TypingError, match="read-?only"):
        double[1, (2, 2)](theirs)


@only_opencl
def test_no_buffer_is_released_while_a_callback_holds_a_queue(cl):
    theirs, stream = cl.array.zeros(opencl.queue(), 4, "f4"), cuda.stream()
    ours = opencl.from_pyopencl(theirs)
    cuda.synchronize()
    references = theirs.data.reference_count
    with held_back(stream):
        del ours
        assert theirs.data.reference_count == references
    deadline = time.monotonic() + 60
    while theirs.data.reference_count == references and time.monotonic() < deadline:
        time.sleep(0.01)
    assert theirs.data.reference_count == references - 1


@only_opencl
def test_a_borrowed_queue_keeps_order_and_is_waited_for(cl):
    queue = cl.CommandQueue(opencl.context(), properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    stream, array = cuda.external_stream(queue.int_ptr), cuda.to_device(np.ones((2, 2)))
    double[1, (2, 2)](array)
    cuda.synchronize()
    earlier = cl.UserEvent(opencl.context())
    scratch = cl.Buffer(opencl.context(), cl.mem_flags.READ_WRITE, 4)
    fill = cl.enqueue_fill_buffer(queue, scratch, np.int32(0), 0, 4, wait_for=[earlier])
    double[1, (2, 2), stream](array)
    threading.Timer(0.2, earlier.set_status, [cl.command_execution_status.COMPLETE]).start()
    cuda.synchronize()
    assert fill.command_execution_status == cl.command_execution_status.COMPLETE
    assert array.copy_to_host().sum() == 16


@only_opencl
def test_the_owners_stream_waits_for_a_copy_from_its_array(target):
    class Foreign:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    theirs, ours = cuda.stream(), cuda.stream()
    source, copy = cuda.to_device(np.arange(4), stream=theirs), cuda.device_array(4, np.int64)
    with held_back(ours):
        copy.copy_to_device(Foreign(source), stream=ours)
        assert not theirs.query()
    assert copy.copy_to_host().tolist() == [0, 1, 2, 3]


@only_opencl
def test_host_memory_has_one_address(target):
    if cuda.get_current_device().name.decode() not in [it.name for it in opencl.devices() if it.mapped_memory]:
        pytest.skip("this device does not map host memory")
    host = np.ones((4, 2))
    with cuda.mapped(host[:2]) as upper, cuda.mapped(host[2:]):
        double[1, (2, 2)](upper)
        cuda.synchronize()
        assert host[:, 0].tolist() == [2, 2, 1, 1]
        with pytest.raises(ValueError, match="pinned or mapped already"), cuda.mapped(host[1:]):
            pass


@only_opencl
def test_text_is_printed_from_literals(target, run_python):
    script = """
        import re
        from keelback import cuda

        @cuda.jit("void(int64)")
        def kernel(n):
            print(n > 0, "and", n)
            print(n > 0, n > 1, n > 2, n > 3, n > 4, n > 5)
            cuda.threadfence()

        for n in (0, 3):
            kernel[1, 1](n)
        cuda.synchronize()
        assert not re.search(r'[?:] "|kb_print', kernel.inspect_asm(kernel.signatures[0]))
    """
    lines = ["False and 0", "False " * 5 + "False", "True and 3", "True True True False False False"]
    assert run_python(script).stdout.splitlines() == lines


@pytest.mark.parametrize("form", ["in place", "in a chain", "in one loop"])
def test_a_choice_by_a_uniform_and_a_varying_test_lasts_across_a_barrier(target, form):
    some_return, may_skip = form == "in a chain", form == "in one loop"

    @cuda.jit
    def kernel(values, n, x):
        t = cuda.threadIdx.x
        if x == n or values[t] + n < t:
            chosen = 22
            values[-1] = 1
        else:
            chosen = 11
        if some_return and t > 40:
            return
        if not may_skip or n > 0:
            cuda.syncthreads()
        values[t] ^= chosen

    kernel[1, 32](values := np.zeros(33, np.int64), 3, 1.5)
    assert values.tolist() == [11] * 4 + [22] * 28 + [1]


@pytest.mark.parametrize("waits", [False, True])
def test_threads_part_after_a_barrier_that_may_be_skipped(target, waits):
    @cuda.jit
    def kernel(values, waits):
        t = cuda.threadIdx.x
        value = values[t]
        if waits:
            cuda.syncthreads()
            if t & 1:
                value = value * 3 % 101
        for _ in range(t % 4):
            for _ in range(t % 3):
                value += value >> 1
        values[t] = value

    expected = [t * 3 % 101 if waits and t & 1 else t for t in range(64)]
    for t in range(64):
        for _ in range(t % 4 * (t % 3)):
            expected[t] += expected[t] >> 1
    kernel[1, 64](values := np.arange(64), waits)
    assert values.tolist() == expected


def test_blocks_that_run_at_once_keep_their_votes_apart(target):
    @cuda.jit
    def kernel(out):
        t, block, total = cuda.threadIdx.x, cuda.blockIdx.x, 0
        for turn in range(50):
            if cuda.syncthreads_or(t == 0 and (block + turn) & 1):
                total += cuda.syncthreads_count(t < block % 32)
        out[block, t] = total

    kernel[512, 32](out := np.zeros((512, 32), np.int64))
    assert_array_equal(out, np.broadcast_to(np.arange(512)[:, None] % 32 * 25, out.shape))


@only_opencl
def test_local_arrays_must_fit_pocls_stack(target):
    name = cuda.get_current_device().name.decode()
    if not any(it.name == name and it.platform == "Portable Computing Language" for it in opencl.devices()):
        pytest.skip("needs PoCL")

    @cuda.jit
    def kernel(out):
        own = cuda.local.array(1 << 16, np.int32)
        own[out[0]] = 7
        out[1] = own[out[1]]

    kernel[1, 1](out := np.ones(2, np.int32))
    assert out[1] == 7
    with pytest.raises(errors.LaunchError, match="1024 threads have 262144 bytes of local arrays each"):
        kernel[1, 1024](out)
