"""`keelback run`: its arguments, its files and its refusals."""

import subprocess
import sys

import numpy as np
import pytest

KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]
KERNELS = """\
from numba import cuda

@cuda.jit
def scale(a, by, out):
    i, j = cuda.grid(2)
    out[i, j] = a[i, j] * by

@cuda.jit(["void(int8[::1], int8)", "void(float32[::1], float32)"])
def fill(out, value):
    out[cuda.grid(1)] = value

@cuda.jit
def weigh(items):
    item = items[cuda.grid(1)]
    item.weight = item.count * 1.5

@cuda.jit
def check(out):
    assert cuda.threadIdx.x < 2, "too far"

@cuda.jit(device=True)
def helper(x):
    return x
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernels.py").write_text(KERNELS)
    np.save("floats.npy", np.zeros(3, np.float32))

    def run(kernel, *words, grid="1", block="3", status=0):
        command = [
            *KEELBACK,
            "run",
            "kernels.py",
            "--kernel",
            kernel,
            "--grid",
            grid,
            "--block",
            block,
            "--save",
            "saved",
        ]
        result = subprocess.run([*command, *words], capture_output=True, text=True, timeout=120)
        assert result.returncode == status, result.stderr
        assert (tmp_path / "saved").exists() == (status == 0)
        return result.stderr

    return run


@pytest.mark.parametrize(
    ("dtype", "order", "by"), [("<f4", "C", "-1.5e0"), (">f8", "F", "0x1_0"), (">c8", "F", "1-2j")]
)
def test_arrays_keep_their_order_and_their_byte_order(run, dtype, order, by):
    a = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    np.save("a.npy", a)
    np.save("zeros.npy", np.zeros_like(a))
    run("scale", "a.npy", by, "zeros.npy", block="2,3")
    out = np.load("saved/out.npy")
    np.testing.assert_array_equal(out, a * eval(by))
    assert (out.dtype, np.isfortran(out)) == (a.dtype, order == "F")
    assert not np.load("zeros.npy").any()


@pytest.mark.parametrize("value", ["2", "True", "scalar.npy"])
def test_numbers_are_converted_to_the_signature_that_fits(run, value):
    np.save("scalar.npy", np.float32(2))
    run("fill", "floats.npy", value)
    np.testing.assert_array_equal(np.load("saved/out.npy"), 1 if value == "True" else 2)


def test_records(run):
    items = np.array([(1, 0), (2, 0), (3, 0)], np.dtype([("count", ">i2"), ("weight", "<f8")], align=True))
    np.save("items.npy", items)
    run("weigh", "items.npy")
    assert np.load("saved/items.npy").tolist() == [(1, 1.5), (2, 3.0), (3, 4.5)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: b"", "magic"),
        (lambda whole: whole[:30], "header is cut short"),
        (lambda whole: whole[:-1], "promises 12 bytes of data, but it has 11"),
        (lambda whole: whole.replace(b"{", b"?"), "header is damaged"),
        (lambda whole: whole.replace(b"'<f4'", b"'|O' "), "Python objects"),
        (lambda whole: whole.replace(b"(3,), }" + b" " * 22, b"(99999999999, 99999999999), }"), "is impossible"),
    ],
)
def test_a_broken_file_is_named(run, tmp_path, damage, message):
    (tmp_path / "broken.npy").write_bytes(damage((tmp_path / "floats.npy").read_bytes()))
    error = run("fill", "broken.npy", "1", status=1)
    assert "'broken.npy'" in error and message in error


@pytest.mark.parametrize(
    ("words", "shape", "message"),
    [
        ("fill floats.npy", {}, "takes 2 arguments, but is given 1"),
        ("fill floats.npy 1j", {}, "'value' has type float32, but it is given a number of type complex128"),
        ("fill 1 1", {}, "fit no signature"),
        ("fill floats.npy one", {}, "'one' is neither a Python number nor a .npy file"),
        ("fill absent.npy 1", {}, "cannot read 'absent.npy'"),
        ("scale floats.npy 1 floats.npy", {}, "kernels.py:6:"),
        ("helper 1", {}, "is a device function"),
        ("check floats.npy", {}, "AssertionError: too far"),
        ("fill floats.npy 1", {"block": "32,33"}, "has 1056 threads"),
        ("fill floats.npy 1", {"grid": "0"}, "grid size along x is 0"),
        ("fill floats.npy 1", {"grid": "-1"}, "is negative"),
        ("fill floats.npy 1", {"grid": "1,1,1,1"}, "needs 1, 2 or 3 sizes"),
    ],
)
def test_what_does_not_fit_is_refused(run, words, shape, message):
    assert message in run(*words.split(), **shape, status=1)


def test_an_input_is_never_overwritten(run, tmp_path):
    run("fill", "floats.npy", "1")
    command = [*KEELBACK, "run", "kernels.py", "--kernel", "fill", "--grid", "1", "--block", "3", "--save", "saved/."]
    result = subprocess.run([*command, "saved/out.npy", "2"], capture_output=True, text=True, timeout=120)
    assert result.returncode == 1 and "would overwrite" in result.stderr
    np.testing.assert_array_equal(np.load("saved/out.npy"), 1)
