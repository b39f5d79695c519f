"""Bundles of live kernels, and the commands that open them."""

import base64
import gzip
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from keelback import cuda

KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]


def keelback(*arguments, status=0):
    result = subprocess.run([*KEELBACK, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def launch_of(path):
    blob = re.search(r'launch: "(.*)"', path.read_text())[1]
    header, _, raw = gzip.decompress(base64.b64decode(blob)).partition(b"\n")
    return json.loads(header), raw


def make_kernel(table, scale):
    @cuda.jit(device=True)
    def lookup(i):
        return table[i % len(table)] * scale

    @cuda.jit
    def closure(x, out, options):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = x[i] + lookup(i) + options[0]

    return closure


def test_every_command_opens_a_bundle(tmp_path):
    kernel, path = make_kernel(np.array([3, 1, 4]), 1234), tmp_path / "my kernel.mlir"
    x, out = np.arange(40.0), np.zeros(20)
    kernel[2, 16].bundle(path, x[::-2].copy(), out, (1.5, None))
    assert not out.any()

    assert "1234" in keelback("opt", path, "--stage", "typed")
    assert ".entry closure" in keelback("compile", path)
    verdict = keelback("blame", path)
    assert "nothing is wrong" in verdict and "with the given arguments\n" in verdict
    assert "seed 3" in keelback("blame", path, "--seed", "3")
    keelback("explore", path, "-o", tmp_path / "page.html")
    assert "out[i] = x[i] + lookup(i)" in (tmp_path / "page.html").read_text()

    small = tmp_path / "small.mlir"
    keelback("reduce", path, "--test", shlex.join(["grep", "-q", "py.binop mod"]), "-o", small)
    assert small.read_text().count("py.binop") == 1
    assert launch_of(small) == launch_of(path)


def test_run_uses_the_launch_that_the_bundle_holds(target, tmp_path):
    @cuda.jit
    def kernel(out, pair, scale, rows, single):
        i = cuda.grid(1)
        out[i] = pair[0][i] * scale + pair[1][0, 1] + cuda.shared.array(0, np.int8).size
        rows[i].weight = i
        single.weight = 7

    path, whole, grid = tmp_path / "k.mlir", cuda.to_device(np.arange(20.0)), np.asfortranarray([[1, 2], [3, 4]], "i2")
    rows = np.zeros(6, np.dtype([("tag", "S3"), ("weight", "f8"), ("on", "?")], align=True))
    kernel[2, 3, 0, 16].bundle(path, np.zeros(6), (whole[::-2], grid), 0.5, rows, rows.copy()[0])
    keelback("run", path, "--save", tmp_path)
    expected = np.arange(20.0)[::-2][:6] * 0.5 + 2 + 16
    assert np.load(tmp_path / "out.npy").tolist() == expected.tolist()
    assert np.load(tmp_path / "pair.0.npy").tolist() == list(range(19, 0, -2))
    assert np.load(tmp_path / "pair.1.npy").tolist() == grid.tolist()
    assert np.load(tmp_path / "rows.npy")["weight"].tolist() == list(range(6))
    assert np.load(tmp_path / "single.npy")["weight"] == 7

    keelback("run", path, "--grid", 1, "--shared", 32, "--save", tmp_path)
    assert np.load(tmp_path / "out.npy").tolist() == [*expected[:3] + 16, 0, 0, 0]
    kernel.bundle(path)
    assert "--grid and --block are required" in keelback("run", path, status=2)


def test_a_bundle_opens_with_any_line_ends(tmp_path):
    @cuda.jit
    def kernel(x):
        print(x + 1)

    path = tmp_path / "k.mlir"
    kernel[1, 1].bundle(path, 41)
    text = path.read_text()
    for start, end in [("", "\r"), ("\ufeff", "\r\n")]:
        path.write_bytes((start + text.replace("\n", end)).encode())
        assert "42\n" in keelback("run", path)


def test_views_keep_their_strides_and_overlap(target, tmp_path):
    @cuda.jit
    def kernel(a, b, empty):
        a[0] = b[0] + empty.size

    whole, path = cuda.to_device(np.arange(100, dtype=np.int32)), tmp_path / "views.mlir"
    kernel[(1, 2), 3, 0, 16].bundle(path, whole[10:50:2], whole[59:39:-1], whole[:0])
    launch, raw = launch_of(path)
    assert (launch["grid"], launch["block"], launch["shared_bytes"]) == ([1, 2, 1], [3, 1, 1], 16)
    a, b, empty = launch["arguments"]
    assert a["buffer"] == b["buffer"] and empty["shape"] == [0]
    start = sum(launch["buffers"][: a["buffer"]])
    a, b = (np.ndarray(it["shape"], np.int32, raw, start + it["offset"], it["strides"]) for it in (a, b))
    assert a.tolist() == list(range(10, 50, 2)) and b.tolist() == list(range(59, 39, -1))


def test_variable_bundles_each_first_launch(tmp_path, run_python):
    script = """
        import numpy as np
        from keelback import cuda

        @cuda.jit
        def double(x):
            x[cuda.grid(1)] *= 2

        for x in np.full(4, 7, np.int8), np.ones(4):
            double[1, 4](x)
            double[1, 4](x)
        print(x[0])
        """
    folder = tmp_path / "new" / "bundles"
    assert run_python(script, KEELBACK_BUNDLE=str(folder)).stdout == "4.0\n"
    assert sorted(path.name for path in folder.iterdir()) == ["double-2.mlir", "double.mlir"]
    assert launch_of(folder / "double.mlir")[1].endswith(bytes([7] * 4))

    (tmp_path / "script.py").unlink()
    keelback("explore", folder / "double.mlir", "-o", tmp_path / "page.html")
    assert "x[cuda.grid(1)] *= 2" in (tmp_path / "page.html").read_text()

    result = run_python(script, KEELBACK_BUNDLE=str(folder / "double.mlir"))
    assert result.stdout == "4.0\n" and "no bundle was written" in result.stderr


def test_bundle_has_the_globals_as_they_were_compiled(tmp_path):
    factor = 1111

    @cuda.jit("void(int64[::1])")
    def kernel(x):
        x[cuda.grid(1)] *= factor

    factor = 2222
    kernel.bundle(tmp_path / "frozen.mlir")
    assert "py.const 1111" in (tmp_path / "frozen.mlir").read_text()
    assert "made-up arguments" in keelback("blame", tmp_path / "frozen.mlir")


def test_kernel_at_fault_is_not_judged(tmp_path):
    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = 1

    kernel[1, 5].bundle(tmp_path / "short.mlir", np.zeros(4))
    message = keelback("blame", tmp_path / "short.mlir", status=1)
    assert "cannot judge: the kernel itself is at fault" in message and "index 4 is out of bounds" in message


STORED = Path(__file__).with_name("bundle-version-1.mlir")


def test_version_1_still_opens():
    assert "with the given arguments\n" in keelback("blame", STORED)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('bundle: "1"', 'bundle: "2"', "is a bundle of version 2, and this release reads up to version 1"),
        ('launch: "H4sI', 'launch: "H4sIAAAA', "is damaged in its 'launch'"),
    ],
)
def test_refusals(tmp_path, old, new, message):
    (tmp_path / "other.mlir").write_text(STORED.read_text().replace(old, new))
    assert message in keelback("blame", tmp_path / "other.mlir", status=1)


def test_methods_need_a_signature():
    kernel = make_kernel(np.ones(2), 2)
    with pytest.raises(ValueError, match="launch it, or give a signature"):
        kernel.explore()
    assert kernel.explore("void(float32[:], float32[:], UniTuple(int64, 1))").text.startswith("<!doctype html>")


def test_remarks_name_the_line():
    @cuda.jit("void(int64[::1])")
    def kernel(x):
        if x[cuda.threadIdx.x]:
            cuda.syncwarp()
        cuda.syncthreads()

    line = kernel.py_func.__code__.co_firstlineno + 3
    assert any(
        f"{__file__}:{line}:" in remark and "state machines" in remark for remark in kernel.remarks(target="cpu")
    )


def test_blame_takes_arguments_as_run_does(tmp_path):
    saxpy = Path(__file__).parents[2] / "examples/saxpy.py"
    np.save(x := tmp_path / "x.npy", np.arange(100, dtype=np.float32))
    verdict = keelback("blame", saxpy, "--grid", "2", "--block", "64", "-2.5", x, x, x)
    assert verdict.count("nothing is wrong") == verdict.count("with the given arguments\n") == 2
    assert "need --grid and --block" in keelback("blame", saxpy, "2.5", x, x, x, status=2)
