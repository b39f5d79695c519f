import gc
import pickle
import random

import numpy as np
import pytest
from keelback import cuda
from keelback.cuda.cudadrv.devicearray import DeviceNDArray, DeviceRecord
from numpy.testing import assert_array_equal

PARTICLE = np.dtype([("id", "i2"), ("at", "f4", 3), ("tag", [("mass", "f8"), ("name", "U3")])], align=True)
GRID = np.arange(24).reshape(4, 6)


@pytest.mark.parametrize(
    "host",
    [
        *(GRID.astype(dtype) for dtype in ["?", "i1", "u2", "f2", "f4", "c16", "M8[s]", "m8[D]", "S3", "U2", ">i4"]),
        np.asfortranarray(GRID),
        GRID[::-1, ::2],
        np.broadcast_to(GRID[0], (3, 6)),
        np.array(2.5),
        np.empty((0, 3)),
        np.ones(3, PARTICLE),
    ],
    ids=lambda host: f"{host.dtype.str}{host.shape}{host.strides}",
)
def test_round_trip(host):
    device = cuda.to_device(host)
    assert (device.shape, device.dtype, device.size, device.nbytes) == (host.shape, host.dtype, host.size, host.nbytes)
    for copy in (
        device.copy_to_host(),
        np.asarray(device),
        pickle.loads(pickle.dumps(device, protocol=5)).copy_to_host(),
    ):
        assert_array_equal(copy, host, strict=True)


def random_index(rng, shape):
    def bound(extent):
        return rng.choice([None, rng.randint(-extent - 2, extent + 2)])

    def item(extent):
        if extent and rng.random() < 0.3:
            return rng.randrange(-extent, extent)
        return slice(bound(extent), bound(extent), rng.choice([None, 2, 3, -1, -2, 2**62]))

    items = [item(extent) for extent in shape]
    start = rng.randint(0, len(items))
    if rng.random() < 0.3:
        items[start : rng.randint(start, len(items))] = [...]
    elif rng.random() < 0.3:
        del items[start:]
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


@pytest.mark.parametrize("order", "CF")
def test_indexing_and_assignment_match_numpy(order):
    rng = random.Random(order)
    for _ in range(300):
        shape = [rng.randint(1, 5) for _ in range(rng.randint(0, 4))]
        host = np.arange(np.prod(shape, dtype=int), dtype=rng.choice(["f4", "c16"])).reshape(shape, order=order)
        device, index = cuda.to_device(host), random_index(rng, shape)
        assert isinstance(device[index], DeviceNDArray) == isinstance(host[index], np.ndarray)
        assert_array_equal(np.asarray(device[index]), host[index], strict=True)
        part = np.shape(host[index])
        value = -np.arange(np.prod(part, dtype=int)).reshape(part).astype(rng.choice([host.dtype, "i8"]))
        value = rng.choice([7, value, value[..., :1] if part else value])
        host[index] = value
        device[index] = cuda.to_device(value) if rng.random() < 0.5 else value
        assert_array_equal(device.copy_to_host(), host)


def test_reshape_is_a_view_exactly_when_numpys_is():
    rng = random.Random(0)
    for _ in range(1000):
        shape, order = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 4))], rng.choice("CF")
        host = np.arange(np.prod(shape)).reshape(shape, order=rng.choice("CF"))
        index = tuple(rng.choice([slice(None)] * 3 + [slice(None, None, 2), slice(2)]) for _ in shape)
        host, device = host[index], cuda.to_device(host)[index]
        new = [*rng.choices([1, 2, 3, 4], k=2), -1]
        rng.shuffle(new)
        if host.size % -np.prod(new):
            with pytest.raises(ValueError, match="cannot reshape"):
                device.reshape(new, order=order)
        elif np.shares_memory(expected := host.reshape(new, order=order), host):
            assert_array_equal(device.reshape(*new, order=order).copy_to_host(), expected, strict=True)
        else:
            with pytest.raises(NotImplementedError, match="copy"):
                device.reshape(new, order=order)


def test_overlapping_assignment_reads_before_it_writes():
    host = np.arange(100_000)
    device = cuda.to_device(host)
    for array in (host, device):
        array[1:] = array[:-1]
        array[:] = array[::-1]
    assert_array_equal(device.copy_to_host(), host)


def test_a_transposed_copy_is_read_but_never_written():
    @cuda.jit("void(i8[:, ::1], i8[:, ::1])")
    def first_row(source, destination):
        destination[0, :4] = source[0, :4]

    device, out = cuda.to_device(GRID), cuda.to_device(np.zeros((6, 4), int))
    first_row[1, 1](device.T, out)
    assert_array_equal(out[0].copy_to_host(), GRID.T[0])
    assert_array_equal((device.T + 1).copy_to_host(), GRID.T + 1)
    for copy in (device.T, device.transpose(), device.T[:5], device.T.reshape(6, 4)):
        with pytest.raises(ValueError, match="would not reach the original"):
            copy[0] = 1
        with pytest.raises(ValueError, match="would not reach the original"):
            copy.copy_to_device(np.zeros(copy.shape, int))
        with pytest.raises(TypeError, match="would not reach the original"):
            first_row[1, 1](out, copy)
        with pytest.raises(TypeError, match="would not reach the original"):
            copy += 1
    device.transpose((0, 1))[0, 0] = 7
    assert device[0, 0] == 7


def test_signed_and_unsigned_arrays_compare_exactly():
    signed, unsigned = cuda.to_device(np.array([2**53 + 1, -1])), cuda.to_device(np.array([2**53, 2**64 - 1], "u8"))
    assert (signed == unsigned).copy_to_host().tolist() == [False, False]
    assert (signed > unsigned).copy_to_host().tolist() == [True, False]


def test_other_views():
    device = cuda.to_device(GRID)
    assert_array_equal(device.T.copy_to_host(), GRID.T)
    assert device.T.is_c_contiguous()
    assert_array_equal(device.view("u2").copy_to_host(), GRID.view("u2"))
    assert device[None, :1].squeeze().shape == (6,) and device[None, :1].squeeze(-2).shape == (1, 6)
    assert [part.copy_to_host().tolist() for part in device[0].split(4)] == [[0, 1, 2, 3], [4, 5]]
    assert [row.shape for row in device] == [(6,)] * 4
    device.ravel()[7] = -1
    assert device[1, 1] == -1


def test_a_view_keeps_its_memory():
    view = cuda.to_device(np.arange(1000))[500:]
    gc.collect()
    cuda.synchronize()
    others = [cuda.to_device(np.zeros(1000, int)) for _ in range(4)]
    assert_array_equal(view.copy_to_host(), np.arange(500, 1000))
    assert not np.any(others)


def test_copies_into_existing_arrays_of_any_layout():
    device = cuda.device_array_like(GRID)
    assert cuda.to_device(np.asfortranarray(GRID), to=device) is device
    wide = np.zeros((4, 12), int)
    for host in (np.zeros_like(GRID), np.zeros_like(GRID, order="F"), wide[:, ::2]):
        assert device.copy_to_host(host) is host
        assert_array_equal(host, GRID)
    assert not wide[:, 1::2].any()
    # A gap in the device view must not be written either.
    columns = np.full((4, 6), -1)
    device[:, ::2].copy_to_host(columns[:, ::2])
    assert_array_equal(columns[:, 1::2], -1)


def test_arrays_like_another_keep_its_order_of_axes():
    for host in (np.zeros((2, 3, 4)).transpose(1, 2, 0), np.asfortranarray(GRID)[::2, ::-2], GRID.T):
        for like in (cuda.device_array_like, cuda.pinned_array_like, cuda.mapped_array_like):
            assert like(host).strides == np.empty_like(host).strides


def test_records():
    host = np.zeros(3, PARTICLE)
    device = cuda.to_device(host)
    for array in (host, device):
        array[1]["id"] = 7
        array[1]["at"][2] = 1.5
        array[2]["tag"]["name"] = "abc"
        array["at"][0] = [1, 2, 3]
    assert_array_equal(device.copy_to_host(), host)
    assert isinstance(device[1], DeviceRecord) and device[1]["id"] == device[1][0] == 7
    assert_array_equal(cuda.as_cuda_array(device).copy_to_host(), host, strict=True)
    record = np.zeros(1, PARTICLE)[0]
    cuda.to_device(host[1]).copy_to_host(record)
    assert record == host[1]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda a: cuda.device_array(1.5), TypeError, "shape must be an integer"),
        (lambda a: cuda.device_array((2, -1)), ValueError, "negative dimensions"),
        (lambda a: cuda.device_array((2**40, 2**40)), ValueError, "too big"),
        (lambda a: cuda.device_array(4, strides=(2**62,)), ValueError, "strides are too big"),
        (lambda a: cuda.device_array(4, strides=(8, 8)), ValueError, "one entry for each"),
        (lambda a: cuda.device_array(4, order="K"), ValueError, "'C' or 'F'"),
        (lambda a: cuda.device_array(4, stream=64), TypeError, "external_stream"),
        (lambda a: cuda.to_device(np.array([None])), TypeError, "Python objects"),
        (lambda a: cuda.to_device(GRID, to=GRID), TypeError, "must be a device array"),
        (lambda a: DeviceNDArray(25, None, int, gpu_data=a.gpu_data), ValueError, "do not fit"),
        (lambda a: a[4], IndexError, "index 4 is out of bounds for axis 0 with size 4"),
        (lambda a: a[0, 0, 0], IndexError, "too many indices"),
        (lambda a: a[[0, 1]], IndexError, "only integers"),
        (lambda a: a[True], IndexError, "only integers"),
        (lambda a: a["x"], KeyError, "no field"),
        (lambda a: a.setitem(0, [1, 2]), ValueError, "size 2 to array axis 0 with dimension 6"),
        (lambda a: a.copy_to_device(GRID.astype("f4")), TypeError, "incompatible dtype"),
        (lambda a: a.copy_to_host(np.zeros(24, int)), ValueError, "incompatible shape"),
        (lambda a: a.copy_to_host(np.broadcast_to(GRID, GRID.shape)), ValueError, "read-only"),
        (lambda a: a[:, 0].copy_to_device(GRID[:, 0]), ValueError, "not contiguous"),
        (lambda a: a[:, ::2].view("i4"), ValueError, "last axis must be contiguous"),
        (lambda a: a[0].split(0), ValueError, "positive section"),
    ],
)
def test_misuse_is_explained(action, error, message):
    with pytest.raises(error, match=message):
        action(cuda.to_device(GRID))
