"""Kernels so large that the compiler takes its quicker ways give the same values as small ones."""

import numpy as np
import pytest
from keelback import cuda

pytestmark = [pytest.mark.usefixtures("target"), pytest.mark.filterwarnings("ignore:Grid size", "ignore:Host array")]

# Each is repeated with `k` counting up, as often as takes it past one of the limits.
SHAPES = {
    "blocks": ("if b[{k} % 7] > x % 5: x += {k}", 800),
    "one block": ("x = (x * 3 + b[{k} % 7]) & 1023", 1100),
    "loops": ("for j in range(n): x = (x + b[j] * {k}) & 1023", 270),
    "comparisons": ("if n != {k}: x += {k}", 420),
    "exits": ("a[i] = x = x + b[{k} % 7]\nif x > 150 + i: return", 120),
    "slices": ("a[i:i + 1] += {k}; x += a[i]", 30),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_large_kernel_does_what_python_does(shape):
    statement, count = SHAPES[shape]
    lines = ["i = cuda.grid(1)", "x = a[i]", *"\n".join(statement.format(k=k) for k in range(count)).splitlines()]
    scope = {"cuda": cuda}
    exec("\n    ".join(["def kernel(a, b, n):", *lines, "a[i] = -x"]), scope)
    want, b = np.arange(11), np.array([3, 1, 4, 1, 5, 0, 2])
    got = want.copy()
    cuda.jit(scope["kernel"])[1, got.size](got, b, 5)
    for thread in range(want.size):
        scope["cuda"] = type("Thread", (), {"grid": lambda _, thread=thread: thread})
        scope["kernel"](want, b, 5)
    np.testing.assert_array_equal(got, want)
