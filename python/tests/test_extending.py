"""Overloads, and how the target tree chooses among them."""

import threading

import numpy as np
import pytest
from keelback import cuda, errors, types
from keelback.extending import (
    current_target,
    overload,
    overload_attribute,
    overload_method,
    register_jitable,
    target_override,
)

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")


def run(function, *args):
    out = np.zeros(2)
    cuda.jit(function)[1, 1](out, *args)
    return list(out)


def overloaded(**values):
    """A function that gives each target's value on that target."""

    def function(): ...

    def register(target, value):
        overload(function, target=target)(lambda: None if value is None else lambda: value)

    for target, value in values.items():
        register(target, value)

    def kernel(out):
        out[0] = function()

    return kernel


def test_a_chooser_sees_types_and_keywords(target):
    def total(a, start=0): ...

    @overload(total)
    def choose(a, start=0):
        if isinstance(a, types.Array):
            return lambda a, start=0: start + a[0] + a[1]
        return lambda a, start=0: start + a

    def kernel(out, a):
        out[0] = total(a, start=10)
        out[1] = total(a[1])

    assert run(kernel, np.array([1.0, 2.0])) == [13, 2]


def test_the_nearest_target_wins(target):
    assert run(overloaded(generic=1, cuda=2, gpu=3, cpu=4))[0] == {"cuda": 2, "cpu": 4}.get(target, 3)
    assert run(overloaded(generic=1, cuda=None, gpu=None, cpu=None))[0] == 1


def test_cuda_is_the_last_resort_elsewhere(target):
    assert run(overloaded(cuda=2))[0] == 2


def test_an_overload_for_another_target_is_an_error():
    with pytest.raises(errors.UnsupportedError, match="no overload for the target cuda, only for cpu"):
        cuda.compile_ptx(overloaded(cpu=1), "(f8[:],)")


def test_literals_and_refusals():
    def width(n): ...

    @overload(width)
    def choose(n):
        if not isinstance(n, types.IntegerLiteral):
            raise errors.TypingError("n must be a constant")
        doubled = 2 * n.literal_value
        return lambda n: doubled

    def constant(out):
        out[0] = width(21)

    def variable(out, n):
        out[0] = width(n)

    assert run(constant)[0] == 42
    with pytest.raises(errors.TypingError, match=r"(?s)n must be a constant.*width\(n\)"):
        run(variable, 1)


@pytest.mark.parametrize("raised", [ZeroDivisionError, KeyboardInterrupt])
def test_a_choosers_own_failure_is_kept(raised):
    def broken(): ...

    @overload(broken)
    def choose():
        raise raised

    with pytest.raises((errors.TypingError, KeyboardInterrupt)) as caught:
        run(lambda out: broken())
    assert isinstance(caught.value.__cause__ or caught.value, raised)


def test_methods_attributes_and_library_functions(target):
    @overload_method(types.Array, "scaled_first")
    def choose_method(a, factor):
        return lambda a, factor: a[0] * factor

    @overload_attribute(types.float64, "halved")
    def choose_attribute(x):
        return lambda x: x / 2

    @overload(np.ptp)
    def choose_ptp(a):
        return lambda a: a[1] - a[0]

    def kernel(out, a):
        out[0] = a.scaled_first(3).halved
        out[1] = np.ptp(a)

    assert run(kernel, np.array([5.0, 9.0])) == [7.5, 4]


def test_register_jitable(target):
    @register_jitable
    def square(x):
        return x * x

    @register_jitable(fastmath=True, inline="always")
    def fourth(x):
        return square(square(x))

    def kernel(out):
        out[0] = fourth(3)

    assert run(kernel)[0] == fourth(3) == 81


def test_the_current_target(target):
    seen = []

    def probe(): ...

    overload(probe)(lambda: seen.append(current_target()) or (lambda: None))
    with target_override("gpu"):
        thread = threading.Thread(target=lambda: seen.append(current_target()))
        thread.start()
        thread.join()
        run(lambda out: probe())
        assert current_target() == "gpu"
    assert (seen[0], set(seen[1:]), current_target()) == ("cpu", {target}, "cpu")


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(errors.NonexistentTargetError, match="generic, cpu, gpu, cuda"):
        overload(len, target="tpu")
    with pytest.raises(errors.NonexistentTargetError), target_override("tpu"):
        pass


def test_each_constant_gets_its_own_overload_only_if_the_chooser_looks_at_it(target):
    def squared(n): ...

    def plain(n): ...

    asked = []

    @overload(squared, prefer_literal=True)
    def _(n):
        result = sum(each.literal_value**2 for each in getattr(n, "types", [n]))
        return lambda n: result

    @overload(plain)
    def _(n):
        asked.append(n)
        return lambda n: n

    @cuda.jit
    def kernel(out):
        out[:] = squared(2), squared(3), squared((1, 2)), squared((1, 3)), plain(4), plain(5)

    out = np.zeros(6)
    kernel[1, 1](out)
    assert out.tolist() == [4, 9, 5, 10, 4, 5] and asked == [types.int64]
