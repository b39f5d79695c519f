"""Ways to run a function as a kernel of one thread."""

import copy
import warnings

import numpy as np
from keelback import cuda


def on_device(function, *arguments, **options):
    """Copies of the arguments after the function has run on them."""
    arguments = copy.deepcopy(arguments)
    cuda.jit(function, **options)[1, 1](*arguments)
    return arguments


def values(function, *arguments, count, dtype=np.float64, **options):
    """What the function writes to its first parameter, an array of `count` elements."""
    return on_device(function, np.zeros(count, dtype), *arguments, **options)[0].tolist()


def as_in_python(*arguments, rtol=0.0):
    """Decorates a function, and checks that it leaves its arrays as it does when Python runs it."""

    def check(function):
        expected = copy.deepcopy(arguments)
        with np.errstate(all="ignore"):
            function(*expected)
        changed = False
        for before, found, wanted in zip(arguments, on_device(function, *arguments), expected, strict=True):
            if isinstance(wanted, np.ndarray):
                changed |= before.tobytes() != wanted.tobytes()
                if rtol:
                    np.testing.assert_allclose(found, wanted, rtol=rtol)
                else:
                    np.testing.assert_array_equal(found, wanted)
        assert changed, "the function writes nothing, so nothing was checked"

    return check


def device(function):
    """A device function that Python can call too."""

    class Both:
        py_func = staticmethod(function)
        targetoptions = {}  # noqa: RUF012

        def __call__(self, *arguments, **keywords):
            return function(*arguments, **keywords)

    return Both()


def type_of(expression, *types, **names):
    """The name of the type of an expression in `a`, `b` and `c`."""
    function = eval(f"lambda {', '.join('abc'[: len(types)])}: {expression}", {"np": np, "cuda": cuda, **names})
    return str(cuda.compile_ptx(function, types, device=True)[1])


def as_in_numpy(expression, **arrays):
    """Checks the shape, the dtype and the values of an expression on named arguments."""
    function = eval(f"lambda {', '.join(arrays)}: {expression}", {"np": np})
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        wanted = np.asarray(function(*copy.deepcopy(list(arrays.values()))))
    compiled, dtype = cuda.jit(function, device=True), wanted.dtype

    def kernel(out, facts, *arguments):
        found = np.asarray(compiled(*arguments))
        facts[0] = found.dtype == dtype
        for axis, extent in enumerate((*found.shape, -1)):
            facts[1 + axis] = extent
        for position in range(min(found.size, out.size)):
            out[position] = found.flat[position]

    found, facts, *_ = on_device(kernel, np.zeros(wanted.size, dtype), np.full(6, -1), *arrays.values())
    assert facts[0], f"{expression} is not of {dtype}"
    assert tuple(facts[1:][facts[1:] >= 0]) == wanted.shape, expression
    if dtype.kind in "fc":
        slack = 200 * np.finfo(dtype).eps if dtype.itemsize > 2 else 4e-3
        np.testing.assert_allclose(found, wanted.ravel(), rtol=slack, atol=slack, err_msg=expression)
    else:
        np.testing.assert_array_equal(found, wanted.ravel(), err_msg=expression)
