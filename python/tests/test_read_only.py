"""Arrays that may be read and not written, and PyTorch's views whose memory holds other values."""

import ctypes

import numpy as np
import pytest
from keelback import algorithms, cuda, errors, guvectorize, types, vectorize
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")


class Interface:
    def __init__(self, array, readonly=False, **changes):
        self.array, description = array, array.__cuda_array_interface__
        self.__cuda_array_interface__ = description | {"data": (description["data"][0], readonly)} | changes


class DLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def marked(values):
    return Interface(cuda.to_device(values), readonly=True)


def frozen(values):
    values = values.copy()
    values.flags.writeable = False
    return values


SOURCES = {
    "interface": marked,
    "view": lambda values: cuda.as_cuda_array(marked(values))[:],
    "dlpack": lambda values: DLPack(cuda.as_cuda_array(marked(values))),
    "numpy": frozen,
}


@cuda.jit(device=True)
def second(a, b):
    return b[1:]


@cuda.jit(device=True)
def clear(a, count):
    if count:
        clear(a, count - 1)
    else:
        a[0] = 0


def store(out, a):
    a[0] = 1


def atomic(out, a):
    cuda.atomic.add(a, 0, 1)


def hinted(out, a):
    cuda.stcg(a, 0, 1)


def in_place(out, a):
    a += 1


def through_view(out, a):
    a.view(np.int32)[1:][0] = 1


def through_result(out, a):
    second(out, a)[0] = 1


def through_recursion(out, a):
    clear(a, 2)


def through_join(out, a):
    (a if out[0] else out)[0] = 1


@pytest.mark.parametrize("signature", [None, "void(f8[::1], f8[::1])"])
@pytest.mark.parametrize(
    "write", [store, atomic, hinted, in_place, through_view, through_result, through_recursion, through_join]
)
def test_a_kernel_that_writes_is_refused(target, write, signature):
    if target == "opencl" and write is through_recursion:
        pytest.skip("OpenCL has no recursion")
    kernel = cuda.jit(signature)(write) if signature else cuda.jit(write)
    kernel[1, 1](np.ones(4), np.ones(4))
    for source in SOURCES.values():
        with pytest.raises(errors.TypingError, match="readonly"):
            kernel[1, 1](np.ones(4), source(np.ones(4)))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_kernel_that_only_reads_is_not(target, source):
    first = cuda.jit("f8(f8[:])", device=True)(lambda a: a[0])

    @cuda.jit("void(f8[:], Optional(f8[:]), UniTuple(f8[:], 2))")
    def kernel(a, nothing, pair):
        pair[1][:] = a
        second(a, pair[1])[0] = first(pair[0]) + 10

    out = np.zeros(3)
    kernel[1, 1](source(np.arange(3.0)), None, (source(np.ones(1)), out))
    assert out.tolist() == [0, 11, 2]


@pytest.mark.cpu
def test_the_mark_is_read_through_the_c_interface_of_dlpack():
    api, pointer = ctypes.pythonapi, ctypes.c_void_p
    contents = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, ctypes.c_char_p, pointer)(("PyCapsule_New", api))
    callback, name = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, pointer), b"dlpack_exchange_api"
    # A managed tensor has its deleter at 16 bytes, and the 48 bytes of its tensor at 32.
    export = callback(lambda self, out: ctypes.memmove(out, bytes(pointer(self.header)), 8) * 0)
    describe = callback(lambda self, out: ctypes.memmove(out, self.header + 32, 48) * 0)
    table = (pointer * 7)(1, None, None, ctypes.cast(export, pointer), None, ctypes.cast(describe, pointer), 1)

    class Tensor:
        __dlpack_c_exchange_api__ = wrap(table, name, None)

        def __init__(self, array):
            self.capsule = array.__dlpack__(max_version=(1, 0))
            self.header = contents(self.capsule, b"dltensor_versioned")
            pointer.from_address(self.header + 16).value = None

    kernel, array = cuda.jit(store), cuda.to_device(np.zeros(1))
    with pytest.raises(errors.TypingError, match="readonly"):
        kernel[1, 1](None, Tensor(cuda.as_cuda_array(Interface(array, readonly=True))))
    kernel[1, 1](None, Tensor(array))
    assert array[0] == 1


def test_records_are_protected_too(target):
    def in_array(table):
        table[0].x = 1

    def alone(record):
        record.x = 1

    table = np.zeros(1, [("x", "f4")])
    for write, argument in ((in_array, marked(table)), (in_array, frozen(table)), (alone, frozen(table)[0])):
        with pytest.raises(errors.TypingError, match=r"(?s)readonly.*\.x = 1"):
            cuda.jit(write)[1, 1](argument)


def test_the_host_does_not_write_either(target):
    array = cuda.as_cuda_array(marked(np.ones(2)))
    assert array[1:].__cuda_array_interface__["data"][1] is True
    for write in (
        lambda: array.setitem(0, 2),
        lambda: array.copy_to_device(np.zeros(2)),
        lambda: array.__iadd__(1),
        lambda: cuda.driver.device_memset(array, 0, 8),
        lambda: vectorize(lambda x: x)(np.zeros(2), out=array),
        lambda: algorithms.inclusive_scan(np.zeros(2), out=array),
    ):
        with pytest.raises((ValueError, errors.TypingError), match=r"read-?only"):
            write()
    assert array.copy_to_host().tolist() == [1, 1]


def test_mappings_of_read_only_arrays_are_read_only(target):
    shared = cuda.mapped_array(2)
    shared.flags.writeable = False
    with cuda.mapped(frozen(np.ones(2))) as mapped:
        for array in (shared, mapped):
            with pytest.raises(errors.TypingError, match="readonly"):
                cuda.jit(store)[1, 1](None, array)


@pytest.mark.parametrize("source", [marked, frozen])
def test_a_gufunc_that_writes_is_refused(source):
    @guvectorize(["void(f8[:], f8[:])"], "(n)->()")
    def take(row, out):
        out[0], row[0] = row[0], 0

    with pytest.raises((ValueError, errors.TypingError), match=r"read-?only"):
        take(source(np.ones(3)))


@cuda.jit
def copy(out, a):
    for i in range(len(out)):
        out[i] = a[i]


class Negated(Interface):
    """As a tensor with PyTorch's flag for negation."""

    def is_neg(self):
        return True

    def resolve_conj(self):
        return self

    def resolve_neg(self):
        return Interface(-self.array)


def test_a_lazy_view_is_read_by_its_values_and_never_written(target):
    view, out = Negated(cuda.to_device(np.arange(3.0))), np.zeros(3)
    copy[1, 1](out, view)
    for values in (out, cuda.to_device(view), vectorize(lambda x: x)(view)):
        assert np.asarray(values).tolist() == [0, -1, -2]
    with pytest.raises(errors.TypingError, match="negated view"):
        copy[1, 1](view, out)
    with pytest.raises(ValueError, match="read-only"):
        cuda.to_device(out, to=view)
    with pytest.raises(BufferError, match="resolve_neg"):
        cuda.as_cuda_array(view)


def test_bfloat16_is_known_through_both_protocols(target):
    bits = cuda.to_device((np.array([1.5, -3], np.float32).view(np.uint32) >> 16).astype(np.uint16))
    described = Interface(bits, typestr="|V2")
    described.dtype = "some.bfloat16"
    array = cuda.as_cuda_array(described)
    assert copy.typeof_pyval(array).dtype == types.bfloat16
    for source in (described, Interface(bits, typestr="<V2"), array, DLPack(array), Interface(array)):
        copy[1, 1](out := np.zeros(2), source)
        assert out.tolist() == [1.5, -3]


@pytest.mark.gpu
class TestPyTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    @pytest.mark.parametrize("device", ["cuda", "cpu"])
    def test_lazy_views(self, torch, device):
        z = torch.complex(torch.arange(4.0), torch.arange(4.0) + 1).to(device)
        for view in (z.conj(), z.conj().imag, z.conj()[1:], torch._neg_view(torch.arange(4, device=device))):
            expected, out = view.resolve_conj().resolve_neg(), torch.zeros(len(view), dtype=view.dtype, device="cuda")
            copy[1, 1, cuda.stream()](out, view)
            assert out.tolist() == expected.tolist()
            with pytest.raises(errors.TypingError, match="readonly"):
                copy[1, 1](view, out)
            with pytest.raises(BufferError, match="conjugated or negated"):
                cuda.from_dlpack(view)
            if device == "cuda":
                assert_array_equal(cuda.to_device(view).copy_to_host(), expected.cpu())
                assert algorithms.sum(view) == expected.sum().item()

    @pytest.mark.parametrize("share", [lambda t: t, lambda t: t.cpu(), DLPack, cuda.as_cuda_array, cuda.from_dlpack])
    def test_bfloat16(self, torch, share):
        values = torch.randn(16, device="cuda").bfloat16()[::2]
        out = torch.zeros_like(values)
        copy[1, 1](out, share(values))
        assert torch.equal(out, values)

    def test_bfloat16_goes_through_a_ufunc_and_back(self, torch):
        values = torch.randn(8, device="cuda").bfloat16()
        assert torch.equal(torch.from_dlpack(vectorize(lambda x: x + x)(values)), values + values)

    @pytest.mark.parametrize("dtype", ["float32", "complex64"])
    def test_a_side_stream_is_ordered_with_kernels_and_ufuncs(self, torch, slow_add, dtype):
        double = vectorize(lambda x: x + x)
        for run in (lambda tensor: double(tensor, out=tensor), lambda tensor: copy[1, 1](tensor, tensor + tensor)):
            run(torch.zeros(2, dtype=getattr(torch, dtype), device="cuda"))
            with torch.cuda.stream(torch.cuda.Stream()):
                tensor = torch.zeros(2, dtype=getattr(torch, dtype), device="cuda")
                slow_add(cuda.device_array(1, np.int32), 0, cycles=150_000_000)
                torch.cuda._sleep(50_000_000)
                run(tensor.fill_(1))
                assert tensor.tolist() == [2, 2]
