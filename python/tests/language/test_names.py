"""Other names of NumPy's objects, and the hints that a wrong name gets."""

import collections
import math
import operator
import re
import subprocess
import sys

import numpy as np
import pytest
from keelback import cuda, errors

KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]


def kernel_of(statement, **names):
    names |= {"np": np, "math": math, "operator": operator, "cuda": cuda}
    exec(f"def kernel(a):\n    {statement}", names)
    return cuda.jit(names["kernel"])


def complaint(statement):
    try:
        cuda.compile_ptx(kernel_of(statement).py_func, "void(float64[::1])")
    except errors.NumbaError as error:
        return str(error)
    return ""


def aliases(kind):
    names = collections.defaultdict(list)
    for name, value in vars(np).items():
        if isinstance(value, kind) and not name.startswith("_"):
            names[id(value)].append(name)
    return [group for group in names.values() if len(group) > 1]


def call_of(name):
    ufunc = getattr(np, name)
    is_real = any(loop.startswith("d") for loop in ufunc.types)
    operands = ["1.5" if "cosh" in name else "0.75", "2.0"] if is_real else ["7", "2"]
    return f"np.{name}({', '.join(operands[: ufunc.nin])})"


def test_a_ufunc_works_under_each_of_its_names(target):
    calls = [call_of(name) for group in aliases(np.ufunc) for name in group]
    out = np.zeros(len(calls))
    kernel_of("; ".join(f"a[{at}] = {call}" for at, call in enumerate(calls)))[1, 1](out)
    np.testing.assert_allclose(out, [eval(call) for call in calls], rtol=1e-12)


def test_the_command_line_knows_the_same_names(tmp_path):
    expressions = [call_of(name) for group in aliases(np.ufunc) for name in group]
    expressions += ["np.float_(1)", "np.Inf", "np.NaN", "np.NINF", "np.cfloat(1).real", "np.math.sqrt(2)"]
    expressions += ["np.permute_dims(a)[0]", "operator.__add__(1, 2)", "operator.__and__(1, 2)"]
    body = "".join(f"    a[0] += {expression}\n" for expression in expressions)
    (tmp_path / "k.py").write_text(f"import operator\nimport numpy as np\ndef kernel(a):\n{body}")
    command = [*KEELBACK, "compile", "k.py", "--sig", "void(f8[::1])", "--emit", "typed"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_name_that_the_program_adds_to_numpy_means_its_value(target, monkeypatch):
    for name, value in [("root", np.sqrt), ("real_number", float), ("one_half", 0.5)]:
        monkeypatch.setattr(np, name, value, raising=False)
    out = np.zeros(1)
    kernel_of("a[0] = np.root(np.real_number(9)) + np.one_half")[1, 1](out)
    assert out[0] == 3.5


@pytest.mark.parametrize(("owner", "value"), [("np", np), ("math", math), ("a", np.zeros(1))])
def test_no_real_name_is_taken_for_a_misspelling(owner, value):
    for name in dir(value):
        if name.islower() and not name.startswith("_") and callable(getattr(value, name, None)):
            assert "did you mean" not in complaint(f"a[0] = {owner}.{name}(a, a, a, a, a)"), name


@pytest.mark.parametrize(
    ("expression", "hint"),
    [
        ("np.arcsn(1)", "arcsin"),
        ("np.flaot32(1)", "float32"),
        ("a.szie", "size"),
        ("np.histogramm(a)", None),
        ("a.tolst()", None),
        ("a.repaet(2)", None),
    ],
)
def test_a_hint_names_only_what_works(expression, hint):
    message = complaint(f"a[0] = {expression}")
    assert message and re.findall(r"did you mean '(\w+)'", message) == ([hint] if hint else [])
