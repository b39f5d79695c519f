"""`KEELBACK_COMPILER`, with the binaries of the tutorial, of examples/extension and of the FileCheck tests."""

import cmath
import math
import os
import pathlib
import re
import subprocess

import numpy as np
import pytest
from keelback import cuda, errors, extending, passes, types

BINARIES = pathlib.Path(__file__).parents[2] / "target/debug"


@pytest.fixture
def use(monkeypatch, tmp_path):
    """Has later kernels compiled by a copy of a binary, as processes are kept by their file."""

    def choose(name, plant=""):
        if not (BINARIES / name).exists():
            pytest.skip(f"needs the binary '{name}', which `make build` makes")
        script = tmp_path / "compiler"
        script.unlink(missing_ok=True)
        script.write_text(f'#!/bin/sh\nPLANT={plant} exec "{BINARIES / name}" "$@"\n')
        script.chmod(0o755)
        monkeypatch.setenv("KEELBACK_COMPILER", str(script))
        return script

    monkeypatch.setenv("KEELBACK_CACHE", str(tmp_path / "cache"))
    return choose


def double(a):
    twice = a[0] * 2
    a[0] = twice


def result_of(kernel, *values, dtype=np.int64):
    a = cuda.to_device(np.array(values, dtype))
    kernel[1, 1](a)
    return a[0]


def test_the_tutorials_crate_compiles_a_programs_kernels(use, target):
    use("double")
    kernel = cuda.jit(double)
    assert result_of(kernel, 21) == 42
    assert kernel.module("typed").walk("kern.store")[0].operands[-1].producer.name == "arith.addi"
    assert "double-to-add" in kernel.explore()._repr_html_()


def test_a_dialect_its_lowering_and_passes_at_each_place(use, target, capfd):
    @cuda.jit(device=True)
    def rotate(x):
        print("dropped")
        return x << np.uint64(7) | x >> np.uint64(57)

    def scramble(a):
        for i in range(1):
            a[i] = rotate(rotate(a[i])) // a[1]

    use("extended")
    with pytest.warns(errors.NumbaWarning, match=r"(?s)dividing by a variable.*// a\[1\]"):
        assert result_of(kernel := cuda.jit(scramble), 1 << 63, 2, dtype=np.uint64) == 1 << 12
    assert kernel.module("typed").walk("bits.rotate")[0].attributes["by"] == 14
    assert "dropped" not in capfd.readouterr().out


@pytest.mark.parametrize("opt", [True, False])
def test_a_builtin_that_makes_an_op_of_its_own(use, opt):
    def kernel(a):
        a[0] = math.comb(a[0], a[1])

    use("keelback-test", "builtin")
    assert result_of(cuda.jit(opt=opt)(kernel), 12, 10) == 6


def test_type_inference_still_asks_the_program(use, tmp_path):
    def halve(x): ...

    @extending.overload(halve, prefer_literal=True)
    def _(x):
        if isinstance(x, types.IntegerLiteral):
            return lambda x: 4
        return (lambda x: x / 2) if isinstance(x, types.Float) else lambda x: x // 2

    def kernel(a):
        a[0] = halve(a[0]) + halve(7) + cmath.sqrt(-a[1]).imag
        if a[1] == 0:
            raise KeyError("zero")

    use("double")
    assert result_of(kernel := cuda.jit(kernel), 3, 16, dtype=np.float64) == 9.5
    kernel.bundle(tmp_path / "bundle.mlir")
    assert "py.answers" in (tmp_path / "bundle.mlir").read_text()
    with pytest.raises(KeyError, match="zero"):
        result_of(kernel, 3, 0, dtype=np.float64)
    with pytest.raises(errors.TypingError, match=r"a\.nothing"):
        result_of(cuda.jit(lambda a: a.nothing), 1)


def test_hot_variants(use, monkeypatch):
    def add(a):
        a[0] = a[0] + a[1]

    use("keelback-test", "hot-only")
    for mode, expected in (("first", 3), ("hot", 1)):
        monkeypatch.setenv("KEELBACK_SPECIALIZE", mode)
        assert result_of(cuda.jit(add), 1, 2, dtype=np.float64) == expected


def test_the_cache_is_keyed_by_the_compiler(use, monkeypatch):
    def shift(a):
        a[0] >>= 1

    def outcome():
        return result_of(kernel := cuda.jit(shift), 8), bool(kernel.stats.cache_hits)

    assert outcome() == (4, False)
    use("keelback-test", "drop-shift")
    assert (outcome(), outcome()) == ((8, False), (8, True))
    use("double")
    assert outcome() == (4, False)
    monkeypatch.delenv("KEELBACK_COMPILER")
    assert outcome() == (4, True)


@pytest.mark.parametrize("place", ["before-typing", "after-typing", "on-loops", "before-lowering"])
def test_passes_in_python_join_its_pipeline(use, place):
    @passes.function_pass(place=place)
    def change(function, rewriter, new=5):
        for op in function.walk():
            for position, operand in enumerate(op.operands):
                if operand.constant == 7:
                    rewriter.before(op).set_operand(op, position, rewriter.constant(new, operand.type))

    @cuda.jit(device=True)
    def callee(x):
        return x * 7 >> 1

    def kernel(a):
        a[0] = callee(a[0])

    use("keelback-test", "drop-shift")
    assert result_of(cuda.jit(passes=[change])(kernel), 2) == 10
    with pytest.raises(errors.PassError, match="pass 'change' raised TypeError"):
        result_of(cuda.jit(passes=[change(new=object())])(kernel), 2)


@pytest.mark.parametrize("plant, message, status", [("panic", "panicked", 1), ("exit", "crashed: exit status: 70", 70)])
def test_a_crash_is_an_exception_with_a_reproducer(use, plant, message, status, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    use("keelback-test", plant)
    with pytest.raises(errors.InternalError, match=message) as raised:
        result_of(cuda.jit(double), 1)
    assert subprocess.run(re.search(r"`(.* --run-reproducer .*)`", str(raised.value))[1].split()).returncode == status
    assert result_of(cuda.jit(lambda a: a.fill(3)), 1) == 3


@pytest.mark.parametrize(
    "script, message",
    [
        (None, "does not exist"),
        ("exit 2", "does not answer"),
        ("echo keelback compiler 0.0.1/1 x >&0", "of version 0.0.1"),
    ],
)
def test_a_missing_file_or_another_version(script, message, monkeypatch, tmp_path):
    if script:
        (tmp_path / "compiler").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "compiler").chmod(0o755)
    monkeypatch.setenv("KEELBACK_COMPILER", str(tmp_path / "compiler"))
    with pytest.raises(errors.CompilerError, match=f"KEELBACK_COMPILER names '.*compiler', which .*{message}"):
        result_of(cuda.jit(double), 1)


def test_threads_forks_and_a_change_of_folder(use, run_python):
    source = """
        import concurrent.futures, os
        from keelback import cuda

        def check(number):
            ptx, _ = cuda.compile_ptx(lambda a: a.fill(number), "void(int64[::1])")
            return str(number) in ptx

        os.chdir("/")
        assert check(1000)
        child = os.fork()
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            assert all(pool.map(check, range(5000, 5006) if child else range(7000, 7006)))
        assert not child or os.waitpid(child, 0)[1] == 0
    """
    run_python(source, KEELBACK_COMPILER=os.path.relpath(use("double")))


def test_the_compiler_starts_at_import_and_ends_quietly(use, run_python, tmp_path):
    use("double")
    source = """
        import os
        from keelback import cuda
        print(os.waitpid(-1, os.WNOHANG))
    """
    done = run_python(source)
    assert (done.stdout, done.stderr) == ("(0, 0)\n", "")
    assert run_python("from keelback import cuda", KEELBACK_COMPILER=str(tmp_path / "absent")).stderr == ""


def test_only_the_packages_command_loads_python(use):
    done = subprocess.run([use("double"), "passes", "--load", "passes.py"], capture_output=True, text=True)
    assert done.returncode == 2 and "Python package" in done.stderr
