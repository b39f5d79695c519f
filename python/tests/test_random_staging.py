"""Random contractions, row loops and contended atomics give the same bits in a hot variant as without optimisation.

Sizes are ragged, arrays may be strided or overlap, and the data has NaNs. Set SEEDS for a longer run.
"""

import math
import os
import random

import numpy as np
import pytest
from keelback import cuda

pytestmark = pytest.mark.filterwarnings("ignore:Grid size")
SEEDS = range(int(os.environ.get("SEEDS", "12")))


class Case:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.choose = self.random.choice
        self.dtype = self.choose([np.float32, np.float32, np.float64, np.int32])
        self.is_float = self.dtype is not np.int32

    def data(self, *shape):
        values = (self.rng.standard_normal(shape) * 4).astype(self.dtype)
        if self.is_float and self.random.random() < 0.3:
            values.flat[self.rng.integers(values.size, size=2)] = np.nan, -0.0
        return values

    def on_device(self, host, layout):
        if layout == "strided":
            return cuda.to_device(np.repeat(host, 2, axis=-1))[..., ::2]
        return cuda.to_device(np.asfortranarray(host) if layout == "F" else host)

    def guarded(self, inside, outside, lines):
        if self.choose([True, False]):
            return [f"if {outside}: return", *lines]
        return [f"if {inside}:", *["    " + line for line in lines]]

    def check(self, monkeypatch, lines, launch, hosts, alias=None):
        """Gives whether the hot variant has a grid of its own."""
        source = "\n    ".join([f"def kernel({', '.join(hosts)}):", *lines])
        scope = {"cuda": cuda, "np": np, "math": math, "T": self.dtype}
        exec(source, scope)
        layouts = [self.choose(["C", "C", "C", "C", "F", "strided"]) for _ in hosts]

        def run(mode, **options):
            monkeypatch.setenv("KEELBACK_SPECIALIZE", mode)
            arrays = dict(zip(hosts, map(self.on_device, hosts.values(), layouts), strict=True))
            arrays.update({name: arrays[same] for name, same in (alias or {}).items()})
            kernel = cuda.jit(**options)(scope["kernel"])
            kernel[launch](*arrays.values())
            # Which NaN an operation gives is not defined.
            results = [np.ascontiguousarray(array.copy_to_host()) for array in arrays.values()]
            return kernel, [np.where(result != result, 99, result).tobytes() for result in results]

        (_, want), (kernel, got) = run("0"), run("hot")
        assert got == want, f"{launch} {layouts} {[(a.shape, a.dtype) for a in hosts.values()]}\n{source}"
        return any(variant["rearranged"] for code in kernel.overloads.values() for variant in code.variants)


def contraction(case, monkeypatch):
    choose = case.choose
    (m, n), k = choose([(37, 45), (70, 33), (64, 64), (120, 127), (60, 125), (5, 200)]), choose([17, 32, 41, 70])
    a, left = choose([(case.data(m, k), "a[i, k]"), (case.data(k, m), "a[k, i]"), (case.data(m, k), "a[i][k - 1]")])
    b, right = choose([(case.data(k, n), "b[k, j]"), (case.data(n, k), "b[j, k]"), (case.data(n, k), "b[-1 - j, k]")])
    body = choose(
        [
            [f"t += {left} * {right}"],
            [f"t += {left} * {right} * w[k]"],
            [f"d = {left} - {right}", "t += d * d"],
            [f"t = min(t, {left} + {right})"],
            [f"t += abs({left}) * T({right} > 0) + T(k)"],
            [f"d = {left} * {right}", "if d > t: t, at = d, k"],
            [f"t += {left} * {right}", "if t > 90: break"],
            [f"out[i, j] += {left} * {right}"],
        ]
    )
    loop = choose(["w.size", "w.size", "2, w.size", "0, w.size, 2", "w.size - 1, -1, -1", "min(i, w.size)"])
    first = choose(["t = T(0)", "t = out[i, j]", "t = T(i - j)", "out[i, j] = 1; t = T(0)"])
    last = choose(["out[i, j] += t + at", "out[i, j] += t * cuda.threadIdx.y + cuda.blockIdx.x + cuda.gridDim.y"])
    inner = [first, "at = -1", f"for k in range({loop}):", *["    " + line for line in body], last]
    more = choose(["", "", " and j <= i", " and (i + j) % 3 > 0"])
    inside = f"i < out.shape[0] and j < out.shape[1]{more}"
    order, block = choose(["j, i", "i, j"]), choose([(32, 8), (16, 16), (10, 3), (1, 64)])
    extents = (n, m) if order == "j, i" else (m, n)
    # A grid may also be too small for the arrays.
    grid = tuple(max(1, -(-extent // size) - choose([0, 0, 0, 1])) for extent, size in zip(extents, block, strict=True))
    lines = [f"{order} = cuda.grid(2)", *case.guarded(inside, f"not ({inside})", inner)]
    return case.check(monkeypatch, lines, (grid, block), {"a": a, "b": b, "w": case.data(k), "out": case.data(m, n)})


def row_loops(case, monkeypatch):
    choose = case.choose
    m, n = choose([(37, 300), (70, 64), (8, 1100), (33, 20), (100, 513)])
    shape, at = choose([((m, n), "i, k"), ((m, n), "i, k"), ((n, m), "k, i")])
    scale = "math.exp((v - t) / T(99))" if case.is_float else "(v ^ T(t))"
    steps = [
        ["t += v"],
        ["t += v * w[k]"],
        ["t = max(t, v)"],
        [f"u += {scale}"],
        ["u = T(u // 2) + v", "t += u"],
        ["if v > u: u, at = v, k"],
        [f"out[{at}] = (v - t) * w[k] + u"],
        [f"out[{at}] += v + at"],
        ["t += v", f"out[{at}] = t"],
        ["t += v", "if t > 30: break"],
    ]
    inner = [choose(["t = T(0)", f"t = a[{at.replace('k', '0')}]", "t = sums[i]"]), "u, at = T(1), -1"]
    for _ in range(choose([1, 1, 2, 3])):
        inner.append(f"for k in range({choose(['w.size', 'w.size', '1, w.size', '0, w.size, 3'])}):")
        inner += ["    " + line for line in [f"v = a[{at}]", *choose(steps[:8] * 3 + steps)]]
        inner += choose([[], [], ["t = T(t * 3)"], ["sums[i] = u"]])
    inner.append(choose(["sums[i] = t + u + at", "sums[i] += t - u + cuda.threadIdx.x + at"]))
    block = choose([32, 256, 7])
    lines = ["i = cuda.grid(1)", *case.guarded("i < sums.size", "i >= sums.size", inner)]
    hosts = {"a": case.data(*shape), "w": case.data(n), "out": case.data(*shape), "sums": case.data(m)}
    return case.check(monkeypatch, lines, (-(-m // block), block), hosts, choose([None, None, None, {"out": "a"}]))


def atomics(case, monkeypatch):
    choose = case.choose
    n, dtype = choose([1, 1000, 4099]), choose([case.dtype, np.int64, np.uint32])
    kinds = ["add", "add", "max", "min", *(["sub"] if np.dtype(dtype).kind == "f" else ["and_", "or_", "xor"])]

    def update():
        # Whole numbers have one sum in any order.
        array, index = choose([("cells", "0"), ("cells", "-1"), ("bins", "(v % 5, i % 7)"), ("bins", "(1, v % 7 - 7)")])
        kind = kind_of.setdefault((array, index if array == "cells" else ""), choose(kinds))
        call = f"cuda.atomic.{kind}({array}, {index}, {choose(['v', '1', 'v + i % 4'])})"
        forms = [[call], [call], [f"if v > {choose([3, 99])}: {call}"], ["for _ in range(v % 3):", "    " + call]]
        return choose([*forms, ["r = v", "while r > 4:", "    r -= 3", "    if r == 9: break", "    " + call]])

    kind_of = {}
    inner = ["v = x[i]", *[line for _ in range(choose([1, 2, 3])) for line in update()]]
    inner += choose([[], ["seen[i] = cuda.blockIdx.x + 100 * cuda.blockIdx.y + cuda.gridDim.x"]])
    block = choose([(32, 1), (100, 1), (16, 4), (5, 1)])
    first = ["j, row = cuda.grid(2)", "i = row * cuda.gridsize(2)[0] + j"]
    if choose([True, False]):
        grid, lines = (-(-n // (3 * math.prod(block))), 3), case.guarded("i < x.size", "i >= x.size", inner)
    else:
        step = "cuda.gridsize(2)[0] * cuda.gridsize(2)[1]"
        grid, lines = (3, 2), [f"for i in range(i, x.size, {step}):", *["    " + line for line in inner]]
    whole = {"cells": (3,), "bins": (5, 7)}
    hosts = {name: case.rng.integers(1, 9, shape).astype(dtype) for name, shape in whole.items()}
    hosts |= {"x": case.rng.integers(1, 20, n, np.int32), "seen": np.zeros(n, np.int32)}
    return case.check(monkeypatch, first + lines, (grid, block), hosts)


@pytest.mark.parametrize("family", [contraction, row_loops, atomics])
def test_hot_variants_agree(family, monkeypatch):
    rearranged = [family(Case(seed), monkeypatch) for seed in SEEDS]
    if os.environ.get("KEELBACK_TARGET") != "opencl":
        assert sum(rearranged) >= len(SEEDS) // 4
