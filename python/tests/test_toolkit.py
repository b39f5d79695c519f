"""Where NVIDIA's files are looked for."""

import subprocess

import pytest

DOCTOR = "from keelback import _native; _native.run_command(['keelback', 'doctor'])"
# Each file's name in the report, the folder of its wheel, and its place.
FILES = [
    ("libdevice", "cuda_nvcc", "nvvm/libdevice/libdevice.10.bc"),
    ("ptxas", "cuda_nvcc", "bin/ptxas"),
    ("libNVVM", "cuda_nvcc", "nvvm/lib64/libnvvm.so"),
    ("nvdisasm", "cu13", "bin/nvdisasm"),
    ("NVRTC", "cuda_nvrtc", "lib/libnvrtc.so.12"),
    ("nvJitLink", "nvjitlink", "lib/libnvJitLink.so.12"),
    ("cuda_fp16.h", "cuda_runtime", "include/cuda_fp16.h"),
]


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.mark.parametrize(
    ("unset", "winner"), [([], "home"), (["CUDA_HOME"], "path"), (["CUDA_HOME", "CUDA_PATH"], None)]
)
def test_every_file_is_searched_for_in_one_order(run_python, tmp_path, unset, winner):
    expected = []
    for name, wheel, place in FILES:
        paths = {root: touch(tmp_path / root / place) for root in ("home", "path", "conda")}
        expected.append(f"{name}: {paths.get(winner) or touch(tmp_path / 'nvidia' / wheel / place)}")
    roots = {"CUDA_HOME": "home", "CUDA_PATH": "path", "CONDA_PREFIX": "conda"}
    variables = {name: "" if name in unset else str(tmp_path / root) for name, root in roots.items()}
    report = run_python(DOCTOR, KEELBACK_LIBDEVICE="", KEELBACK_PTXAS="", KEELBACK_NVVM="", **variables).stdout
    assert set(expected) <= set(report.splitlines())


def test_a_library_that_lacks_our_functions_gives_way(run_python, tmp_path):
    pytest.importorskip("nvidia.cuda_nvrtc", reason="needs the wheel nvidia-cuda-nvrtc-cu12")
    subprocess.run(["cc", "-shared", "-xc", "/dev/null", "-o", touch(tmp_path / "lib/libnvrtc.so.12")], check=True)
    script = "from keelback import _native; print(_native.nvrtc_version()[0] >= 12)"
    assert run_python(script, CUDA_HOME=str(tmp_path)).stdout == "True\n"
