"""Signatures, ufuncs, gufuncs, reductions and scans keep the values that they are given, and lose no write."""

import math

import numpy as np
import pytest
from keelback import algorithms, cuda, errors, guvectorize, vectorize
from keelback.cuda.kernels.transpose import transpose
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")
PLACES = [np.array, cuda.to_device]


def store(out, value):
    out[0] = value


def add(a, b):
    return a + b


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        *(("int8", 256), ("int8", np.uint16(300)), ("uint32", -(2**31) - 1), ("int32", 2**32)),
        *(("float16", 70000), ("float32", 1e300), ("complex64", 1e300j), ("UniTuple(int8, 2)", (1, -129))),
    ],
)
def test_a_number_that_its_declared_type_cannot_hold_is_refused(declared, value):
    with pytest.raises(OverflowError, match="does not fit in") as raised:
        cuda.jit(f"void({declared})")(lambda value: None)[1, 1](value)
    assert isinstance(raised.value, TypeError)


@pytest.mark.parametrize(
    ("declared", "value"), [("i1", np.uint8(200)), ("u4", np.int32(-1)), ("i8", np.uint64(2**63)), ("b1", np.uint8(2))]
)
def test_integers_of_the_other_sign_are_read_by_their_own_values(target, declared, value):
    @cuda.jit(f"void(f8[:], {declared}[:], UniTuple({declared}[:], 1), {declared.replace('b', 'i')})")
    def kernel(out, a, nested, number):
        out[:] = np.float64(a[0]), np.float64(nested[0][0]), np.float64(number)

    for number in (value, 1, int(value)):
        kernel[1, 1](out := np.zeros(3), np.array([value]), (cuda.to_device(np.array([value])),), number)
        assert out.tolist() == [value, value, number]
    assert len(kernel.signatures) == 1


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("number", "dtype"),
    [(2, "i1"), (0.5, "f8"), (2.0, "f8"), (np.float32(0.5), "f8"), (np.uint8(200), "f8"), (-129, "f8")],
)
def test_a_ufunc_takes_a_loop_that_holds_its_numbers(target, place, number, dtype):
    plus = vectorize(["i1(i1, i1)", "f8(f8, f8)"], target="cuda")(add)
    assert_array_equal(
        np.asarray(plus(place(np.arange(3, dtype="i1")), number)), (np.arange(3) + number).astype(dtype), strict=True
    )


@pytest.mark.parametrize("number", [2**63, 2**70])
def test_a_ufunc_does_not_wrap_a_huge_integer(target, number):
    assert vectorize(["i8(i8, i8)", "f8(f8, f8)"], target="cuda")(add)(np.zeros(1, "i8"), number) == float(number)


def test_a_ufunc_with_no_such_loop_refuses(target):
    plus, a = vectorize(["i4(i4, i4)", "f4(f4, f4)"], target="cuda")(add), np.arange(3, dtype="i4")
    assert_array_equal(plus(a, 2.0), a + 2, strict=True)
    for array, number in ((a, 0.5), (a, 2**40), (a.astype("f4"), 1j), (a.astype("f4"), 1e300)):
        with pytest.raises(TypeError, match="would lose its value"):
            plus(array, number)
    for place in PLACES:
        with pytest.raises(TypeError, match="cannot be stored"):
            plus(a.astype("f4"), 0.5, out=place(a))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "views", [lambda a: (a, a), lambda a: (a[:-1], a[1:]), lambda a: (a[::-1], a), lambda a: (a[:1], a)]
)
def test_a_ufunc_reads_its_inputs_before_it_writes_out(target, place, views):
    expected, found = np.arange(1.0, 3000), place(np.arange(1.0, 3000))
    for function, (source, out) in ((np.add, views(expected)), (vectorize(add), views(found))):
        function(source, 5.0, out=out)
    assert_array_equal(np.asarray(found), expected)


def test_a_ufunc_reduces_in_the_type_of_its_result(target):
    assert vectorize(lambda a, b: math.hypot(a, b)).reduce(np.array([1, 1])) == pytest.approx(2**0.5)
    assert vectorize(["f8(f8, f8)"])(add).reduce(np.array([200, 100], np.uint8)) == 300


@pytest.mark.parametrize(
    ("function", "values", "init", "expected"),
    [
        (add, np.arange(4), 0.5, 6.5),
        (add, np.arange(0), 0.5, 0.5),
        (add, np.ones(2, np.float32), 1j, 2 + 1j),
        (add, np.full(5000, 200, np.uint8), -1, 999_999),
        (add, np.ones(300, bool), 0, 300),
        (lambda a, b: math.hypot(a, b), np.array([1, 1]), 0, pytest.approx(2**0.5)),
        (lambda a, b: min(a, b), np.array([4, 3], np.int8), np.inf, 3),
    ],
)
def test_reduce_holds_init_and_what_the_function_gives(target, function, values, init, expected):
    assert cuda.reduce(function)(values, init=init) == expected


@pytest.mark.parametrize("place", PLACES)
def test_reduce_fills_res_or_refuses(target, place):
    values, total = np.arange(4, dtype=np.int32), cuda.reduce(add)
    for dtype in (np.int32, np.int64, np.float32):
        total(values, res=(res := place(np.zeros(2, dtype))))
        assert np.asarray(res).tolist() == [6, 0]
    with pytest.raises(TypeError):
        total(values, res=place(values), init=0.5)
    with pytest.raises((TypeError, OverflowError)):
        total(values, res=place(values), init=2**31)
        cuda.synchronize()


def test_algorithms_hold_their_initial_value(target):
    values = np.arange(1, 4)
    assert algorithms.reduce(np.add, values, initial=0.5) == 6.5
    assert algorithms.map_reduce(lambda x: x > 1, np.add, values) == 2
    assert algorithms.exclusive_scan(values, initial=0.5).copy_to_host().tolist() == [0.5, 1.5, 3.5]
    assert algorithms.inclusive_scan(values > 0).copy_to_host().tolist() == [1, 2, 3]
    for lossy in (
        lambda: algorithms.reduce(np.add, values, initial=0.5, dtype=int),
        lambda: algorithms.inclusive_scan(values / 2, out=cuda.to_device(values)),
        lambda: algorithms.elementwise(lambda x: x / 2, values, out=cuda.to_device(values)),
    ):
        with pytest.raises(TypeError, match="cannot"):
            lossy()


def test_a_scan_and_a_transpose_may_overlap_their_output(target):
    host = np.arange(4900)
    array = cuda.to_device(host)
    algorithms.inclusive_scan(array[:-1], out=array[1:])
    host[1:] = np.cumsum(host[:-1])
    transpose(array.reshape(70, 70), array.reshape(70, 70))
    assert_array_equal(array.copy_to_host(), host.reshape(70, 70).T.ravel())


@pytest.fixture(scope="module")
def drain():
    @guvectorize(["void(f8[:], f8[:])"], "(n)->()", target="cuda", writable_args=("row",))
    def drain(row, total):
        total[0] += row[0]
        row[0] = (row[0] - 2) / 2

    return drain


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[::-2]], ids=str)
def test_a_gufunc_sees_its_output_and_delivers_its_input(target, drain, dtype, index):
    rows, totals = np.arange(12, dtype=dtype).reshape(4, 3), np.full(4, 100, dtype)
    expected_rows, expected_totals = rows.copy(), totals.copy()
    expected_totals[index] += rows[index, 0]
    expected_rows[index, 0] = (rows[index, 0] - 2) / 2
    drain(rows[index], out=totals[index], stream=cuda.stream())
    assert_array_equal(rows, expected_rows)
    assert_array_equal(totals, expected_totals)


def test_a_gufunc_neither_rounds_nor_cuts_a_converted_input(target, drain):
    drain(rows := np.array([[6, 2**60 + 1]]))
    assert rows.tolist() == [[2, 2**60 + 1]]
    with pytest.raises(TypeError, match="does not fit"):
        drain(np.array([[3]]))
    assert drain([[3]]).tolist() == [3]


def test_a_gufunc_narrows_only_what_keeps_its_value(target):
    same = guvectorize(["void(i1, i1[:])"], "()->()")(lambda x, out: out.fill(x))
    assert same(np.array([-7.0, 100])).tolist() == [-7, 100]
    for lossy in (0.5, 200, np.array([1, 200], np.uint8)):
        with pytest.raises(TypeError, match="would lose its value"):
            same(lossy)


@pytest.mark.parametrize("place", PLACES)
def test_a_gufunc_takes_turns_on_a_broadcast_input(target, place):
    @guvectorize(["void(i8, i8[:], i8[:])"], "(),()->()")
    def running(x, total, out):
        total[0] += x
        out[0] = total[0]

    values, total = np.arange(2000).reshape(40, 50).T, place(np.zeros(1, int))
    assert_array_equal(np.asarray(running(values, total)).ravel(), values.cumsum())
    assert total[0] == values.sum()


@pytest.mark.parametrize("place", PLACES)
def test_a_gufunc_reads_its_inputs_before_it_writes_out(target, place):
    @guvectorize(["void(f8[:], f8[:])"], "(n)->(n)")
    def reverse(row, out):
        for i in range(len(row) - 1):
            out[i] = row[-1 - i]

    reverse(rows := place(np.arange(4.0)), out=rows)
    assert np.asarray(rows).tolist() == [3, 2, 1, 3]
    cuda.to_device(np.full(4, 9.0))
    assert np.asarray(reverse(rows)).tolist() == [3, 1, 2, 0]


def test_an_output_that_is_never_stored_to_is_named():
    def rebinds(x, answer):
        answer = x + 1  # noqa: F841

    def sometimes(x, answer):
        if x:
            answer[0] = 1
        else:
            answer = 0

    def forgets(x, answer):
        pass

    make = guvectorize(["void(i8, i8[:])"], "()->()")
    with pytest.raises(errors.TypingError, match=r"kept_values.py:\d+: rebinds binds .* 'answer'"):
        make(rebinds)
    for function in (sometimes, forgets):
        with pytest.warns(errors.NumbaWarning, match="its output 'answer'"):
            make(function)
    with pytest.raises(ValueError, match="writable_args"):
        guvectorize(["void(i8, i8[:])"], "()->()", writable_args=(1,))(forgets)
