"""`cuda.jit`: arguments, signatures, launch shapes and errors."""

import collections
import enum
import importlib.util
import warnings

import numpy as np
import pytest
from keelback import cuda, errors, types

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")

Pair = collections.namedtuple("Pair", "count weight")
SCALE = 2


class Colour(enum.Enum):
    RED = 1
    BLUE = 2.5


class Level(enum.IntEnum):
    LOW = -3


def store(out, value):
    out[0] = value


def add_one(a):
    i = cuda.grid(1)
    if i < a.size:
        a[i] += 1


def stored(kernel, dtype, *args):
    out = np.zeros(1, dtype)
    kernel[1, 1](out, *args)
    return out[0]


def test_each_set_of_types_is_compiled_once(target):
    kernel = cuda.jit(store)
    assert [stored(kernel, np.float64, value) for value in (1, 2.5, 3, True, 4.5)] == [1, 2.5, 3, 1, 4.5]
    assert kernel.signatures == [(types.float64[::1], each) for each in (types.int64, types.float64, types.boolean)]
    assert (kernel.py_func, kernel.__name__, kernel.specialized) == (store, "store", False)


@pytest.mark.parametrize(
    "value",
    [
        *(np.int8(-7), np.uint16(65535), np.int32(-(2**31)), np.float32(0.1), np.bool_(True), np.complex64(1 - 2j)),
        *(-(2**63), 2**64 - 1, 1e300, 3 + 4j, np.datetime64("2020-02-29"), np.timedelta64(-5, "ms")),
    ],
    ids=repr,
)
def test_scalars_arrive_unchanged(target, value):
    assert stored(cuda.jit(store), np.asarray(value).dtype, value) == value


def test_tuples_enums_none_defaults_and_star_args(target):
    @cuda.jit
    def kernel(out, nested, pair, colour, level, nothing, bias=100, *rest):
        out[0] = nested[0] + nested[1][0][1] + pair.count * pair.weight + level + bias + len(rest)
        if colour == Colour.BLUE and nothing is None:
            out[0] += 1000

    nested = (1, (np.array([0.0, 10.0]), 5))
    assert stored(kernel, np.float64, nested, Pair(2, 0.25), Colour.BLUE, Level.LOW, None) == 1108.5
    assert stored(kernel, np.float64, nested, Pair(2, 0.25), Colour.RED, Level.LOW, None, 0, 7, 7.0) == 10.5


def test_a_number_type_as_an_argument(target):
    @cuda.jit
    def kernel(out, dtype, value):
        cell = cuda.local.array(1, dtype)
        cell[0] = value
        out[0] = cell[0]

    assert [stored(kernel, "f8", dtype, 300.5) for dtype in (np.float32, types.int16, np.dtype("i2"))] == [
        300.5,
        300,
        300,
    ]
    assert len(kernel.overloads) == 2 and ".entry" in kernel.inspect_asm(kernel.signatures[0])


def test_host_arrays_and_records_are_copied_back(target):
    @cuda.jit
    def kernel(both, only_in, record):
        both[1] += only_in[0]
        only_in[0] = -1
        record.y = record.x + 1

    both, only_in, records = np.arange(6)[::2], np.array([5]), np.array([(1, 0.0)], [("x", "i1"), ("y", "f8")])
    kernel[1, 1](both, cuda.In(only_in), records[0])
    assert (list(both), list(only_in), records[0]["y"]) == ([0, 7, 4], [5], 2.0)


def test_layouts_and_alignment_get_their_own_code(target):
    @cuda.jit
    def corner(out, a):
        out[0] = a[1, 2]

    host = np.arange(24.0).reshape(4, 6)
    views = [cuda.to_device(host), cuda.to_device(np.asfortranarray(host)), cuda.to_device(host)[::-1, ::2]]
    assert [stored(corner, np.float64, view) for view in views] == [8, 8, 16]
    assert [signature[1].layout for signature in corner.signatures] == ["C", "F", "A"]
    packed = cuda.to_device(np.array([(0, 1.5), (0, 2.5)], [("pad", "u1"), ("value", "f8")]))
    kernel = cuda.jit(add_one)
    kernel[1, 2](packed["value"])
    assert list(packed.copy_to_host()["value"]) == [2.5, 3.5]
    assert not kernel.signatures[0][0].aligned


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("stored_as", [np.uint8, np.uint16, np.uint32])
def test_the_low_bits_of_a_float_are_stored_as_bits(target, source, stored_as):
    bits = np.dtype(f"u{source().itemsize}").type

    @cuda.jit
    def kernel(out, x):
        out[0] = source(x + x).view(bits)

    assert stored(kernel, stored_as, source(1.1)) == (source(1.1) * source(2)).view(bits).astype(stored_as)


@pytest.mark.parametrize(
    "value", [[1], "text", {}, object(), len, np.str_("a")], ids=lambda value: type(value).__name__
)
def test_other_objects_are_refused(value):
    with pytest.raises(TypeError, match="a kernel cannot take an argument of type"):
        stored(cuda.jit(store), np.int64, value)


def test_numbers_that_fit_no_type_are_refused():
    with pytest.raises(OverflowError, match="64 bits"):
        stored(cuda.jit(store), np.int64, 2**64)
    with pytest.raises(errors.TypingError, match="float128"):
        stored(cuda.jit(store), np.int64, np.longdouble(1))


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("float32", 0.1, np.float32(0.1)),
        ("float32", np.int8(-3), -3),
        ("float16", 1 + 2**-11 + 2**-40, 1 + 2**-10),
        ("int8", 200, 200),
        ("int64", np.int16(-2), -2),
        ("uint8", True, 1),
        ("boolean", 256, 1),
        ("complex64", 2, 2),
        ("complex128", np.complex64(1 + 2j), 1 + 2j),
        ("int32", Level.LOW, -3),
    ],
)
def test_arguments_are_converted_to_a_signature(declared, value, expected):
    kernel = cuda.jit(f"void(complex128[:], {declared})")(store)
    assert stored(kernel, np.complex128, value) == expected
    assert kernel.specialized and len(kernel.overloads) == 1


def test_optionals_and_pointers_in_a_signature():
    @cuda.jit(types.void(types.CPointer(types.int32), types.optional(types.int32)))
    def kernel(out, value):
        out[0] = -1 if value is None else value

    out = cuda.device_array(1, np.int32)
    for value, expected in ((7, 7), (None, -1)):
        kernel[1, 1](out.__cuda_array_interface__["data"][0], value)
        assert out[0] == expected


def test_the_nearest_signature_wins():
    @cuda.jit(["(f8[:], f4)", "(f8[:], f8)", "(f8[:], i8)"])
    def kernel(out, value):
        out[0] = 4 if isinstance(value, types.float32) else 8 if isinstance(value, types.float64) else -8

    assert [stored(kernel, "f8", value) for value in (np.float16(1), 1.0, np.int8(1), np.uint64(1))] == [4, 8, -8, 8]
    with pytest.raises(TypeError, match="Ambiguous overloading"):
        stored(cuda.jit(["(f8[:], i1)", "(f8[:], i2)"])(store), np.float64, 1)


@pytest.mark.parametrize(
    ("args", "why"),
    [
        ((np.zeros(2), 1), "argument 1 is float64"),
        ((np.zeros((2, 2), "f4"), 1), "argument 1 is"),
        ((np.zeros(2, "f4"), 1.5), "argument 2 is float64, not int32"),
        ((np.zeros(2, "f4"),), "takes 2 arguments, but 1"),
    ],
)
def test_arguments_that_fit_no_signature_are_refused(args, why):
    with pytest.raises(TypeError, match=f"(?s)No matching definition.*{why}"):
        cuda.jit("void(float32[::1], int32)")(store)[1, 1](*args)


def test_a_strided_array_is_not_taken_for_a_contiguous_one():
    with pytest.raises(TypeError, match="No matching definition"):
        cuda.jit("void(float64[::1])")(add_one)[1, 1](cuda.device_array(8)[::2])


def test_arrays_that_are_laid_out_as_declared_fit():
    @cuda.jit("void(uint8[::1, :])")
    def kernel(a):
        a[1, 0] = 255

    kernel[1, 1](column := np.zeros((2, 1), np.int8))
    assert column.tolist() == [[0], [-1]]


def test_forall_covers_every_task(target):
    kernel, a = cuda.jit(add_one), cuda.to_device(np.zeros(3001))
    kernel.forall(a.size)(a)
    kernel.forall(a.size, tpb=7)(a)
    kernel.forall(0)(a)
    assert (a.copy_to_host() == 2).all()
    with pytest.raises(ValueError, match="negative task count"):
        kernel.forall(-1)


def test_shapes_streams_and_shared_memory(target):
    @cuda.jit
    def kernel(out):
        out[0], out[1], out[2] = cuda.gridsize(3)
        out[3] = cuda.shared.array(0, np.int32).size

    out, stream = np.zeros(4, np.int64), cuda.stream()
    launch = kernel[[2, np.int32(3)], (4, 1, 2), stream, 64]
    assert (launch.griddim, launch.blockdim, launch.stream, launch.sharedmem) == ((2, 3, 1), (4, 1, 2), stream, 64)
    launch(out)
    stream.synchronize()
    assert list(out) == [8, 3, 2, 16]


@pytest.mark.parametrize(
    ("shape", "error", "text"),
    [
        (1, ValueError, "griddim and blockdim"),
        ((None, 1), ValueError, "was not specified"),
        (((1, 2, 3, 4), 1), ValueError, "1, 2 or 3 integers"),
        ((2.0, 1), TypeError, r"sequence of integers, got \[2.0\]"),
        ((0, 1), errors.LaunchError, "grid size along x is 0"),
        ((-1, 1), errors.LaunchError, "negative"),
        ((1, 2048), errors.LaunchError, "block size along x"),
        ((1, 1, 0, -1), errors.LaunchError, "shared memory"),
        ((1, 1, 0, 2**24), errors.LaunchError, "shared memory"),
        ((1, 1, "stream"), TypeError, "a stream must be"),
    ],
)
def test_bad_launch_shapes(shape, error, text):
    with pytest.raises(error, match=text):
        cuda.jit(add_one)[shape](np.zeros(1))


def test_calling_what_cannot_be_launched():
    with pytest.raises(ValueError, match="launch configuration was not specified"):
        cuda.jit(add_one)(np.zeros(1))
    with pytest.raises(RuntimeError, match="device function"):
        cuda.jit(device=True)(add_one)[1, 1](np.zeros(1))
    with pytest.raises(NotImplementedError, match="cuda.atomic.add cannot be called from host code"):
        cuda.atomic.add(np.zeros(1), 0, 1)
    with pytest.raises(errors.TypingError, match="missing the argument 'value'"):
        cuda.jit(store)[1, 1](np.zeros(1))


def test_decorator_errors():
    with pytest.raises(TypeError, match="void return type"):
        cuda.jit("int32(int32[:])")(add_one)
    with pytest.raises(TypeError, match="no option 'fastmaths'"):
        cuda.jit(fastmaths=True)
    with pytest.raises(TypeError, match="only a Python function"):
        cuda.jit(np.sqrt)
    with pytest.raises(errors.DeprecationError):
        cuda.jit(argtypes=[])
    with pytest.raises(ValueError, match="Got 4 launch bounds"):
        cuda.jit(launch_bounds=(1, 2, 3, 4))
    with pytest.raises(ValueError, match="max_registers must be a count"):
        cuda.jit(max_registers=-1)
    with pytest.warns(errors.NumbaInvalidConfigWarning):
        cuda.jit(debug=True)


def test_compile_errors_underline_the_source():
    @cuda.jit
    def mistyped(a):
        a[0.5] = 1

    @cuda.jit
    def unsupported(a):
        a[0] = {1: 2}[1]

    with pytest.raises(errors.TypingError, match=r"(?s)test_jit.py:\d+:\d+.*a\[0.5\] = 1.*\^"):
        mistyped[1, 1](np.zeros(1))
    with pytest.raises(errors.UnsupportedError, match=r"\{1: 2\}"):
        unsupported[1, 1](np.zeros(1))
    assert not mistyped.overloads


def test_a_small_grid_is_warned_of_once():
    kernel, a = cuda.jit(add_one), cuda.device_array(1)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for blocks in (1, 1, 128):
            kernel[blocks, 1](a)
    assert [(each.category, each.filename) for each in seen] == [(errors.NumbaPerformanceWarning, __file__)]


class Overheated(Exception):
    pass


def test_debug_kernels_raise_on_the_host(target):
    @cuda.jit(device=True)
    def check(value):
        if value == 5:
            raise Overheated("too hot", 451)

    @cuda.jit(debug=True, opt=False)
    def kernel(a):
        check(a[cuda.grid(1)])
        assert a[0] >= 0

    with pytest.raises(Overheated) as caught:
        kernel[2, 3](np.arange(6))
    line = check.py_func.__code__.co_firstlineno + 3
    text = f"In function 'check', file {__file__}, line {line}, tid=[0, 0, 2] ctaid=[0, 0, 1]: too hot"
    assert caught.value.args == (text, 451)
    with pytest.raises(AssertionError, match="In function 'kernel'"):
        kernel[1, 1](np.array([-1]))
    kernel[1, 3](np.arange(6))


def test_globals_are_frozen_until_recompile(monkeypatch):
    @cuda.jit
    def kernel(out):
        out[0] = SCALE

    monkeypatch.setitem(globals(), "SCALE", 3)
    assert stored(kernel, np.int64) == 3
    monkeypatch.setitem(globals(), "SCALE", 4)
    assert stored(kernel, np.int64) == 3
    kernel.recompile()
    assert stored(kernel, np.int64) == 4


def test_specialize_and_disable_compile():
    kernel, a = cuda.jit(add_one), np.zeros(2)
    special = kernel.specialize(a)
    assert special is kernel.specialize(types.float64[::1]) and not kernel.overloads
    special[1, 2](a)
    assert list(a) == [1, 1]
    with pytest.raises(RuntimeError, match="already specialized"):
        special.specialize(a)
    kernel.compile("void(int32[:])")
    kernel.disable_compile()
    with pytest.raises(RuntimeError, match="Compilation disabled"):
        kernel.compile("void(int64[:])")
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 1](a)


def test_a_device_function_with_a_signature_may_call_itself():
    @cuda.jit("int64(int64)", device=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @cuda.jit
    def kernel(out):
        out[0] = fibonacci(10)

    assert stored(kernel, np.int64) == 55
    assert fibonacci.nopython_signatures == [types.int64(types.int64)]


def test_extensions_rewrite_arguments():
    finished = []

    class Unwrap:
        def prepare_args(self, ty, val, stream, retr):
            if isinstance(val, dict):
                retr.append(lambda: finished.append(stream))
                return types.float32, val["value"]
            return ty, val

    kernel = cuda.jit(extensions=[Unwrap()])(store)
    assert stored(kernel, np.float64, {"value": 0.1}) == np.float32(0.1)
    assert finished == [0]


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs Numba")
def test_numbas_types_helpers_and_errors(run_python):

    run_python(
        """
        import numba, numpy as np
        from numba.extending import overload, register_jitable
        from keelback import cuda

        @numba.njit
        def double(x):
            return 2 * x

        @register_jitable
        def triple(x):
            return 3 * x

        def which(x): ...

        @overload(which, target="cpu")
        def on_the_host(x):
            return lambda x: 1000

        @overload(which, target="cuda")
        def in_a_kernel(x):
            if isinstance(x, numba.types.Integer):
                return lambda x: 100

        @cuda.jit(numba.void(numba.int64[:]))
        def kernel(a):
            a[0] = double(a[0]) + triple(a[0]) + which(a[0])

        kernel[1, 1](a := np.ones(1, np.int64))
        assert a[0] == 105 and kernel.signatures == [(numba.int64[:],)]
        try:
            cuda.jit("void(float32)")(lambda x: x[0])
        except numba.core.errors.TypingError:
            pass
        else:
            raise SystemExit("no error")
        """
    )


@pytest.mark.parametrize("device", [False, True])
def test_a_function_may_have_the_name_of_the_error_record(device):
    def keelback_error(a):
        if a[0]:
            raise KeyError("set")

    keelback_error.__qualname__ = "keelback_error"
    named = cuda.jit(device=device, debug=True, opt=False)(keelback_error)
    kernel = cuda.jit(debug=True, opt=False)(lambda a: named(a)) if device else named
    kernel[1, 1](np.zeros(1))
    with pytest.raises(KeyError, match="set"):
        kernel[1, 1](np.ones(1))
