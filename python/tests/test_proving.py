"""`keelback prove` on patterns that are right and wrong in known ways. It needs Z3."""

import importlib.util
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("z3"), reason="needs the wheel z3-solver")
KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]
PATTERN = """from keelback import passes

@passes.pattern("{root}")
def rewrite(op, rewriter):
    new, operands = rewriter.create, op.operands
    if {unless}:
        return passes.decline("it does not apply")
    rewriter.replace(op, {result})
"""


@pytest.fixture
def prove(tmp_path):
    def run(root, result, source, *words, unless="False", status=0):
        name = "kernel.mlir" if "func.func" in source else "kernel.py"
        (tmp_path / name).write_text(source)
        (tmp_path / "rewrite.py").write_text(PATTERN.format(root=root, result=result, unless=unless))
        command = [*KEELBACK, "prove", name, "--load", "rewrite.py", "--pass", "rewrite", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def kernel(dtype, *lines):
    header = f'from keelback import cuda\nimport math\n@cuda.jit("void({dtype}[::1], {dtype}, {dtype})")\n'
    return header + "def kernel(out, x, y):\n" + "".join(f"    {line}\n" for line in lines)


def function(ty, *lines):
    return f"func.func @f(%c: i1, %x: {ty}, %y: {ty}) -> {ty} {{\n" + "\n".join(lines) + f"\nreturn %r : {ty}\n}}"


def test_a_right_pattern_is_proved(prove):
    source = kernel("int64", "out[0] = x * 2")
    report = prove("arith.muli", 'new("arith.addi", operands[0], operands[0])', source)
    assert "kernel.py:5:14: rewrite on arith.muli : i64: proved\n" in report


def test_a_wrong_pattern_is_refuted_with_its_inputs_and_both_results(prove):
    report = prove("kern.floordiv", 'new("arith.divsi", *operands)', kernel("int64", "out[0] = x // 7"), status=1)
    assert "'rewrite' is refuted" in report and "kernel.py:5:14" in report
    x = int(report.split("%x = ")[1].split()[0])
    assert f"the old result is {x // 7}, and the new one is {-(-x // 7)}." in report


@pytest.mark.parametrize(
    ("guard", "status"), [("if x >= 0:", 0), ("if x >= -1:", 1), ("for x in range(y):", 0), ("if 0 < y < x:", 0)]
)
def test_what_is_known_at_the_op_counts(prove, guard, status):
    source = kernel("int64", guard, "    out[0] += x // 7")
    report = prove("kern.floordiv", 'new("arith.divsi", *operands)', source, status=status)
    assert ("%x = -1" if status else "1 proved") in report


def test_a_division_that_may_be_undefined_is_refuted(prove):
    source = function("i8", "%r = kern.floordiv unsigned %x, %y : i8")
    report = prove("kern.floordiv", 'new("arith.divui", *operands)', source, status=1)
    assert "%y = 0" in report and "the new one is undefined behaviour" in report


def test_poison_must_not_spread(prove):
    source = function("i1", "%no = arith.constant false", "%r = arith.select %c, %x, %no : i1")
    report = prove("arith.select", 'new("arith.andi", operands[0], operands[1])', source, status=1)
    assert "%x = poison" in report and "the old result is false, and the new one is poison" in report


@pytest.mark.parametrize(("flags", "status"), [("", 1), ("overflow<nsw>", 0)])
def test_overflow_flags_count(prove, flags, status):
    lines = [
        "%two = arith.constant 2 : i16",
        f"%m = arith.muli %x, %two {flags} : i16",
        "%r = arith.divsi %m, %two : i16",
    ]
    report = prove("arith.divsi", "operands[0].producer.operands[0]", function("i16", *lines), status=status)
    assert ("1 refuted" if status else "1 proved") in report


@pytest.mark.parametrize(("flags", "status"), [("none", 1), ("contract", 1), ("nsz", 0), ("fast", 0)])
def test_adding_zero_needs_nsz(prove, flags, status):
    source = function("f32", "%zero = arith.constant 0.0 : f32", f"%r = arith.addf %x, %zero fastmath<{flags}> : f32")
    report = prove("arith.addf", "operands[0]", source, status=status)
    assert ("%x = -0.0" if status else "1 proved") in report


@pytest.mark.parametrize(("flags", "verdict"), [("none", "refuted"), ("reassoc", "out of scope")])
def test_a_sum_in_another_order_is_never_proved(prove, flags, verdict):
    lines = [f"%s = arith.addf %x, %y fastmath<{flags}> : f32", f"%r = arith.subf %s, %y fastmath<{flags}> : f32"]
    result = "operands[0].producer.operands[0]"
    assert f"1 {verdict}" in prove("arith.subf", result, function("f32", *lines), status=int(verdict == "refuted"))


def test_a_proof_that_is_too_hard_is_made_at_a_narrower_width(prove):
    lines = ["%q = arith.divsi %x, %y : i64", "%p = arith.muli %q, %y : i64", "%r = arith.subi %x, %p : i64"]
    result = 'new("arith.remsi", *operands[1].producer.operands[0].producer.operands)'
    report = prove("arith.subi", result, function("i64", *lines), "--timeout", "6")
    assert "1 in all: 1 proved at a narrower width" in report


def test_what_has_no_formula_is_out_of_scope(prove):
    report = prove("math.sin", 'new("math.cos", *operands)', kernel("float64", "out[0] = math.sin(x)"))
    assert "out of scope, as 'math.sin' does not say what it computes" in report and "proved" not in report


def test_a_counterexample_that_an_unknown_op_may_rule_out_refutes_nothing(prove):
    report = prove("math.absf", "operands[0]", kernel("float64", "out[0] = abs(math.exp(x))"))
    assert "out of scope, as 'math.exp' does not say what it computes (the results may differ for %" in report


def test_a_pattern_that_never_fires_is_untested(prove):
    report = prove("arith.muli", "operands[0]", kernel("int64", "out[0] = x * y"), unless="True")
    assert report == "untested: 'rewrite' replaced no value in these files\n"


def test_a_missing_solver_is_one_line(tmp_path):
    environment = {**os.environ, "KEELBACK_Z3": str(tmp_path / "z3")}
    done = subprocess.run([*KEELBACK, "prove", "kernel.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.strip().count("\n") == 0 and "KEELBACK_Z3" in done.stderr
