"""Threads, faults, interrupts, forks, and memory over a long run."""

import concurrent.futures
import gc
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from keelback import cuda, errors

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")

UNMAPPED = {"shape": (128,), "typestr": "<f8", "data": (4096, False), "version": 3}


def adder(amount):
    @cuda.jit
    def kernel(a):
        a[cuda.grid(1)] += amount

    return kernel


def test_many_threads_compile_and_launch(target):
    shared, start = adder(1), threading.Barrier(8)

    def work(number):
        own, stream = adder(number), cuda.stream()
        a = cuda.to_device(np.zeros(64, (np.int32, np.float64)[number % 2]), stream)
        start.wait()
        for _ in range(50):
            shared[2, 32, stream](a)
            own[2, 32, stream](a)
        return set(np.asarray(a))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{50 * (number + 1)} for number in range(8)]
    assert len(shared.overloads) == 2


@pytest.mark.cpu
def test_other_threads_run_while_a_kernel_does():
    @cuda.jit
    def wait_for_answer(flags):
        cuda.atomic.exch(flags, 0, 1)
        while cuda.atomic.add(flags, 1, 0) == 0:
            pass

    flags = cuda.mapped_array(2, np.int32)
    flags[:] = 0
    thread = threading.Thread(target=wait_for_answer[1, 1], args=[flags])
    thread.start()
    while not flags[0] and thread.is_alive():
        pass
    flags[1] = 1
    thread.join()
    assert flags[0] == 1


def test_a_dropped_kernel_is_freed(target):
    kernel, a = adder(1), cuda.to_device(np.zeros(32))
    kernel[1, 32](a)
    kernel.cycle = kernel[1, 32]
    references = [weakref.ref(each) for each in (kernel, kernel.py_func, *kernel.overloads.values())]
    del kernel
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert a.copy_to_host().all()


def test_a_launch_runs_no_python_code():
    kernel, a, events = cuda.jit(lambda a, n, x, pair: None), cuda.device_array(4), []
    kernel[1, 1](a, 1, np.float32(2), (a, 2.0))
    sys.setprofile(lambda frame, event, _: events.append(event))
    kernel[1, 1](a, 1, np.float32(2), (a, 2.0))
    sys.setprofile(None)
    assert "call" not in events


def test_memory_stays_flat(run_python):
    script = """
        import numpy as np
        from keelback import cuda

        def resident():
            cuda.synchronize()
            return int(open("/proc/self/statm").read().split()[1]) * 4096

        def launch(count):
            for n in range(count):
                kernel[1, 1](a, n)
            return resident()

        def compile_and_drop(count):
            for n in range(count):
                names = {}
                exec(f"def store_{count}_{n}(a): a[0] = {n}", names)
                cuda.jit(names.popitem()[1])[1, 1](a)
                cuda.synchronize()
                assert a[0] == n
            return resident()

        a = cuda.device_array(1, np.int64)
        kernel = cuda.jit(lambda a, n: None)
        before = launch(1_000)
        print(launch(100_000) - before)
        before = compile_and_drop(100)
        print(compile_and_drop(1_000) - before)
    """
    by_launches, by_kernels = map(int, run_python(script, KEELBACK_CACHE="0").stdout.split())
    assert by_launches < 1 << 20
    assert by_kernels < 6 << 20


def test_views_leave_nothing_behind(run_python):
    script = """
        import sys
        from keelback import cuda

        def blocks_after(count):
            for _ in range(count):
                a[1:]
            return sys.getallocatedblocks()

        a = cuda.device_array(8)
        before = blocks_after(100)
        print(blocks_after(10_000) - before)
    """
    assert int(run_python(script).stdout) < 100


def test_the_collector_may_run_while_an_object_is_made(run_python):
    script = """
        import gc
        import numpy as np
        from keelback import cuda

        a = cuda.to_device(np.arange(8))
        gc.set_threshold(1)
        made = [(a[1:], cuda.In(a), a.gpu_data, cuda.jit(lambda: None)[1, 1], cuda.device_array(1)) for _ in range(300)]
        print(made[-1][0][0])
    """
    assert run_python(script).stdout == "1\n"


def test_a_cycle_through_an_arrays_attribute_is_collected():
    a = cuda.device_array(8)
    a.itself = a
    alive = weakref.ref(a)
    del a
    gc.collect()
    assert alive() is None


SPIN = """
import numpy as np
from keelback import cuda

@cuda.jit
def spin(a, rounds):
    x = a[0]
    for _ in range(rounds):
        x = x * 1.0000001 + 1e-9
    a[1] = x

a = cuda.to_device(np.ones(2))
spin[{shape}](a, 0)
try:
    print("running", flush=True)
    spin[{shape}](a, {rounds})
except KeyboardInterrupt:
    spin[1, 1](a, 0)
    print("interrupted", a[1])
"""


@pytest.mark.cpu
@pytest.mark.parametrize(("shape", "rounds"), [("1_000_000, 1", 10**6), ("1, 1", 10**15), ("4, 32", 10**15)])
def test_ctrl_c_stops_a_long_run(shape, rounds):
    command = [sys.executable, "-W", "ignore", "-c", SPIN.format(shape=shape, rounds=rounds)]
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=default) as process:
        try:
            assert process.stdout.readline() == "running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "interrupted 1.0\n"
        finally:
            process.kill()


@pytest.mark.cpu
def test_a_fault_on_the_cpu_is_an_exception():
    stray, a = adder(1), cuda.to_device(np.zeros(128))
    for blocks in (1, 64):
        with pytest.raises(errors.KernelRuntimeError, match="illegal memory access"):
            stray[blocks, 2](cuda.from_cuda_array_interface(UNMAPPED))
    stray[64, 2](a)
    assert a[0] == 1


@pytest.mark.cpu
def test_a_fault_elsewhere_still_ends_the_process(run_python):
    script = "import ctypes; from keelback import cuda; cuda.jit(lambda: None)[1, 1](); ctypes.string_at(8)"
    assert "Segmentation fault" in run_python(script, "-X", "faulthandler", status=-signal.SIGSEGV).stderr
    run_python(script, status=-signal.SIGSEGV)


@pytest.mark.gpu
def test_a_fault_on_the_gpu_is_an_exception(run_python):
    script = f"""
        from keelback import cuda, errors

        @cuda.jit
        def stray(a):
            a[0] = 1

        unmapped = cuda.from_cuda_array_interface({UNMAPPED})
        for _ in range(2):
            try:
                stray[1, 1](unmapped)
                cuda.synchronize()
            except errors.CudaAPIError as error:
                print(error)
    """
    # A variant for a small array would use only the low half of the index.
    assert run_python(script, KEELBACK_SPECIALIZE="0").stdout.count("CUDA_ERROR_ILLEGAL_ADDRESS") == 2


def test_a_forked_child_gets_a_clear_error(run_python):
    script = """
        import os
        from keelback import cuda, errors

        kernel = cuda.jit(lambda: None)
        kernel[1, 1]()
        if os.fork() == 0:
            for each in (kernel, cuda.jit(lambda: None)):
                try:
                    each[1, 1]()
                except errors.CudaDriverError as error:
                    print(error, flush=True)
            os._exit(0)
        os.wait()
        kernel[1, 1]()
    """
    assert run_python(script).stdout.count("'spawn'") == 2


def test_a_first_launch_imports_little(run_python):
    script = """
        import sys, numpy
        before = set(sys.modules)
        from keelback import cuda

        cuda.jit(lambda a: None)[128, 1](cuda.device_array(1))
        print(*set(sys.modules) - before)
    """
    loaded = set(run_python(script).stdout.split())
    assert not loaded & {"asyncio", "numba", "subprocess", "tempfile", "keelback._overloads", "keelback._pickling"}


@pytest.mark.cpu
def test_running_past_an_array_by_a_block_leaves_the_process_whole(run_python):
    script = """
        import numpy as np
        from keelback import cuda, errors

        @cuda.jit
        def fill(a):
            cells = cuda.shared.array(4, np.complex128)
            cells[cuda.threadIdx.x] = -1
            cuda.syncthreads()
            a[cuda.grid(1)] = cells[cuda.threadIdx.x]

        # More arrays than get guard pages.
        arrays = [cuda.to_device(np.zeros(1, np.complex128)) for _ in range(9000)]
        host = np.zeros(3, np.complex128)
        for array in [*arrays[:4:2], *arrays[-4::2], host, cuda.to_device(host)[::-1]]:
            fill[1, 1024](array)
        print([array[0].real.item() for array in (*arrays[:4], *arrays[-4:])])
        del arrays
        cuda.close()
        try:
            fill[1, 1024](np.zeros((3, 500), np.complex128))
        except errors.KernelRuntimeError as error:
            print(error)
    """
    neighbours, message = run_python(script).stdout.splitlines()
    assert neighbours == str([-1.0, 0.0] * 4) and "KEELBACK_CHECK" in message
