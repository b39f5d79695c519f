"""The operators of device arrays."""

import operator

import numpy as np
import pytest
from keelback import cuda
from numpy.testing import assert_array_equal

IN_PLACE = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()


class Foreign:
    def __init__(self, values):
        self.array = cuda.to_device(values)
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__


@pytest.mark.parametrize("name", [*IN_PLACE, "matmul"])
def test_in_place_operators_update_the_array(target, name):
    update, other = getattr(operator, f"i{name}"), np.array([[1, 2], [3, 1]])
    for form in (np.asarray, np.ndarray.tolist, Foreign, cuda.to_device):
        host = np.array([[12, 7], [9, 5]], float if name == "truediv" else int)
        array = cuda.to_device(host)
        assert update(array, form(other)) is array
        assert_array_equal(array.copy_to_host(), update(host, other), strict=True)


def test_dates_are_updated_in_place(target):
    dates = cuda.to_device(np.array([1], "M8[s]"))
    dates[:] += np.array([1], "m8[m]")
    assert dates[0] == np.datetime64(61, "s")


def test_in_place_operators_broadcast_overlap_and_refuse_as_numpy_does(target):
    host = np.arange(600).reshape(2, 300)
    array = cuda.to_device(host)
    for each in (host, array):
        each[:, ::2] += np.array([[1], [2]])
        each[0] -= each[0, ::-1]
        each *= np.array(2)
    assert_array_equal(array.copy_to_host(), host)
    with pytest.raises(TypeError, match="cannot be stored"):
        array += np.full(300, 0.5)
    with pytest.raises(ValueError, match="shape"):
        array += np.ones((2, 2, 300), int)


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt])
@pytest.mark.parametrize(
    "other", [3, -1, 300, 2**63, 0.5, np.nan, np.int8(-56), [0, 3, 1], np.array([0, 1, 200])], ids=repr
)
def test_comparisons_are_elementwise(target, compare, other):
    host = np.array([0, 3, 200], np.uint8)
    assert_array_equal(np.asarray(compare(cuda.to_device(host), other)), compare(host, other), strict=True)
    assert_array_equal(np.asarray(compare(other, cuda.to_device(host))), compare(other, host), strict=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.array([1, np.nan]), np.array([1, np.nan])),
        (np.array([-1, 2**62 + 1]), np.array([2**64 - 1, 2**62], np.uint64)),
        (np.array([1j, 2]), np.array([1j, 2j])),
        (np.array(["ab", "c"]), np.array(["ab", "d"])),
        (np.array([1, 2], "M8[s]"), np.array([1000, 2], "M8[ms]")),
        (np.array([(1, 2), (3, 4)], "i4,f4"), np.array([(1, 2), (3, 5)], "i4,f4")),
    ],
)
def test_equality_of_two_arrays(target, left, right):
    for form in (cuda.to_device, Foreign):
        assert_array_equal((cuda.to_device(left) == form(right)).copy_to_host(), left == right)
    assert_array_equal((cuda.to_device(left) != cuda.to_device(right)[0]).copy_to_host(), left != right[0])
    assert (cuda.to_device(left)[0] == cuda.to_device(right)[0]) == (left[0] == right[0])


def test_truth_membership_and_hashing(target):
    assert [bool(cuda.to_device(np.array(each))) for each in (0, 2, [0], [[0.5]])] == [False, True, False, True]
    array, twin = cuda.to_device(np.eye(2)), cuda.to_device(np.eye(2))
    with pytest.raises(ValueError, match="ambiguous"):
        bool(array)
    assert 1 in array and 2 not in array
    assert {array: 1, twin: 2}[twin] == 2 and array not in {twin}


def test_an_integer_that_does_not_fit_is_not_assigned(target):
    with pytest.raises(OverflowError):
        cuda.device_array(1, np.int8)[0] = 200
