"""What a kernel raises reaches the program once: at a wait, at a later launch, or at exit."""

import asyncio
import enum
import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keelback import _native, algorithms, cuda
from keelback.cuda.vectorizers import guvectorize, vectorize

pytestmark = pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")

GOOD, BAD = np.array([2, 4, 6, 8]), np.array([2, 4, 5, 8])


@cuda.jit
def halve(x):
    i = cuda.grid(1)
    assert x[i] % 2 == 0, "odd"
    x[i] //= 2


@cuda.jit
def clear(x):
    x[cuda.grid(1)] = 0


def odd():
    return pytest.raises(AssertionError, match="odd")


def after_event(stream, wait):
    event = cuda.event()
    event.record(stream)
    wait(event)


def poll(query):
    while not query():
        pass


def by_another_stream(event):
    other = cuda.stream()
    event.wait(other)
    other.synchronize()


async def done(stream):
    await stream.async_done()


WAITS = {
    "device": lambda x, stream: cuda.synchronize(),
    "stream": lambda x, stream: stream.synchronize(),
    "query": lambda x, stream: poll(stream.query),
    "async_done": lambda x, stream: asyncio.run(done(stream)),
    "event": lambda x, stream: after_event(stream, lambda event: event.synchronize()),
    "event query": lambda x, stream: after_event(stream, lambda event: poll(event.query)),
    "event of another stream": lambda x, stream: after_event(stream, by_another_stream),
    "copy": lambda x, stream: x.copy_to_host(),
    "copy on the stream": lambda x, stream: x.copy_to_host(np.empty(4, int), stream),
    "element": lambda x, stream: x[0],
}


@pytest.mark.parametrize("wait", WAITS)
def test_the_next_wait_raises_once(target, wait):
    x, stream = cuda.to_device(BAD), cuda.stream()
    halve[1, 4, stream](x)
    with odd():
        WAITS[wait](x, stream)
    cuda.synchronize()
    assert x.copy_to_host().tolist() == [1, 2, 5, 4]


def test_the_message_has_the_kernel_the_line_and_the_thread(target):
    line = halve.py_func.__code__.co_firstlineno + 3
    x = np.array([2, 2, 2, 2, 2, 3])
    with odd() as caught:
        halve[2, 3](x)
    assert str(caught.value) == f"{__file__}:{line}: thread (2, 0, 0) of block (1, 0, 0) of kernel 'halve': odd"
    assert x.tolist() == [1, 1, 1, 1, 1, 3]


def test_another_stream_is_not_told(target):
    (bad, good), (first, second) = map(cuda.to_device, (BAD, GOOD)), (cuda.stream(), cuda.stream())
    halve[1, 4, first](bad)
    halve[1, 4, second](good)
    second.synchronize()
    assert good.copy_to_host(stream=second).tolist() == [1, 2, 3, 4]
    with odd():
        first.synchronize()


def test_it_outlives_its_kernel_and_its_stream(target):
    cuda.jit(halve.py_func)[1, 4, cuda.stream()](cuda.to_device(BAD))
    gc.collect()
    with odd():
        cuda.synchronize()


def test_it_survives_thousands_of_other_streams(target):
    zeros = cuda.to_device(np.zeros(4, int))
    halve[1, 4, cuda.stream()](cuda.to_device(BAD))
    for stream in [cuda.stream() for _ in range(4500 if target == "cpu" else 50)]:
        halve[1, 4, stream](zeros)
    with odd():
        cuda.synchronize()


def test_without_a_wait_a_later_launch_raises(target):
    if target == "opencl" and not _native.current_device().is_cpu:
        pytest.skip("the host cannot see this device's memory without a wait")
    x, finished = cuda.to_device(BAD), threading.Event()
    clear[1, 4](cuda.to_device(GOOD))
    halve[1, 4](x)
    cuda.default_stream().add_callback(lambda *_: finished.set())
    finished.wait()
    with odd():
        clear[1, 4](x)
    assert x.copy_to_host().tolist() == [1, 2, 5, 4]


def test_each_thread_gets_its_own(target):
    def work(number):
        stream, raised = cuda.stream(), 0
        for _ in range(20):
            try:
                halve[1, 4, stream](cuda.to_device(BAD if number % 2 else GOOD, stream))
                stream.synchronize()
            except AssertionError:
                raised += 1
        return raised

    def work_on_the_default_stream(number):
        try:
            halve[1, 4]((BAD if number % 2 else GOOD).copy())
        except AssertionError:
            return 1
        return 0

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 20] * 2
        assert list(pool.map(work_on_the_default_stream, range(100))) == [0, 1] * 50
        pool.submit(halve[1, 4], cuda.to_device(BAD)).result()
    with odd():
        cuda.synchronize()


@pytest.mark.parametrize(("ending", "status"), [("", 1), ("raise SystemExit(3)", 3)])
def test_what_nobody_waited_for_fails_the_process(target, run_python, ending, status):
    source = f"""
        import atexit
        atexit.register(print, "handlers run")
        from keelback import cuda

        @cuda.jit
        def fail():
            raise KeyError("lost")

        fail[1, 1]()
        {ending}
    """
    result = run_python(source, status=status)
    assert result.stdout == "handlers run\n"
    assert re.search(r"KeyError: .*script.py:8: thread \(0, 0, 0\) .* 'fail': lost", result.stderr)


def test_all_threads_may_raise(target):
    with odd():
        halve[4096, 256](np.ones(4096 * 256, np.int8))
    cuda.synchronize()


class Overheated(Exception):
    pass


@pytest.mark.parametrize("inline", ["always", "never"])
def test_a_device_function_raises_the_programs_own_class(target, inline):
    @cuda.jit(device=True, inline=inline)
    def check(value):
        if value == 5:
            raise Overheated("too hot", 451)
        return value

    outer = cuda.jit(lambda value: check(value) + 1, device=True, inline=inline)

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = outer(x[cuda.grid(1)])

    x = BAD.copy()
    with pytest.raises(Overheated, match="'kernel': too hot") as caught:
        kernel[1, 4](x)
    assert (caught.value.args[1], x.tolist()) == (451, [3, 5, 5, 9])


@pytest.mark.parametrize("culprit", [0, 37])
def test_the_others_pass_a_barrier(target, culprit):
    @cuda.jit
    def kernel(out, culprit):
        t = cuda.threadIdx.x
        for turn in range(3):
            assert t != culprit or turn != 1, "odd"
            cuda.syncthreads()
            out[t] += 1

    out = np.zeros(64)
    with odd():
        kernel[1, 64](out, culprit)
    assert out.tolist() == [1 if t == culprit else 3 for t in range(64)]


@pytest.mark.parametrize("culprits", [(0, 1), (37, 38), (32, 64)])
def test_the_grid_does_not_wait_for_ever(target, culprits):
    if target == "opencl":
        pytest.skip("OpenCL cannot synchronize a grid")

    @cuda.jit
    def rotate(x, first, last):
        i = cuda.grid(1)
        for _ in range(3):
            assert not first <= i < last, "odd"
            value = x[(i + 32) % x.size]
            cuda.cg.this_grid().sync()
            x[i] = value
            cuda.cg.this_grid().sync()

    with odd():
        rotate[4, 32](np.arange(128), *culprits)
    x = np.arange(128)
    rotate[4, 32](x, 0, 0)
    assert (x == np.roll(np.arange(128), -96)).all()


Colour = enum.IntEnum("Colour", "RED GREEN")

# `a` has three elements, `m` is a matrix, and `n` is 0.
BUILTINS = {
    "a[:] = a[: n + 2]": ValueError,
    "a[:] = (1, 2)": ValueError,
    "m += a": ValueError,
    "a[0] = a[::n][0]": ValueError,
    "a[0] = len(range(0, 3, n))": ValueError,
    "a[0] = a[:n].max()": ValueError,
    "a[0] = np.dot(a, m[0])": ValueError,
    "a[0] = a.reshape(2, 2)[0, 0]": ValueError,
    "a[0] = m.T.ravel()[0]": NotImplementedError,
    "a[0], a[1] = a": ValueError,
    "a[0] = a.item()": ValueError,
    "a[0] = Colour(n).value": ValueError,
    "a[0] = (1, 2)[n + 2]": IndexError,
    "a[0] = next(iter(a[:n]))": StopIteration,
    "a[0] = 1 + (n if n else None)": TypeError,
}


@pytest.mark.parametrize("statement", BUILTINS)
def test_builtins_raise(statement):
    names = {"np": np, "Colour": Colour}
    exec(f"def kernel(a, m, n):\n    {statement}", names)
    with pytest.raises(BUILTINS[statement], match="<string>:2"):
        cuda.jit(names["kernel"])[1, 1](np.ones(3), np.ones((2, 2)), 0)


def test_ufuncs_and_algorithms_raise(target):
    def half(x):
        assert x % 2 == 0, "odd"
        return x // 2

    def add(a, b):
        assert 5 not in (a, b), "odd"
        return a + b

    @guvectorize(["void(int64[:], int64[:])"], "(n)->(n)", target="cuda")
    def shorter(x, out):
        out[:] = x[1:]

    with pytest.raises(ValueError, match="test_raising"):
        shorter(BAD)
    for run in (
        lambda: vectorize(["int64(int64)"], target="cuda")(half)(BAD),
        lambda: algorithms.elementwise(half, BAD).copy_to_host(),
        lambda: algorithms.reduce(add, BAD),
        lambda: cuda.reduce(add)(BAD),
    ):
        with odd():
            run()
        cuda.synchronize()
    assert cuda.reduce(add)(GOOD) == 20


def test_compiled_code_keeps_numbas_parameters():
    plain, raising = (cuda.compile_ptx(each, "void(int64[::1])")[0] for each in (clear, halve))
    assert "keelback_error" not in plain
    assert re.search(r"\.weak \.global .* keelback_error", raising)
    assert (
        len(re.findall(r"\.param \.\w+ .*_param_", plain)) == len(re.findall(r"\.param \.\w+ .*_param_", raising)) == 7
    )


@pytest.mark.gpu
def test_a_launch_does_not_wait(slow_add):
    x, stream = cuda.to_device(GOOD), cuda.stream()
    halve[1, 4, stream](x)
    slow_add(cuda.to_device(np.zeros(1, np.int32)), 1, stream, cycles=500_000_000)
    halve[1, 4, stream](x)
    assert not stream.query()
    with odd():
        stream.synchronize()


@pytest.mark.gpu
def test_each_replay_of_a_graph_raises(run_python):
    pytest.importorskip("cupy")
    source = """
        import cupy
        from keelback import cuda

        @cuda.jit("void(int64[::1])")
        def check(x):
            assert x[0] == 0, "set"

        x = cupy.zeros(1, cupy.int64)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            check[1, 1, cuda.external_stream(stream.ptr)](x)
            graph = stream.end_capture()
            for value in (0, 1, 0, 1):
                x[0] = value
                graph.launch()
                try:
                    cuda.synchronize()
                    print("fine")
                except AssertionError:
                    print("raised")
    """
    assert run_python(source).stdout.split() == ["fine", "raised"] * 2


@pytest.mark.gpu
def test_a_linked_function_that_fails_raises():
    source = cuda.CUSource('extern "C" __device__ int status(int *out, int x) { *out = 0; return x; }')
    status = cuda.declare_device("status", "int32(int32)", link=source)

    @cuda.jit
    def kernel(x):
        x[0] = status(x[0])

    kernel[1, 1](np.zeros(1, np.int32))
    with pytest.raises(RuntimeError, match="'status' failed with status 3"):
        kernel[1, 1](np.full(1, 3, np.int32))
