import math

import numpy as np
import pytest
from keelback import cuda
from keelback.cuda import bf16, fp16, libdevice
from kernels import values

pytestmark = pytest.mark.usefixtures("target")

ALL = 0xFFFFFFFF


def test_positions():
    @cuda.jit
    def f(out):
        x, y, z = cuda.grid(3)
        t, b = cuda.threadIdx, cuda.blockIdx
        out[x, y, z] = t.x + 10 * t.y + 100 * b.z, cuda.gridsize(2)[1] * cuda.gridDim.z, cuda.laneid + cuda.warpsize

    out = np.zeros((4, 6, 2, 3), np.int64)
    f[(2, 2, 2), (2, 3, 1)](out)
    x, y, z = np.indices(out.shape[:3])
    np.testing.assert_array_equal(out, np.stack([x % 2 + y % 3 * 10 + z * 100, x * 0 + 12, x % 2 + y % 3 * 2 + 32], -1))


def test_shared_memory_and_counting_barriers():
    @cuda.jit
    def f(out):
        fixed, dynamic = cuda.shared.array(64, np.int32), cuda.shared.array(0, np.float64)
        t = cuda.threadIdx.x
        fixed[t], dynamic[t] = t, t / 2
        count = cuda.syncthreads_count(t % 3 == 0)
        out[t] = fixed[63 - t], dynamic[-1 - t], count, cuda.syncthreads_and(t), cuda.syncthreads_or(t == 9)

    out = np.zeros((64, 5))
    f[1, 64, 0, 512](out)
    assert out.tolist() == [[63 - t, (63 - t) / 2, 22, 0, 1] for t in range(64)]


def test_warp_operations():
    @cuda.jit
    def f(out):
        t = cuda.threadIdx.x
        out[t, :2] = cuda.shfl_sync(ALL, t * 1.5, 3), cuda.shfl_up_sync(ALL, np.int8(-t), 2)
        out[t, 2:4] = cuda.shfl_down_sync(ALL, t << 40, 1), cuda.shfl_xor_sync(ALL, t + 2j * t, 1).imag
        out[t, 4:8] = cuda.ballot_sync(ALL, t < 3), cuda.all_sync(ALL, t), cuda.any_sync(ALL, t), cuda.eq_sync(ALL, 1)
        out[t, 8:] = np.uint32(cuda.match_any_sync(ALL, t // 16)), cuda.match_all_sync(ALL, 2.5)[1], cuda.lanemask_lt()

    out = np.zeros((32, 11))
    f[1, 32](out)
    moved = [[4.5, -(t - 2 if t > 1 else t), min(t + 1, 31) << 40, 2 * (t ^ 1)] for t in range(32)]
    assert out.tolist() == [[*moved[t], 7, 0, 1, 1, 0xFFFF << t // 16 * 16, 1, (1 << t) - 1] for t in range(32)]


def test_atomics():
    @cuda.jit
    def f(floats, ints, counters):
        i = cuda.grid(1)
        cuda.atomic.add(floats, (0, 0), 0.5)
        cuda.atomic.sub(floats, (0, -1), 1)
        cuda.atomic.nanmax(floats, (1, 0), i)
        cuda.atomic.min(floats, (1, 1), math.nan if i == 5 else -i)
        cuda.atomic.max(ints, 0, i)
        cuda.atomic.or_(ints, 1, 1 << i % 8)
        cuda.atomic.xor(ints, 2, i)
        cuda.atomic.and_(ints, 3, ~(1 << i % 4))
        if cuda.atomic.cas(ints, 4, 0, 7) == 0 or cuda.atomic.exch(ints, 5, 3) == 99:
            cuda.atomic.add(ints, 6, 1)
        cuda.atomic.inc(counters, 0, 9)
        cuda.atomic.dec(counters, 1, 9)

    floats, ints = np.array([[0, 0], [np.nan, 0]], np.float32), np.array([0, 0, 0, 255, 0, 0, 0], np.int32)
    counters = np.zeros(2, np.uint32)
    f[3, 41](floats, ints, counters)
    assert floats.tolist() == [[61.5, -123], [122, -122]]
    assert ints.tolist() == [122, 255, 123, 240, 7, 3, 1]
    assert counters.tolist() == [3, 7]


def test_bit_counts_and_libdevice():
    def f(out, word):
        out[:7] = (
            cuda.popc(word),
            cuda.clz(word),
            cuda.ffs(word),
            cuda.ffs(0),
            cuda.brev(word),
            cuda.selp(word, 1, 2.5),
            cuda.cbrt(-8.0),
        )
        out[7:] = (
            cuda.fma(2, 3.0, 4),
            libdevice.fadd_ru(1, 2.0**-30) > 1,
            libdevice.mulhi(1 << 30, 16),
            *libdevice.frexp(12),
        )

    assert values(f, np.uint32(12), count=12) == [2, 28, 3, 0, 0x30000000, 1, -2, 10, 1, 4, 0.75, 4]


def test_only_a_uint64_is_reversed_in_64_bits():
    def f(out):
        i = cuda.grid(1) + 3
        out[:] = cuda.brev(i) >> 28, cuda.brev(np.uint64(i)) >> 60

    assert values(f, count=2) == [12, 12]


def test_numbas_counts_of_zeros():
    numbers = pytest.importorskip("numba.cpython.unsafe.numbers")

    def f(out, n):
        out[:] = numbers.leading_zeros(n), numbers.trailing_zeros(n), numbers.trailing_zeros(np.int8(n << 8))

    assert values(f, np.int16(12), count=3) == [12, 2, 8]


def test_cache_hints():
    def f(out, small, halves):
        cuda.stcg(small, 0, -5)
        cuda.stwt(halves, -1, 1.5)
        out[:] = cuda.ldcv(small, 0), cuda.ldca(halves, 1)

    assert values(f, np.zeros(1, np.int8), np.zeros(2, np.float32), count=2) == [-5, 1.5]


def test_float16():
    def f(out, a, b):
        out[:6] = a + b, a * b, a / b, fp16.hfma(a, b, a), fp16.hsqrt(b), math.floor(b)
        out[6:] = fp16.__hadd_sat(a, b), fp16.hlt(a, b), fp16.__half2int_ru(b), fp16.__half_as_short(fp16.hneg(a))

    a, b = np.float16(0.1), np.float16(3.3)
    fused = np.float16(float(a) * float(b) + float(a))
    assert values(f, a, b, count=10) == [a + b, a * b, a / b, fused, np.sqrt(b), 3, 1, 1, 4, (-a).view(np.int16)]


def test_directed_rounding_to_16_bits():
    def f(out, x, n):
        out[:4] = fp16.__float2half_rd(-x), fp16.__float2half_ru(x), fp16.__float2half_rz(x), fp16.__ll2half_rz(n)
        out[4:7] = bf16.int64_to_bfloat16_rn(n), bf16.int64_to_bfloat16_rd(n), bf16.float32_to_bfloat16_ru(-x)
        out[7:] = bf16.bfloat16(x) * bf16.bfloat16(3), bf16.bfloat16_to_int8_rz(bf16.bfloat16(300))

    # Just above the midpoint of two bfloat16s, by less than a float64 can tell.
    n = 2**60 + 2**52 + 1
    found = values(f, np.float32(1 + 2**-12), n, count=9)
    assert found == [-1 - 2**-10, 1 + 2**-10, 1, 65504, 2**60 + 2**53, 2**60, -1, 3, 127]


def test_grid_sync(target):
    if target == "opencl":
        pytest.skip("OpenCL cannot wait for a whole launch")

    @cuda.jit
    def f(a, out):
        i = cuda.grid(1)
        a[i] = i
        cuda.cg.this_grid().sync()
        out[i] = a[-1 - i]

    out = np.zeros(128)
    f[4, 32](np.zeros(128), out)
    assert out.tolist() == list(range(127, -1, -1))


def test_inline_ptx(target):
    def f(out, x):
        out[0] = cuda.inline_ptx("mul.hi.u32 $0, $1, $1;", np.uint32, x)

    if target == "cuda":
        assert values(f, np.uint32(3 << 16), count=1) == [9]
    else:
        with pytest.raises(Exception, match=f"not available on the target '{target}'"):
            values(f, np.uint32(1), count=1)


def test_atomics_on_local_arrays(target):
    if target == "opencl":
        pytest.skip("OpenCL has no atomics on private memory")

    @cuda.jit(device=True)
    def bump(a):
        return cuda.atomic.add(a, 0, 2)

    def kernel(out, n):
        whole, real = cuda.local.array(4, np.uint32), cuda.local.array(2, np.float64)
        whole[:], real[:] = 5, (np.nan, 1)
        cuda.atomic.inc(whole, 0, 5), cuda.atomic.dec(whole, 1, 9), cuda.atomic.cas(whole, 2, 5, 8)
        cuda.atomic.max(whole, 3, 0xFFFFFFFF), cuda.atomic.nanmin(real, 0, 3), cuda.atomic.sub(real, 1, 0.5)
        out[6] = bump(real if n else out[7:])
        out[:4], out[4:6] = whole, real

    assert values(kernel, 1, count=8) == [0, 4, 8, 0xFFFFFFFF, 5, 0.5, 3, 0]
    assert values(kernel, 0, count=8) == [0, 4, 8, 0xFFFFFFFF, 3, 0.5, 0, 2]


def test_an_impossible_alignment_is_a_value_error():
    with pytest.raises(ValueError, match="power of 2"):
        cuda.compile_ptx(lambda: cuda.local.array(1, np.int8, alignment=24)[0], (), device=True)
