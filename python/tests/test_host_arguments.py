"""Host arrays as a kernel's arguments: those that overlap, and those that are only partly written."""

import numpy as np
import pytest
from keelback import cuda
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")


def mingle(a, b):
    for i in range(min(len(a), len(b))):
        a[i] += b[i] + 1
        b[i] += a[i] * 2


MINGLE = cuda.jit(mingle)
VIEWS = {
    "same": lambda m: (m, m),
    "same strided": lambda m: (m[::3], m[::3]),
    "shifted": lambda m: (m[1:], m[:-1]),
    "strides": lambda m: (m[::2], m[::3]),
    "reversed": lambda m: (m, m[::-1]),
    "interleaved": lambda m: (m[::2], m[1::2]),
    "row and column": lambda m: (m.reshape(4, 6)[1], m.reshape(4, 6)[:, 2]),
    "dtypes": lambda m: (m[1:5], m.view(np.int32)[2::2]),
    "unaligned": lambda m: (m[:4], m.view(np.uint8)[28:60].view(np.int64)),
    "broadcast": lambda m: (m[:5], np.lib.stride_tricks.as_strided(m[2:], (5,), (0,))),
}


@pytest.mark.parametrize("views", VIEWS.values(), ids=VIEWS)
def test_overlapping_arguments_share_their_memory(target, views):
    found, expected = np.arange(24), np.arange(24)
    MINGLE[1, 1](*views(found))
    mingle(*views(expected))
    assert_array_equal(found, expected)


@pytest.mark.parametrize("wrap", [lambda a: a, cuda.In, cuda.Out, cuda.InOut])
def test_overlap_is_found_inside_tuples_and_wrappers(target, wrap):
    @cuda.jit
    def kernel(nested, between, whole):
        nested[1][0][0] = 7
        between[0] = whole[2]
        whole[3] = nested[1][0][0] + 1

    a, between = np.zeros(5), cuda.device_array(1)
    kernel[1, 1, cuda.stream()]((1, (wrap(a[2:]),)), between, a)
    assert (a.tolist(), between[0]) == ([0, 0, 7, 8, 0], 7)


def test_arrays_that_overlap_only_through_a_third_share_too(target):
    @cuda.jit
    def kernel(left, right, middle):
        left[2], right[0] = 1, 2
        middle[1] = middle[0] + middle[2]

    a = np.zeros(7)
    kernel[1, 1](a[:3], a[4:], a[2:5])
    assert a.tolist() == [0, 0, 1, 3, 2, 0, 0]


def test_a_record_and_a_field_share_with_their_array(target):
    @cuda.jit
    def kernel(record, table, column):
        record.x = 5
        table[0].y = table[1].x
        column[1] = table[0].y + 1

    table = np.zeros(2, [("x", "i1"), ("y", "f8")])
    kernel[1, 1](table[1], table, table["y"])
    assert table.tolist() == [(0, 5), (5, 6)]


def test_windows_of_one_array_share_their_elements(target):
    @cuda.jit
    def count(windows):
        for i, j in np.ndindex(windows.shape):
            windows[i, j] += 1

    a = np.zeros(5)
    count[1, 1](sliding_window_view(a, 3, writeable=True))
    assert a.tolist() == [1, 2, 3, 2, 1]


def test_a_read_only_view_sees_what_is_written_through_another(target):
    @cuda.jit
    def carry(out, a):
        for i in range(1, len(a)):
            out[i] = a[i - 1] + 1

    a = np.zeros(4)
    carry[1, 1](a, np.broadcast_to(a, a.shape))
    assert a.tolist() == [0, 1, 2, 3]


def test_a_host_array_shares_with_its_mapping(target):
    if target == "opencl":
        pytest.skip("OpenCL's addresses are not the host's")
    found, expected = np.arange(8), np.arange(8)
    with cuda.mapped(found) as mapped:
        MINGLE[1, 1](mapped[1:], found)
    mingle(expected[1:], expected)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("index", [np.s_[:], np.s_[::2]], ids=str)
def test_a_partly_written_output_keeps_the_rest(target, index):
    cuda.to_device(np.full(8, 99.0))
    a = np.arange(8.0)
    cuda.jit(lambda out: out[:1].fill(-1))[1, 1](cuda.Out(a[index]))
    assert a.tolist() == [-1, *range(1, 8)]


@pytest.mark.gpu
def test_a_write_through_a_raw_address_is_copied_back():
    @cuda.jit
    def kernel(a):
        cuda.inline_ptx("st.u32 [$0], 7;", None, a.ctypes.data)

    kernel[1, 1](a := np.zeros(1, np.int32))
    assert a[0] == 7
