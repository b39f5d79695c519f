"""Random array expressions have NumPy's shapes, dtypes and values. `KEELBACK_TEST_EXPRESSIONS` says how many to try."""

import os
import random

import numpy as np
import pytest
from kernels import on_device

IN_A_KERNEL = 5
DTYPES = [np.bool_, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.float32, np.float64]
SHAPES = {"a": 3, "b": (2, 3), "c": (2, 1), "d": (2, 2, 3), "e": 1}
LEAVES = [*SHAPES, "a[::-1]", "d[1]", "np.array([2, 0, 1])", "np.ones(3, np.int16)", "np.array([x for x in a])"]


def expression(choose, depth):
    """Of small whole numbers, so that no rounding decides a comparison. Its last axis has 1 or 3 elements."""
    if depth == 0:
        return choose(LEAVES)
    x, y, z = (expression(choose, choose([0, depth - 1])) for _ in range(3))
    return choose(
        [
            f"({x} {choose(['+', '*', '+', '*', '<', '=='])} {y})",
            f"({x} {choose(['+', '-', '*', '//', '%'])} {choose(['2', '3.0', 'np.float32(2)', 'np.int8(3)'])})",
            f"np.{choose(['minimum', 'maximum', 'logical_or'])}({x}, {y})",
            f"np.where({x} > 1, {y}, {z})",
            f"np.{choose(['abs', 'sort', 'copy', 'flip'])}({x})",
            f"{x}.{choose(['sum', 'max', 'argmin'])}(axis={choose([0, -1])}, keepdims=True)",
            choose([f"{x}.cumsum(axis=-1)", f"{x}.clip(1, 2.5)", f"({x} + (e + e).mean())"]),
            choose([f"{x}[..., ::-1]", f"{x}[..., [0, -1, 0]]", f"(({x} * a) @ np.outer(a, b[0]))"]),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("KEELBACK_TEST_EXPRESSIONS", "20")) // IN_A_KERNEL))
def test_random_expressions(seed):
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    arrays = {name: numbers.integers(0, 4, shape).astype(choose(DTYPES)) for name, shape in SHAPES.items()}
    texts = [expression(choose, 3) for _ in range(IN_A_KERNEL)]
    with np.errstate(all="ignore"):
        wanted = [eval(text, {"np": np, **arrays}) for text in texts]
    lines = [f"def kernel(is_alike, outs, {', '.join(arrays)}):"]
    for at, text in enumerate(texts):
        lines += [
            f"    found, out = {text}, outs[{at}]",
            f"    is_alike[{at}] = found.dtype == out.dtype and found.shape == out.shape",
            f"    if is_alike[{at}]:",
            "        for index in np.ndindex(out.shape):",
            "            out[index] = found[index]",
        ]
    names = {"np": np}
    exec("\n".join(lines), names)
    outs = tuple(np.zeros(each.shape, each.dtype) for each in wanted)
    is_alike, outs, *_ = on_device(names["kernel"], np.zeros(IN_A_KERNEL, bool), outs, *arrays.values())
    for text, has_type, found, right in zip(texts, is_alike, outs, wanted, strict=True):
        assert has_type, f"{text} is not {right.dtype}{right.shape}"
        if right.dtype.kind == "f":
            np.testing.assert_allclose(found, right, rtol=8 * np.finfo(right.dtype).eps, err_msg=text)
        else:
            np.testing.assert_array_equal(found, right, err_msg=text)
