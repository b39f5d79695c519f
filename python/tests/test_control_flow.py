"""Random branches, loops and barriers give what Python gives when it runs the threads in turns.

KEELBACK_TEST_SEEDS sets how many kernels are tried.
"""

import itertools
import os
import random
from types import SimpleNamespace

import numpy as np
import pytest
from keelback import cuda

pytestmark = pytest.mark.usefixtures("target")

BLOCKS, THREADS = 2, 21
SEEDS = range(int(os.environ.get("KEELBACK_TEST_SEEDS", "24")))


class Writer:
    """Writes a kernel. `u` and `v` are the same for all threads that reach a barrier; `a`, `b` and `p` are not."""

    def __init__(self, seed, barriers):
        self.random = random.Random(seed)
        self.barriers = barriers
        self.loops = itertools.count()

    def number(self, names):
        name = self.random.choice(names)
        return self.random.choice(
            [name, f"data[{name} % 64]", f"({name} + {self.random.randrange(9)})", f"data[-1 - {name} % 7]"]
        )

    def condition(self, names):
        test = f"{self.number(names)} % {self.random.randrange(2, 6)} {self.random.choice(['==', '!=', '>'])} 1"
        return (
            test
            if self.random.random() < 0.7
            else f"{test} {self.random.choice(['and', 'or'])} {self.condition(names)}"
        )

    def block(self, depth, uniform, together, loop=None):
        lines = [
            line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, uniform, together, loop)
        ]
        return [f"    {line}" for line in lines]

    def statement(self, depth, uniform, together, loop):
        """`together` says that all live threads get here at once; `loop` that they also go round the loop together."""
        pick, anything = self.random.choice, [*uniform, "a", "b", "t", "p"]
        kind = pick(
            ["assign"] * 3
            + ["store", "step", "jump", "wait", "wait"]
            + ["if", "if", "for", "while"] * (2 if depth else 0)
        )
        stays = together and self.random.random() < 0.6
        names = uniform if stays or self.random.random() < 0.3 and not together else anything
        if kind == "if":
            otherwise = ["else:", *self.block(depth - 1, uniform, stays, loop)] if self.random.random() < 0.5 else []
            return [f"if {self.condition(names)}:", *self.block(depth - 1, uniform, stays, loop), *otherwise]
        if kind in ("for", "while"):
            k, limit = f"k{next(self.loops)}", f"{self.number(names)} % 4"
            head = [f"for {k} in range({limit}):"]
            if kind == "while":
                head = [
                    f"{k} = 0",
                    "while True:",
                    f"    {k} += 1",
                    f"    if {k} > {limit} or {k} > 3:",
                    "        break",
                ]
            return [
                *head,
                *self.block(depth - 1, [*uniform, k], stays, stays),
                *([f"b += {k}"] if kind == "while" else []),
            ]
        if kind == "jump":
            if loop is not None and (stays or not loop or self.barriers != "exchange"):
                return [f"if {self.condition(names)}:", f"    {pick(['break', 'continue'])}"]
            return [f"if {self.number(anything)} % 11 == 0:", "    out[i, 0] = a + b", "    return"]
        if kind == "wait" and self.barriers == "anywhere":
            return ["cuda.syncthreads()"]
        if kind == "wait" and self.barriers == "exchange" and together:
            return [
                "ring[t] = a",
                "cuda.syncthreads()",
                f"b += ring[(t + {self.number(uniform)}) % {THREADS}]",
                "cuda.syncthreads()",
            ]
        if kind == "store":
            return [f"out[i, 1] = (out[i, 1] + {self.number(anything)}) % 1009"]
        if kind == "step":
            return [f"a += line[p % 200] + line[t - {self.number(uniform)} % 9]", f"p += {self.number(names)} % 3"]
        target = pick(["u", "v"]) if stays else pick(["a", "b"])
        return [f"{target} = ({self.number(names)} * 3 + {self.number(names)}) % 1009"]

    def kernel(self):
        start = ["t, i = cuda.threadIdx.x, cuda.grid(1)", "a, b, p, u, v = i, 1, i + 0, n, cuda.blockIdx.x + 0"]
        if self.barriers == "exchange":
            start += [f"ring = cuda.shared.array({THREADS}, np.int64)", "ring[t] = 0", "cuda.syncthreads()"]
        body = [line for _ in range(3) for line in self.block(3, ["u", "v"], True)]
        return "\n".join(
            [
                "def kernel(data, line, n, out):",
                *(f"    {line}" for line in start),
                *body,
                "    out[i, 0] = a + b + p + u + v",
            ]
        )


def run_in_turns(source, *arguments):
    """Each thread is a generator that yields at its barriers."""
    source = source.replace("cuda.syncthreads()", "yield").replace("kernel(", "kernel(cuda, ") + "\n    yield"
    names = {"np": np}
    exec(source, names)
    for block in range(BLOCKS):
        shared = SimpleNamespace(array=lambda *_, ring=np.zeros(THREADS, np.int64): ring)  # noqa: B008
        places = [
            SimpleNamespace(
                threadIdx=SimpleNamespace(x=t),
                blockIdx=SimpleNamespace(x=block),
                shared=shared,
                grid=lambda _, i=block * THREADS + t: i,
            )
            for t in range(THREADS)
        ]
        list(itertools.zip_longest(*(names["kernel"](place, *arguments) for place in places)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernel(seed):
    barriers = ["none", "exchange", "none", "anywhere"][seed % 4]
    source = Writer(seed, barriers).kernel()
    rng = np.random.default_rng(seed)
    inputs = (rng.integers(0, 100, 64), rng.integers(0, 100, 200).astype(np.int32), 5)
    expected = np.zeros((BLOCKS * THREADS, 2), np.int64)
    out = cuda.to_device(expected)
    run_in_turns(source, *inputs, expected)
    names = {"cuda": cuda, "np": np}
    exec(source, names)
    cuda.jit(names["kernel"])[BLOCKS, THREADS](*inputs, out)
    np.testing.assert_array_equal(out.copy_to_host(), expected, source)
