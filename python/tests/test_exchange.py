import ctypes
import gc
import weakref

import numpy as np
import pytest
from keelback import cuda
from numpy.testing import assert_array_equal

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


class OnlyInterface:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("share", [lambda a: cuda.as_cuda_array(OnlyInterface(a)), cuda.from_dlpack])
@pytest.mark.parametrize("index", [..., np.s_[1:, ::-2], np.s_[:0], np.s_[2, 3, ...]], ids=str)
def test_exchange_shares_memory_and_keeps_it_alive(share, index):
    whole, expected = cuda.to_device(GRID), GRID.copy()
    part = whole[index]
    shared, source = share(part), weakref.ref(part)
    del part
    assert_array_equal(np.asarray(shared), GRID[index], strict=True)
    shared[...] = expected[index] = -1
    assert_array_equal(whole.copy_to_host(), expected)
    assert source() is not None
    del shared
    assert source() is None


def test_an_owner_that_holds_its_view_is_collected():
    owner = OnlyInterface(cuda.device_array(1))
    owner.view, reference = cuda.as_cuda_array(owner), weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"mask": 1}, NotImplementedError, "Masked"),
        ({"shape": None}, ValueError, "has no 'shape'"),
        ({"shape": (-1,)}, ValueError, "negative"),
        ({"data": (0, False)}, ValueError, "null address"),
        ({"typestr": "|O"}, TypeError, "Python objects"),
    ],
)
def test_a_broken_interface_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        cuda.as_cuda_array(OnlyInterface(cuda.device_array(4), **changes))


def test_dlpack_refuses_what_it_cannot_describe():
    with pytest.raises(BufferError, match="no type for"):
        cuda.device_array(2, "M8[s]").__dlpack__()
    with pytest.raises(BufferError, match="multiples of the element size"):
        cuda.device_array(2, "i1,f4")["f1"].__dlpack__()


def test_dlpack_checks_the_stream_and_the_device():
    array = cuda.to_device(GRID)
    with pytest.raises(ValueError, match="None, -1 or a handle, not -2"):
        array.__dlpack__(stream=-2)
    on_rocm = OnlyDLPack(array)
    on_rocm.__dlpack_device__ = lambda: (10, 0)
    with pytest.raises(BufferError, match="another kind of device"):
        cuda.from_dlpack(on_rocm)


@pytest.mark.parametrize(("version", "name"), [(None, "used_dltensor"), ((1, 0), "used_dltensor_versioned")])
def test_a_capsule_is_consumed_once(version, name):
    array = cuda.to_device(GRID)
    producer, source, capsule = OnlyDLPack(array[0]), weakref.ref(array), array.__dlpack__(max_version=version)
    producer.__dlpack__ = lambda **_: capsule
    shared = cuda.from_dlpack(producer)
    assert f'"{name}"' in repr(capsule)
    with pytest.raises(BufferError, match="unused tensor"):
        cuda.from_dlpack(producer)
    del array, producer
    assert_array_equal(shared.copy_to_host(), GRID)
    del shared
    assert source() is None


def test_a_copy_through_dlpack_is_apart_from_its_source():
    array, stream = cuda.to_device(GRID, stream=cuda.stream()), cuda.stream()
    producer = OnlyDLPack(array)
    producer.__dlpack__ = lambda **options: array[:, ::2].__dlpack__(copy=True, **options)
    copy = cuda.from_dlpack(producer, stream=stream)
    array[...] = 0
    assert_array_equal(copy.copy_to_host(), GRID[:, ::2])


@pytest.mark.cpu
def test_numpy_shares_with_the_cpu_target():
    host = GRID.copy()
    cuda.from_dlpack(host)[0] = 9
    assert host[0].tolist() == [9] * 6
    assert_array_equal(np.from_dlpack(cuda.to_device(GRID)[:, ::2]), GRID[:, ::2], strict=True)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:Host array")
def test_host_arguments_are_copied_as_asked(slow_add):
    stream = cuda.stream()
    for wrap, expected in ((lambda a: a, 6), (cuda.InOut, 6), (cuda.In, 1), (OnlyDLPack, 6), (lambda a: a[::2], 6)):
        for queue in (0, stream):
            host = np.ones(4, np.int32)
            slow_add(wrap(host), 5, queue, cycles=1000)
            assert host.tolist() == [expected, 1, 1, 1]
    record = np.ones(1, "i4,f8")[0]
    slow_add(record, 5)
    assert record.tolist() == (6, 1.0)


@pytest.mark.gpu
class TestCuPy:
    @pytest.fixture
    def cupy(self):
        return pytest.importorskip("cupy")

    def test_both_ways(self, cupy):
        ours = cuda.to_device(GRID)
        for theirs in (cupy.asarray(ours[:, ::2]), cupy.from_dlpack(ours[:, ::2])):
            theirs += 1
            for back in (cuda.as_cuda_array(theirs), cuda.from_dlpack(theirs)):
                assert_array_equal(back.copy_to_host(), theirs.get())
        assert_array_equal(ours.copy_to_host(), GRID + [2, 0] * 3)

    @pytest.mark.parametrize("wrap", [lambda a: a, OnlyDLPack])
    def test_a_kernel_waits_for_the_producers_stream(self, cupy, slow_add, wrap):
        ours = cuda.stream()
        with cupy.cuda.Stream(non_blocking=True) as theirs:
            array = cupy.zeros(1, np.int32)
            slow_add(array, 5, cuda.external_stream(theirs.ptr))
            slow_add(wrap(array), 1, ours, cycles=0)
            ours.synchronize()
            assert theirs.done and array.item() == 6

    def test_the_producers_stream_waits_for_a_kernel(self, cupy, slow_add):
        with cupy.cuda.Stream(non_blocking=True):
            array = cupy.zeros(1, np.int32)
            slow_add(array, 5, cuda.stream())
            assert array.item() == 5

    def test_launches_keep_in_order_with_an_imported_arrays_stream(self, cupy, slow_add):
        @cuda.jit
        def double(a):
            a[0] *= 2

        double[1, 1](other := cuda.device_array(1, np.int32))
        with cupy.cuda.Stream(non_blocking=True):
            array = cuda.as_cuda_array(cupy.zeros(1, np.int32))
        gc.collect()
        slow_add(array, 5, array.stream)
        double[1, 1](array)
        slow_add(other, 0, cycles=150_000_000)
        double[1, 1](array)
        assert array.copy_to_host()[0] == 20

    @pytest.mark.parametrize("share", ["from_dlpack", "asarray"])
    @pytest.mark.parametrize("stream", [int, cuda.stream])
    def test_an_export_waits_for_our_kernel(self, cupy, slow_add, share, stream):
        array = cuda.to_device(np.zeros(1, np.int32))
        with cupy.cuda.Stream(non_blocking=True):
            slow_add(array, 5, stream())
            assert getattr(cupy, share)(array).item() == 5

    @pytest.mark.parametrize("non_blocking", [False, True])
    def test_an_export_leaves_a_capture_whole(self, cupy, slow_add, non_blocking):
        array = cuda.to_device(np.zeros(1, np.int32))
        assert array.__cuda_array_interface__["stream"] is None
        with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            slow_add(OnlyInterface(array), 5, cuda.external_stream(stream.ptr), cycles=0)
            stream.end_capture().launch()
            stream.synchronize()
        assert array[0] == 5


@pytest.mark.gpu
class TestPyTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def test_both_ways(self, torch):
        ours = cuda.to_device(GRID)
        for theirs in (torch.as_tensor(ours[:, ::2], device="cuda"), torch.from_dlpack(ours[:, ::2])):
            theirs += 1
            for back in (cuda.as_cuda_array(theirs), cuda.from_dlpack(theirs)):
                assert_array_equal(back.copy_to_host(), theirs.cpu().numpy())
        assert_array_equal(ours.copy_to_host(), GRID + [2, 0] * 3)

    def test_a_side_stream_is_ordered_with_a_kernel(self, torch, slow_add):
        if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
            pytest.skip("this PyTorch does not tell its current stream")
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.zeros(2, dtype=torch.int32, device="cuda")
            torch.cuda._sleep(50_000_000)
            tensor.fill_(1)
            slow_add(tensor[1:], 5)
            assert tensor.tolist() == [1, 6]

    @pytest.mark.filterwarnings("ignore:Host array")
    def test_a_host_tensor_is_copied_in_and_back(self, torch, slow_add):
        tensor = torch.ones(2, dtype=torch.int32)
        slow_add(tensor, 5)
        assert tensor.tolist() == [6, 1]

    def test_a_launch_can_be_captured_in_a_graph(self, torch, slow_add):
        tensor, graph = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            slow_add(tensor, 5, cuda.external_stream(torch.cuda.current_stream().cuda_stream), cycles=0)
        graph.replay()
        graph.replay()
        assert tensor.item() == 10


@pytest.mark.cpu
def test_a_deleter_in_python_leaves_an_exception_alone():
    deleted = []
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(deleted.append)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = cuda.to_device(GRID).__dlpack__(max_version=(1, 0))
    header = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    # The deleter follows the version and the context.
    ctypes.c_void_p.from_address(header + 16).value = ctypes.cast(deleter, ctypes.c_void_p).value
    producer = OnlyDLPack(GRID)
    producer.__dlpack__ = lambda **_: capsule
    with pytest.raises(ZeroDivisionError):
        print(cuda.from_dlpack(producer), 1 / 0)
    assert deleted == [header]
