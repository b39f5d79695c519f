"""The types that expressions get, which are Numba's, and what is said when they get none."""

import math
import textwrap

import numpy as np
import pytest
from keelback import cuda, errors, types
from kernels import type_of

# Expression | the types of a, b and c | its type
RULES = """
a + b | i4 i4 | int64
a + b | u1 u1 | uint64
a - b | u8 i8 | int64
a * b | b1 b1 | int64
a & b | b1 b1 | bool
a / b | i1 i1 | float64
a << b | u1 i8 | uint64
a >> b | i4 u8 | int64
a + b | f4 i2 | float32
a + b | f4 u2 | float64
a + b | f2 i1 | float16
a + b | f2 u1 | float32
a // b | f2 f2 | float32
a ** b | f4 i8 | float32
a ** b | i4 f4 | float64
a * b | c8 f4 | complex64
a * b | c8 i4 | complex128
a * 2 | f4 | float64
a ** 2 | f4 | float32
a ** 2 | f2 | float32
max(a if b else None, 1) | i4 b1 | int64
min(a, b) | u8 i4 | int64
max(a, b) | u8 i4 | uint64
np.iinfo(a).max | u4 | int64
np.iinfo(a).max | u8 | uint64
b"ACGT"[a] | i8 | uint8
a * np.float32(2) | f4 | float32
a + 1 | u8 | int64
a >> 1 | u4 | uint64
-a | u4 | uint64
~a | b1 | bool
a if c else b | i4 i4 b1 | int32
a if c else b | i1 u1 b1 | int16
a if c else b | i4 u8 b1 | float64
a if c else b | f4 u2 b1 | float32
a if c else b | f2 u1 b1 | float16
a if a > 0 else 0 | f4 | float64
a and b | i4 f4 | float64
max(a, 0) | i4 | int64
min(a, b) | f4 f4 | float32
abs(a) | c8 | float32
int(a) | i4 | int32
float(a) | f4 | float32
round(a) | f4 | int64
round(a, 2) | f4 | float32
math.floor(a) | f4 | float32
math.sqrt(a) | i2 | float64
math.pow(a, 2) | f4 | float64
math.sin(a) | f2 | float16
math.tan(a) | f2 | float32
cuda.threadIdx.x | | int32
cuda.grid(1) | | int64
cuda.ffs(a) | i8 | uint32
range(a)[0] | i4 | int32
range(0, a)[0] | i4 | int64
range(a, b)[0] | u4 u1 | uint64
"""


@pytest.mark.parametrize("rule", RULES.strip().splitlines())
def test_rule(rule):
    expression, operands, expected = (part.strip() for part in rule.split("|"))
    assert type_of(expression, *(getattr(types, name) for name in operands.split()), math=math) == expected


@pytest.mark.parametrize(
    "view, layout", [("a[1:]", "C"), ("a[0]", "C"), ("a[::2]", "A"), ("a[:, 0]", "A"), ("a[:, 1:]", "A"), ("a.T", "F")]
)
def test_layouts_of_views(view, layout):
    assert type_of(view, types.float32[:, ::1]).endswith(f", {layout})")


FROZEN = np.zeros(3)

# The body of a kernel of `a` (float32[:]) and `n` (int32), with "!" after the line at fault, and what is said of it.
FAULTS = [
    ("a[0] = a + None #!", "unsupported operand types for +: float32[:] and none"),
    ("a[1.5] = 0 #!", "an index must be an integer"),
    ("a[0, 1] = 0 #!", "too many indices"),
    ("a[0] = 1j #!", "cannot convert complex128 to float32"),
    ("x = a\nif n:\n    x = 1.5 #!\na[0] = x", "cannot unify"),
    ("while n:\n    total += 1 #!\n    a[0] = total", "'total' is used before it is assigned"),
    ("a[0] = (1, a)[n] #!", "needs a constant index"),
    ("a[0] = math.sqr(2) #!", "did you mean 'sqrt'"),
    ("a[0] = a.shap[0] #!", "did you mean 'shape'"),
    ("cuda.shared.array(n, a.dtype) #!", "must be constant integers"),
    ("cuda.shared.array((2, -1), a.dtype) #!", "the negative number -1"),
    ("cuda.grid(4) #!", "was given 4"),
    ("cuda.local.array(1 << 30, a.dtype) #!", "may take at most"),
    ("FROZEN[0] = 1 #!", "readonly"),
    ("cuda.atomic.xor(a, 0, 1) #!", "does not work on an array of float32"),
    ("a[0] = np.kron(a, a)[0] #!", "not supported in kernels"),
    ("a[0] = sum(n) #!", "int32 cannot be iterated over"),
    ("a[0] = n + (1 << 70) #!", "does not fit in 64 bits"),
    ("same = identity(lambda: n) #!\nn = 2\na[0] = identity(same)", "returns an inner function that it was given"),
    ("raise ValueError(n) #!", "must be constants"),
    ("a[0] = later #!\nlater = 1", "'later' is used before it is assigned"),
    ("a[0] = next(a) #!", "takes an iterator"),
]


@pytest.mark.parametrize("body, message", FAULTS)
def test_a_fault_is_shown_at_its_line(body, message, tmp_path):
    source, path = "def kernel(a, n):\n" + textwrap.indent(body, "    "), tmp_path / "faulty.py"
    path.write_text(source)
    names = {"np": np, "math": math, "cuda": cuda, "FROZEN": FROZEN, "identity": cuda.jit(lambda x: x)}
    exec(compile(source, path, "exec"), names)
    with pytest.raises(errors.TypingError) as caught:
        cuda.compile_ptx(names["kernel"], (types.float32[:], types.int32))
    line = source[: source.index("#!")].count("\n") + 1
    assert message in str(caught.value)
    assert f"faulty.py:{line}:" in str(caught.value)


def test_float64_warning_names_the_line():
    def kernel(a):
        a[0] = a[1] * np.float32(2)
        a[2] = a[3] * 2.0

    with pytest.warns(errors.NumbaWarning, match=r"(?s)becomes float64.*a\[3\] \* 2\.0") as caught:
        cuda.jit("void(float32[:])", warn_float64=True)(kernel)
    assert len(caught) == 1
