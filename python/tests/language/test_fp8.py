"""The 8-bit floats, against tables that are worked out from the formats' definitions."""

import math

import numpy as np
import pytest
from keelback import cuda, errors
from keelback.cuda import fp8

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")

# The type, its bits of fraction, its bias, and the code of its largest number.
FORMATS = [(fp8.fp8_e4m3, 3, 7, 0x7E), (fp8.fp8_e5m2, 2, 15, 0x7B)]
TO_ZERO, UP = 1, 2


def magnitudes(fraction, bias, count):
    fields = (divmod(code, 1 << fraction) for code in range(count))
    return np.array([math.ldexp(low / (1 << fraction) + (high > 0), max(high, 1) - bias) for high, low in fields])


def mapped(function, inputs, dtype):
    function, out = cuda.jit(function, device=True), np.zeros(len(inputs), dtype)

    @cuda.jit
    def kernel(inputs, out):
        for i in range(out.size):
            out[i] = function(inputs[i])

    kernel[1, 1](np.asarray(inputs), out)
    return out


@pytest.mark.parametrize(("ty", "fraction", "bias", "largest"), FORMATS)
def test_every_number_and_every_tie(target, ty, fraction, bias, largest):
    # One more than there are, which is where numbers overflow to.
    table = magnitudes(fraction, bias, largest + 2)
    ties, below = (table[:-1] + table[1:]) / 2, np.arange(largest + 1)
    x = np.concatenate([table[:-1], np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [5e-324, 1e300, np.inf]])
    codes = np.concatenate([below, below, below + below % 2, below + 1, [0, largest + 1, largest + 1]])
    both, kind = np.concatenate([x, -x]), fp8.fp8_interpretation_t(ty is fp8.fp8_e5m2)

    unsaturated = mapped(lambda x: fp8.cvt_double_to_fp8(x, fp8.saturation_t.NOSAT, kind), both, np.uint8)
    assert unsaturated.tolist() == [*codes, *(codes | 0x80)]
    nearest = table[np.minimum(codes, largest)]
    assert mapped(lambda x: ty(x), both, np.float64).tobytes() == np.concatenate([nearest, -nearest]).tobytes()
    assert np.isnan(mapped(lambda x: np.float16(ty(x)), [np.nan], np.float32)).all()


def test_scales(target):
    x = np.array([0, 2.0**-130, 2.0**-127, 1, -1.5, np.nextafter(4, 5), 2.0**127, 1.5 * 2.0**127, np.inf, np.nan])
    up = [0, 0, 0, 127, 128, 130, 254, 254, 254, 255]
    assert mapped(lambda x: fp8.fp8_e8m0(x).__x, x, np.uint8).tolist() == up
    assert mapped(lambda x: fp8.cvt_double_to_e8m0(x, 0, UP), x, np.uint8).tolist() == [*up[:7], 255, 255, 255]
    down = mapped(lambda x: fp8.cvt_double_to_e8m0(x, 1, TO_ZERO), x, np.uint8)
    assert down.tolist() == [0, 0, 0, 127, 127, 129, 254, 254, 254, 255]
    np.testing.assert_array_equal(
        mapped(lambda x: np.float64(fp8.fp8_e8m0(x)), x, np.float64), [*(2.0 ** (n - 127) for n in up[:-1]), np.nan]
    )
    whole = [3, -(2**60), 2**60 + 1, -(2**63)]
    assert mapped(lambda n: fp8.fp8_e8m0(n).__x, whole, np.uint8).tolist() == [129, 187, 188, 190]
    raw = mapped(lambda code: fp8.cvt_e8m0_to_bf16raw(code).x, [0, 127, 255], np.uint16)
    assert raw.tolist() == [0x40, 0x3F80, 0x7FFF]
    with pytest.raises(ValueError, match="cudaRoundZero or cudaRoundPosInf"):
        mapped(lambda x: fp8.cvt_float_to_e8m0(x, 0, 0), x, np.uint8)


@pytest.mark.parametrize("integer", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint64])
def test_integers_are_clamped(target, integer):
    x, limits = [-57344.0, -2.5, 3.5, 256, 57344], np.iinfo(integer)
    expected = [min(max(int(each), limits.min), limits.max) for each in x]
    assert mapped(lambda x: integer(fp8.fp8_e5m2(x)), x, np.float64).tolist() == expected


def test_packed_forms_and_arrays(target):
    @cuda.jit
    def kernel(x, out):
        kept = cuda.shared.array(2, cuda.fp8.fp8_e4m3)
        kept[0], kept[1] = x, cuda.fp8.fp8_e4m3()
        four = fp8.fp8x4_e4m3(cuda.float32x4(x, -2, 1000, 0))
        back = cuda.float32x4(four)
        pair = cuda.fp8.cvt_float2_to_fp8x2(cuda.float32x2(1, 2), cuda.fp8.saturation_t.SATFINITE, 1)
        out[:] = np.float32(kept[0]), np.float32(kept[1]), back.x, back.y, back.z, four.__x, pair

    out = np.zeros(7)
    kernel[1, 1](1.13, out)
    assert out.tolist() == [1.125, 0, 1.125, -2, 448, 0x007EC039, 0x403C]


def test_what_does_not_convert():
    with pytest.raises(errors.TypingError, match="expected a vector such as float32x2"):
        mapped(lambda x: fp8.fp8x2_e4m3(x).__x, [1.0], np.uint16)
    with pytest.raises(errors.TypingError, match="cannot convert"):
        mapped(lambda x: fp8.fp8_e4m3(x * 1j), [1.0], np.float32)
