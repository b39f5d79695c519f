"""The expected values are what Numba 0.61.2 gives."""

import numpy as np
import pytest
from keelback import cuda
from keelback.cuda import random

DRAWS = [16068790786133125830, 0.4541151821613312, 0.8666136625394562, 0.3560832738876343, 0.6168423117293171]


def draw_each_kind(states, index, integers, floats):
    integers[0] = random.xoroshiro128p_next(states, index)
    floats[0] = random.xoroshiro128p_uniform_float32(states, index)
    floats[1] = random.xoroshiro128p_uniform_float64(states, index)
    floats[2] = random.xoroshiro128p_normal_float32(states, index)
    floats[3] = random.xoroshiro128p_normal_float64(states, index)


def check_draws(draw, states):
    integers, floats = np.zeros(1, np.uint64), np.zeros(4)
    draw(states, 2, integers, floats)
    assert [int(integers[0]), *floats[:2]] == DRAWS[:3]
    np.testing.assert_allclose(floats[2:], DRAWS[3:], rtol=1e-6)


@pytest.mark.parametrize(
    "seed, start, third",
    [(1, 0, (809817624983272012, 15258973161149853818)), (-5, 1000, (16662986223113295885, 15709099248965769164))],
)
def test_starting_states(seed, start, third):
    assert random.create_xoroshiro128p_states(3, seed, start).copy_to_host()[2].item() == third


def test_a_far_subsequence_continues_the_one_before():
    near, far = (random.create_xoroshiro128p_states(4, 9, 2**63 + more).copy_to_host() for more in (-3, 0))
    assert near[3] == far[0]


def test_draws_in_a_kernel(target):
    check_draws(cuda.jit(draw_each_kind)[1, 1], random.create_xoroshiro128p_states(3, seed=1))


@pytest.mark.filterwarnings("error")
def test_draws_on_the_host():
    check_draws(draw_each_kind, random.create_xoroshiro128p_states(3, seed=1).copy_to_host())


def test_a_kernel_can_seed_and_jump_for_itself(target):
    @cuda.jit
    def start(states, seed):
        me = cuda.grid(1)
        random.init_xoroshiro128p_state(states, me, seed)
        for _ in range(me):
            random.xoroshiro128p_jump(states, me)

    states = np.zeros(5, random.xoroshiro128p_dtype)
    start[1, 5](states, 77)
    np.testing.assert_array_equal(states, random.create_xoroshiro128p_states(5, 77).copy_to_host())


def test_bad_states_are_refused():
    assert random.create_xoroshiro128p_states(0, 1).size == 0
    with pytest.raises(TypeError, match="xoroshiro128p_dtype"):
        random.init_xoroshiro128p_states(cuda.device_array(4, np.complex128), 1)
    with pytest.raises(ValueError, match="negative"):
        random.create_xoroshiro128p_states(4, 1, -1)


def test_a_uniform_float32_stays_below_one(target):
    def kernel(out):
        out[0] = random.uint64_to_unit_float32(np.uint64(2**64 - 1))

    cuda.jit(kernel)[1, 1](out := np.zeros(1))
    assert out[0] == np.nextafter(np.float32(1), np.float32(0))
