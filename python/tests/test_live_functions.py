"""Functions as programs really make them, and the values that their names stand for."""

import ast
import collections
import enum
import functools
import linecache
import math
import operator
import runpy
import types
from math import sqrt as root

import numpy as np
import pytest
from keelback import cuda
from keelback.errors import TypingError


def result(function, count=1, dtype=np.float64):
    out = np.zeros(count, dtype)
    cuda.jit(function)[1, 1](out)
    return out.tolist()


def test_a_factory_makes_a_kernel_for_each_value(target):
    def factory(step, combine):
        def kernel(out):
            out[0] = (lambda: combine(step, 2))()

        return kernel

    assert result(factory(3, operator.mul)) == [6]
    assert result(factory(0.5, max)) == [2]
    assert result(factory(7, cuda.jit(lambda a, b, c=10: a - b + c, device=True))) == [15]


class Colour(enum.IntEnum):
    RED = 3


Point = collections.namedtuple("Point", "x y")
settings = types.ModuleType("settings")
settings.inner = types.SimpleNamespace(scale=np.float32(0.1), gpu=cuda, maths=math)
TABLE = np.arange(6, dtype=">i2").reshape(2, 3).T
ORIGIN, WINDOW = Point(1, (2.5, Colour.RED)), slice(1, None)


def test_globals_of_every_kind(target):
    def kernel(out):
        out[0] = settings.inner.scale * np.float32(3)
        out[1] = settings.inner.gpu.blockDim.x + settings.inner.maths.floor(root(17))
        out[2] = TABLE[2, 1] + TABLE[WINDOW][0, 0]
        out[3] = ORIGIN.x + ORIGIN.y[0] + ORIGIN[1][1]

    assert result(kernel, 4) == [np.float32(0.1) * np.float32(3), 5, 6, 6.5]


def test_cuda_as_a_parameter(target):
    @cuda.jit(device=True)
    def width(gpu, options):
        return gpu.blockDim.x + options.inner.gpu.gridsize(1)

    def kernel(out):
        out[0] = width(cuda, settings)

    assert result(kernel) == [2]


def test_functions_without_source(target):
    space = {"OFFSET": 4}
    exec("def made(out):\n    out[0] = OFFSET + len(out)", space)
    assert result(space["made"]) == [5]

    # A rewritten tree keeps the name and the lines of a file that says something else.
    tree = ast.parse("def made(out):\n    while out[0] < 5:\n        out[0] += 2")
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node.value == 2:
            node.value = 4
        node.lineno = node.end_lineno = 1
        node.col_offset = node.end_col_offset = 0
    exec(compile(tree, __file__, "exec"), space)
    assert result(space["made"]) == [8]


@pytest.mark.parametrize("frontend", ["bytecode", "source"])
def test_an_edited_file_does_not_change_the_function(target, frontend, tmp_path, monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", frontend)
    path = tmp_path / "edited.py"
    path.write_text("def kernel(out):\n    out[0] = 1\n")
    kernel = runpy.run_path(str(path))["kernel"]
    path.write_text("def kernel(out):\n    out[0] = 2\n")
    assert result(kernel) == [1]


@pytest.mark.parametrize("frontend", ["bytecode", "source"])
def test_lambdas_on_one_line(target, frontend, monkeypatch):
    monkeypatch.setenv("KEELBACK_FRONTEND", frontend)
    first, second = map(cuda.jit, (lambda x: x + 1, (lambda: lambda x: x * 10)()))

    def kernel(out):
        out[0] = first(1) + second(2)

    assert result(kernel) == [22]


def test_an_assert_that_pytest_has_rewritten(target):
    def kernel(out):
        out[0] = 1
        assert out[0] == 2 and len(out), "stops here"
        out[0] = 3

    with pytest.raises(AssertionError, match="'kernel': stops here"):
        result(kernel)


def test_exceptions_keep_their_classes_and_arguments(target):
    class Own(Exception):
        pass

    space = {"Own": Own}
    exec("def made(n):\n    assert n != 1, 'one'\n    if n == 2:\n        raise Own('two', 2) from None", space)
    kernel = cuda.jit(space["made"], debug=True, opt=False)
    kernel[1, 1](0)
    with pytest.raises(AssertionError, match="one"):
        kernel[1, 1](1)
    with pytest.raises(Own, match="two"):
        kernel[1, 1](2)


def test_a_notebook_cell_is_shown_in_messages(monkeypatch):
    name, text, space = "<cell 3>", "def kernel(out):\n    out[0] = missing\n", {}
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
    exec(compile(text, name, "exec"), space)
    with pytest.raises(TypingError, match=r"(?s)<cell 3>:2:14.*out\[0\] = missing"):
        result(space["kernel"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [1], "it is a list; make it a tuple"),
        (lambda: 1 << 200, "it has more than 64 bits"),
        (lambda: functools.reduce(lambda pair, _: (pair, pair), range(30), 0), "passes the limits"),
        (lambda: np.array([None]), "Unsupported dtype"),
    ],
)
def test_a_global_of_no_use_matters_only_if_it_is_reached(make, message):
    value, wanted = make(), False

    def kernel(out):
        out[0] = value[0] if wanted else 1

    assert result(kernel) == [1]
    wanted = True
    with pytest.raises(TypingError, match=f"kernels cannot use 'value': .*{message}"):
        result(kernel)


def test_calls_that_double_at_each_level_stay_calls():
    def double(inner):
        return cuda.jit(lambda x: inner(inner(x)), device=True)

    doubled = functools.reduce(lambda inner, _: double(inner), range(40), cuda.jit(lambda x: x * x + 1))

    def kernel(out):
        out[0] = doubled(out[0])

    compiled = cuda.jit("void(f8[:])")(kernel)
    assert compiled.inspect_ir("typed", compiled.signatures[0]).count("\n") < 20_000


def test_a_long_chain_of_device_functions(target):
    def link(inner):
        return cuda.jit(lambda x: inner(x) + 1, device=True)

    chain = abs
    for _ in range(150):
        chain = link(chain)

    def kernel(out):
        out[0] = chain(out[0] - 2)

    assert result(kernel) == [152]
