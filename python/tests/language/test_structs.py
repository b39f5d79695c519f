"""Users' own types."""

import numpy as np
import pytest
from keelback import cuda, errors, extending, types
from keelback.cuda import cgutils
from kernels import values

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")


class Sample:
    def __init__(self, weight, tag):
        self.weight, self.tag = weight, tag


class SampleType(types.Type): ...


class PairType(types.Type): ...


sample, pair = SampleType("Sample"), PairType("Pair")
extending.typeof_impl.register(Sample)(lambda value, context: sample)
extending.make_attribute_wrapper(SampleType, "weight", "mass")
extending.type_callable(Sample)(lambda context: lambda weight, tag: sample)
extending.overload_method(SampleType, "scaled")(lambda self, by: lambda self, by: sample(self.tag, self.weight * by))


@extending.register_model(SampleType)
class SampleModel(extending.models.StructModel):
    def __init__(self, dmm, fe_type):
        super().__init__(dmm, fe_type, [("tag", types.int8), ("weight", types.float64)])


@extending.register_model(PairType)
class PairModel(extending.models.StructModel):
    def __init__(self, dmm, fe_type):
        super().__init__(dmm, fe_type, [("first", sample), ("z", types.complex64), ("flag", types.boolean)])


@extending.lower_builtin(Sample, types.Float, types.Integer)
def lower_sample(context, builder, sig, args):
    made = cgutils.create_struct_proxy(sig.return_type)(context, builder)
    made.weight, made.tag = args
    return made._getvalue()


def test_members_methods_and_constructors(target):
    @cuda.jit(device=True)
    def heavier(a, b):
        return a if a.weight > b.weight else b

    def kernel(out, x):
        best = heavier(Sample(x, 3), sample(weight=1, tag=4))
        out[:] = best.tag, best.mass, best.scaled(2).weight

    assert values(kernel, 2.5, count=3) == [3, 2.5, 5]
    assert values(kernel, 0.5, count=3) == [4, 1, 2]


def test_arrays_of_structs_are_laid_out_as_in_c(target):
    @cuda.jit
    def kernel(out):
        i = cuda.threadIdx.x
        block, own = cuda.shared.array(4, pair), cuda.local.array((2, 2), sample)
        own[:] = Sample(i / 2, -i)
        before = own[1, 1]
        own[1, 1] = Sample(9.0, 9)
        block[i] = pair(before, i * 1j, i & 1)
        cuda.syncthreads()
        other = block[3 - i]
        out[i] = other.first.tag, other.first.weight, other.z.imag, other.flag, own.itemsize, block.itemsize

    out = np.zeros((4, 6))
    kernel[1, 4](out)
    assert out.tolist() == [[-j, j / 2, j, j & 1, 16, 32] for j in (3, 2, 1, 0)]


def test_an_object_is_passed_by_its_attributes_or_by_a_handler(target):
    class Handler:
        def prepare_args(self, ty, value, **_):
            return (ty, (value.tag + 1, value.weight)) if isinstance(value, Sample) else (ty, value)

    def kernel(out, given, last):
        out[:] = given.tag, given.weight, last

    assert values(kernel, Sample(1.5, -2), 7, count=3) == [-2, 1.5, 7]
    assert values(kernel, Sample(1.5, -2), 7, count=3, extensions=[Handler()]) == [-1, 1.5, 7]
    with pytest.raises(TypeError, match="the members of argument 2 are"):
        values(kernel, Sample(None, -2), 7, count=3)


def test_what_needs_llvmlite_names_the_alternative():
    def total(a, b): ...

    extending.type_callable(total)(lambda context: lambda a, b: a)
    extending.lower_builtin(total, types.Float, types.Float)(lambda context, builder, sig, args: builder.fadd(*args))
    extending.lower_getattr(SampleType, "half")(lambda context, builder, ty, value: None)
    clock = extending.intrinsic(lambda context: None)
    for function in (lambda x: total(x, x), lambda x: Sample(x, 1).half, lambda x: clock()):
        with pytest.raises(errors.UnsupportedError, match=r"(?s)llvmlite.*extending.overload.*inline_ptx.*lambda x"):
            cuda.compile_ptx(function, "(f8,)", device=True)


def test_a_member_cannot_be_assigned():
    def kernel(x):
        cuda.local.array(1, sample)[0].weight = x

    with pytest.raises(errors.TypingError, match="make a new one"):
        cuda.compile_ptx(kernel, "(f8,)")


def test_structs_and_iterators_in_a_kernel_with_debug_information():
    def kernel(out, x):
        made, items = Sample(x, 3), iter((4, 5))
        own = cuda.local.array(1, sample)
        own[0] = made
        out[:] = own[0].weight, next(items), next(items)

    assert values(kernel, 2.5, count=3, debug=True, opt=False) == [2.5, 4, 5]
    assert "debug_info" in cuda.compile_ptx(kernel, "(f8[:], f8)", debug=True, opt=False)[0]
