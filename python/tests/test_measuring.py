"""`run --time`, `--disable-pass`, `compare` and remarks as JSON. No test depends on how long anything takes."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from keelback import cuda

KEELBACK = [sys.executable, "-c", "import sys; from keelback._command import main; sys.exit(main())"]
SOURCE = """from keelback import cuda

@cuda.jit
def window(x, out):
    i = cuda.grid(1)
    if i < out.size:
        assert out[i] == 0
        for k in range(x.size):
            out[i] += x[k] * (i // 3)
"""
LAUNCH = ["--grid", "2", "--block", "32", "x.npy", "out.npy"]
EXPECTED = 45.0 * (np.arange(50) // 3)


@pytest.fixture
def keelback(tmp_path):
    (tmp_path / "window.py").write_text(SOURCE)
    np.save(tmp_path / "x.npy", np.arange(10.0))
    np.save(tmp_path / "out.npy", np.zeros(50))

    def run(*words, status=0):
        done = subprocess.run([*KEELBACK, *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout if status == 0 else done.stdout + done.stderr

    return run


def test_every_timed_launch_starts_from_the_given_arguments(keelback, target, tmp_path):
    report = keelback("run", "window.py", "--time", "--target", target, "--save", "saved", *LAUNCH)
    found = re.fullmatch(
        rf"window on {target}: median ([\d.]+) \S+, spread ± [\d.]+ \S+, over (\d+) launches\n", report
    )
    assert float(found[1]) > 0 and int(found[2]) >= 9
    assert np.array_equal(np.load(tmp_path / "saved/out.npy"), EXPECTED)


def test_kernels_run_without_their_optional_passes(keelback, tmp_path):
    for passes in ["canonicalize", "cse,dce,simplify-ranges", "raise-loops", "hoist-invariants,vectorize-threads"]:
        keelback("run", "window.py", "--target", "cpu", "--disable-pass", passes, "--save", "saved", *LAUNCH)
        assert np.array_equal(np.load(tmp_path / "saved/out.npy"), EXPECTED), passes


def test_compare_gives_time_registers_and_instructions(keelback, target):
    words = ["--pass", "narrow-integers", "--variant", "hot", "--duration", "0.01", "--target", target]
    report = keelback("compare", "window.py", *words, *LAUNCH)
    assert re.search(r"time +[\d.]+ \S+ ± [\d.]+ +[\d.]+ \S+ ± [\d.]+ +[-+][\d.]+%, (noise|faster|slower)", report)
    assert re.search(r"registers on sm_\d+ +[1-9]\d* +[1-9]\d* ", report)
    narrow, wide = re.search(r"PTX instructions +(\d+) +(\d+)", report).groups()
    assert narrow != wide and "results differ" not in report


def test_compare_without_a_launch_still_counts(keelback):
    report = keelback("compare", "window.py", "--pass", "cse", "--sig", "void(float64[::1], float64[::1])")
    assert "PTX instructions" in report and "it is not timed" in report
    assert "cannot be left out" in keelback("compare", "window.py", "--pass", "inline", status=2)


def test_compare_takes_a_folder_and_calls_equal_code_noise(keelback, tmp_path):
    (tmp_path / "bundles").mkdir()
    for name, dtype in [("a", np.float32), ("b", np.int64)]:

        @cuda.jit
        def double(x):
            x[cuda.grid(1)] *= 2

        double[128, 32].bundle(str(tmp_path / f"bundles/{name}.mlir"), cuda.to_device(np.ones(4096, dtype)))
    words = ["compare", "bundles", "--pass", "promote-cells", "--duration", "0.01", "--target", "cpu"]
    report = keelback(*words)
    assert report.count("noise: the code is the same") == 2
    assert "2 kernels: 0 faster, 0 slower, 2 within noise" in report
    (tmp_path / "bundles/broken.mlir").write_text("no IR")
    report = keelback(*words, status=1)
    assert "broken.mlir' is left out" in report and "2 kernels" in report


def test_remarks_as_json(keelback, tmp_path):
    words = ["compile", "window.py", "--sig", "void(float64[::1], float64[::1])", "--facts", "{}", "-o", "window.ptx"]
    remarks = json.loads(keelback(*words, "--remarks-json", "-"))
    [promotion] = [remark for remark in remarks if remark["pass"] == "promote-cells"]
    assert (promotion["severity"], promotion["file"], promotion["line"]) == ("remark", "window.py", 9)
    assert "because" in promotion["message"]
    assert "would overwrite" in keelback(*words, "--remarks-json", "window.py", status=2)
    assert (tmp_path / "window.py").read_text() == SOURCE
