"""Passes in Python, in kernels, programs and the command line. Most are wrong on purpose, so that they show."""

import concurrent.futures
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from keelback import cuda, errors, ir, passes, testing

PASSES = """
from keelback import passes
import helper

@passes.pattern("arith.muli")
def change_factor(op, rewriter, old=7, extra=0):
    "Multiplies by another number."
    x, factor = op.operands
    if factor.constant != old:
        return passes.decline("it is another factor")
    rewriter.set_operand(op, 1, rewriter.constant(helper.Settings.new() + extra))
"""
HELPER = "class Settings:\n    new = staticmethod(lambda: 100)\n"
PROGRAM = """
import numpy as np
from numba import cuda

@cuda.jit("void(int64[::1])")
def kernel(a):
    i = cuda.grid(1)
    if i < a.size:
        a[i] = a[i] * 7

if __name__ == "__main__":
    a = cuda.to_device(np.ones(1, np.int64))
    kernel[1, 1](a)
    print(a[0], "miss" if kernel.stats.cache_misses else "hit")
"""


def change_factor_at(place):
    @passes.function_pass(place=place)
    def change_factor(function, rewriter, context, *, new=100):
        for op in function.walk():
            for position, operand in enumerate(op.operands):
                if operand.constant == 7:
                    rewriter.before(op).set_operand(op, position, rewriter.constant(new, operand.type))
                    context.remark(op, "changed")

    return change_factor


change_factor = change_factor_at("after-typing")


@cuda.jit(device=True)
def times_seven(x):
    return x * 7


def scale(a):
    for i in range(a.size):
        a[i] = times_seven(a[i])


def result_of(kernel):
    a = cuda.to_device(np.ones(3, np.int64))
    kernel[1, 1](a)
    return a[2]


@pytest.fixture
def project(tmp_path):
    for name, text in (("mine", PASSES), ("helper", HELPER), ("program", PROGRAM)):
        (tmp_path / f"{name}.py").write_text(text)

    def run(*words, status=0, **variables):
        variables |= {"KEELBACK_CACHE": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        command = (
            ["-m", "keelback"]
            if words[0].endswith(".py")
            else ["-c", "from keelback._command import *; sys.exit(main())"]
        )
        done = subprocess.run(
            [sys.executable, *command, *words], cwd=tmp_path, env=os.environ | variables, text=True, capture_output=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.mark.parametrize("place", ["before-typing", "after-typing", "on-loops", "before-lowering", "after:inline"])
@pytest.mark.parametrize("opt", [True, False])
def test_a_pass_joins_one_kernel_at_any_place(target, place, opt):
    kernel = cuda.jit(passes=[change_factor_at(place)], opt=opt)(scale)
    assert (result_of(kernel), result_of(kernel.with_passes([])), result_of(cuda.jit(scale))) == (100, 7, 7)
    assert any(remark.endswith("changed") and __file__ in remark for remark in kernel.remarks())


def test_options_and_declared_signatures():
    kernel = cuda.jit("void(int64[::1])", passes=[change_factor])(scale)
    other = kernel.with_passes([change_factor(new=5)])
    assert (result_of(other), result_of(kernel), other.signatures) == (5, 100, kernel.signatures)
    assert other.passes[0].options == {"new": 5} and change_factor.options == {"new": 100}
    assert "100" in cuda.compile_ptx(scale, "void(int64[::1])", passes=[change_factor])[0]


def test_wrong_declarations_fail_at_once():
    for make, message in [
        (lambda: change_factor(old=1), "no option 'old'; it takes new"),
        (lambda: change_factor_at("late"), "unknown place 'late'"),
        (lambda: change_factor_at("after:inlin"), "did you mean 'inline'"),
        (lambda: passes.pattern("arith.mull")(lambda op, rewriter: None), "did you mean"),
        (lambda: passes.pattern("arith.muli")(lambda op: None), "must take"),
        (lambda: passes.pattern(scale), "needs the name of its op"),
        (lambda: cuda.jit(passes=[scale]), "is no pass"),
        (lambda: cuda.jit(passes=change_factor), "must be a list"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            make()


def test_an_exception_shows_its_traceback_and_the_kernels_line():
    @passes.pattern("arith.muli")
    def faulty(op, rewriter):
        raise KeyError("lost")

    with pytest.raises(errors.PassError, match="pass 'faulty' raised KeyError") as raised:
        result_of(cuda.jit(passes=[faulty])(scale))
    assert 'raise KeyError("lost")' in str(raised.value) and "return x * 7" in str(raised.value)
    assert isinstance(raised.value.__cause__, KeyError)


def test_the_verifier_names_the_pass():
    @passes.pattern("arith.muli")
    def breaks(op, rewriter):
        rewriter.erase(op)

    with pytest.raises(errors.InternalError, match="pass 'breaks' left the IR invalid"):
        result_of(cuda.jit(passes=[breaks])(scale))


def test_a_lint_speaks_even_when_the_code_is_cached():
    @passes.pattern("arith.muli")
    def lint(op, rewriter, context, strict=False):
        (context.error if strict else context.warn)(op, "a product")

    for _ in range(2):
        with pytest.warns(errors.NumbaWarning, match="a product"):
            result_of(kernel := cuda.jit(passes=[lint])(scale))
    assert kernel.stats.cache_hits
    with pytest.raises(errors.CompilerError, match=r"(?s)a product.*return x \* 7"):
        result_of(kernel.with_passes([lint(strict=True)]))


def test_a_store_that_a_pass_adds_reaches_a_host_array(target):
    @passes.function_pass
    def mark(function, rewriter):
        rewriter.create("kern.store", function.arguments[0], rewriter.constant(0), rewriter.constant(9))

    a = np.zeros(1, np.int64)
    cuda.jit(passes=[mark])(lambda a: None)[1, 1](a)
    assert a[0] == 9


def test_handles_end_with_the_compilation():
    kept = []
    result_of(cuda.jit(passes=[passes.function_pass(lambda function, rewriter: kept.append(function))])(scale))
    with pytest.raises(ir.IRError, match="has ended"):
        kept[0].walk()


def test_the_passes_of_a_callee_are_not_dropped_silently():
    callee = times_seven.with_passes([change_factor])

    def kernel(a):
        a[2] = callee(a[2])

    with pytest.warns(errors.NumbaWarning, match="give it to the kernel"):
        assert result_of(cuda.jit(kernel)) == 7


def test_threads_compile_with_passes_at_once():
    kernels = [cuda.jit(passes=[change_factor(new=new)])(scale) for new in range(10, 14)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(result_of, kernels * 2)) == [10, 11, 12, 13] * 2


def test_a_pickled_kernel_brings_its_passes(run_python, tmp_path):
    (tmp_path / "kernel").write_bytes(pickle.dumps(cuda.jit(passes=[change_factor(new=3)])(lambda a: a.fill(a[0] * 7))))
    source = f"""
        import pickle, numpy as np
        pickle.load(open({str(tmp_path / "kernel")!r}, "rb"))[1, 1](a := np.ones(1, np.int64))
        print(a[0])
    """
    assert run_python(source).stdout == "3\n"
    assert pickle.loads(pickle.dumps(change_factor(new=3))).options == {"new": 3}


HOT = """
    import os, threading, time, warnings, numpy as np
    from keelback import cuda, passes

    @passes.function_pass
    def slow(function, rewriter, fails=False):
        if "hot" in (function.facts or ""):
            time.sleep(0.3)
            print("hot", threading.current_thread() is threading.main_thread(), flush=True)
            assert not fails

    def add(a):
        for _ in range(2):
            a[cuda.grid(1)] += 1

    a = cuda.to_device(np.zeros(1 << 20, np.int32))
"""


def test_a_pass_sees_the_facts_of_a_hot_variant(run_python):
    source = HOT + "    cuda.jit(passes=[slow])(add)[4, 32](a)\n    print(a[0])"
    assert run_python(source, KEELBACK_SPECIALIZE="hot").stdout == "hot True\n2\n"


@pytest.mark.gpu
def test_exit_and_fork_wait_for_a_pass_on_the_other_thread(run_python):
    ending = """
        cuda.jit(passes=[slow])(add)[4096, 256](a)
        if not os.fork():
            os._exit(0)
        print("forked", flush=True)
        failing = cuda.jit(passes=[slow(fails=True)])(add)
        failing[4096, 256](a)
        __import__("keelback")._native.wait_for_hot_variants()
        failing[4096, 256](a)
        cuda.jit(passes=[slow])(add)[4096, 256](a)
    """
    done = run_python(textwrap.dedent(HOT) + textwrap.dedent(ending))
    assert done.stdout.split("\n") == ["hot False", "forked", "hot False", "hot False", ""]
    assert "without its hot variant" in done.stderr and "assert not fails" in done.stderr


def test_an_unedited_program_gets_the_passes_and_never_a_stale_kernel(project, tmp_path):
    def outcome():
        return project("program.py", KEELBACK_PASSES="mine.py").stdout.split()

    assert project("program.py").stdout.split() == ["7", "miss"]
    assert (outcome(), outcome()) == (["100", "miss"], ["100", "hit"])
    (tmp_path / "helper.py").write_text(HELPER.replace("100", "200"))
    assert outcome() == ["200", "miss"]
    (tmp_path / "mine.py").write_text(PASSES.replace("extra=0", "extra=1"))
    assert outcome() == ["201", "miss"]
    assert "absent.py" in project("program.py", status=1, KEELBACK_PASSES="absent.py").stderr


def test_a_kernel_without_passes_imports_nothing_for_them(run_python):
    source = "import sys; from keelback import cuda; cuda.jit(lambda: None)[1, 1](); print(*sys.modules)"
    assert not {"keelback.passes", "keelback.ir"} & set(run_python(source).stdout.split())


def test_the_command_treats_a_loaded_pass_as_any_other(project):
    flags = [
        "--mlir-print-ir-after=change-factor",
        "--mlir-timing",
        "--mlir-pass-statistics",
        "--explain=change-factor",
    ]
    done = project("compile", "program.py", "--load", "mine.py", "--emit", "typed", *flags)
    assert "arith.constant 100" in done.stdout
    for shown in ("IR Dump After change-factor", "'change-factor' applied", "rewrites"):
        assert shown in done.stderr
    assert "Multiplies by another number." in project("opt", "--load=mine.py", "--help").stdout
    done = project("--load", "mine.py", "opt", "program.py", "--stage=typed", "--change-factor=old=100 extra=5")
    assert "arith.constant 105" in done.stdout
    assert "cannot be 'x'" in project("opt", "--load", "mine.py", "--change-factor=old=x", status=2).stderr
    assert "absent.py" in project("passes", "--load", "absent.py", status=1).stderr
    assert "change-factor" in project("explore", "program.py", "--load", "mine.py", "-o", "-").stdout


def test_blame_names_a_loaded_pass(project, tmp_path):
    done = project("blame", "program.py", "--load", "mine.py", "--target=cpu", "--write-test=test.mlir", status=1)
    assert "change-factor" in done.stdout and "--load" in (tmp_path / "test.mlir").read_text()


def test_reduce_keeps_what_makes_a_loaded_pass_fail(project, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.replace("100", "1 / 0"))
    project("compile", "program.py", "--load", "mine.py", "--mlir-pass-pipeline-crash-reproducer=r.mlir", status=1)
    (tmp_path / "fails.sh").write_text(
        f"'{sys.executable}' -c 'from keelback._command import main; main()' "
        "opt --load mine.py --run-reproducer $1 2>&1 | grep -q ZeroDivisionError"
    )
    project("reduce", "r.mlir", "--load", "mine.py", "--test", "sh fails.sh", "-o", "small.mlir")
    assert len((tmp_path / "small.mlir").read_text()) < len((tmp_path / "r.mlir").read_text())
    again = project("opt", "--run-reproducer", "small.mlir", "--load", "mine.py", status=1)
    assert "ZeroDivisionError" in again.stderr


def test_fuzz_names_a_loaded_pass(project, tmp_path):
    (tmp_path / "wrong.py").write_text(
        """
from keelback import passes

@passes.pattern("arith.xori")
def xor_is_or(op, rewriter):
    rewriter.replace(op, rewriter.create("arith.ori", *op.operands))
"""
    )
    flags = "--pass=xor-is-or --count=8 --jobs=2 --reduce-for=0.01 -o found".split()
    assert "pattern 'xor-is-or'" in project("fuzz", "--load", "wrong.py", *flags, status=1).stdout
    (test,) = (tmp_path / "found").glob("seed-*.mlir")
    assert "--load" in test.read_text() and "arith.xori" in test.read_text()


def test_a_pass_that_raises_leaves_a_reproducer(project, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER.replace("100", "1 / 0"))
    first = project(
        "compile", "program.py", "--load", "mine.py", "--mlir-pass-pipeline-crash-reproducer=r.mlir", status=1
    )
    again = project("opt", "--run-reproducer", "r.mlir", "--load", "mine.py", status=1)
    assert all("ZeroDivisionError" in done.stderr and "a[i] * 7" in done.stderr for done in (first, again))


def test_the_command_reads_a_file_whose_kernel_names_passes(project, tmp_path):
    kernel = PROGRAM.replace('])")', '])", passes=[change_factor])').replace("numba", "keelback")
    (tmp_path / "both.py").write_text(PASSES + kernel + "plain = kernel.with_passes([])\n")
    assert "arith.constant 100" in project("compile", "both.py", "--load", "both.py", "--emit=typed").stdout
    assert "add them with --load" in project("compile", "both.py", "--emit=typed").stderr


def test_a_failed_check_shows_the_line_and_the_input():
    testing.filecheck("a 1\nb 1", "CHECK: a [[N:[0-9]+]]\nCHECK-NEXT: b [[N]]\nCHECK-NOT: c")
    for checks, message in (("CHECK: c", "(?s)checks:1.*b 1"), ("CHECK-NOT: b", "excluded"), ("", "No check strings")):
        with pytest.raises(AssertionError, match=message):
            testing.filecheck("a 1\nb 1", checks)


@pytest.mark.parametrize("place", ["before-typing", "after-typing", "on-loops", "before-lowering"])
def test_a_pass_sees_each_function_once(place):
    seen = []
    look = passes.function_pass(place=place)(lambda function, rewriter: seen.append(function.symbol))
    result_of(cuda.jit(passes=[look])(scale))
    assert "scale" in seen and len(seen) == len(set(seen))
