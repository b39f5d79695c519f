"""The disk cache: what it is keyed on, and how it bears with damage, other processes and a full disk."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from keelback import cuda

pytestmark = pytest.mark.filterwarnings("ignore::keelback.errors.NumbaPerformanceWarning")
CAP_DAC_OVERRIDE = 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KEELBACK_CACHE", str(tmp_path / "caché dir"))
    return tmp_path / "caché dir"


def entries(folder):
    return sorted(folder.glob("*/*.keelback"))


def launch(constant=1, table=(5,), helper=lambda x: x + 1, dtype=np.int64, **options):
    """Compiles a new dispatcher, and gives its result and whether the cache had it."""
    helper, table = cuda.jit(device=True)(helper), np.array(table)

    @cuda.jit(**options)
    def kernel(out):
        out[0] = helper(constant) + table[out[0]]

    kernel[1, 1](out := np.zeros(1, dtype))
    return out[0], bool(kernel.stats.cache_hits)


def test_the_key_covers_all_that_decides_the_code(target):
    cases = [
        ({}, 7),
        ({"constant": 2}, 8),
        ({"table": (6,)}, 8),
        ({"helper": lambda x: x + 2}, 8),
        ({"dtype": np.int32}, 7),
        ({"opt": False}, 7),
        ({"lineinfo": True}, 7),
    ]
    for is_repeat in (False, True):
        assert [launch(**changes) for changes, _ in cases] == [(result, is_repeat) for _, result in cases]


def test_a_cached_kernel_still_raises(target):
    def fail():
        raise KeyError("missing")

    for hits in (0, 1):
        kernel = cuda.jit(debug=True, opt=False)(fail)
        with pytest.raises(KeyError, match="test_cache.py, line .*missing"):
            kernel[1, 1]()
        assert len(kernel.stats.cache_hits) == hits


@pytest.mark.parametrize("off", ["0", "Off"])
def test_where_it_is(folder, tmp_path, monkeypatch, off):
    monkeypatch.setenv("KEELBACK_CACHE", off)
    assert launch() == launch() == (7, False) and not folder.exists()
    monkeypatch.delenv("KEELBACK_CACHE")
    for variable in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
        monkeypatch.setattr(cuda.config, "CACHE_DIR", os.environ.get("NUMBA_CACHE_DIR", ""))
        launch()
        assert len(entries(tmp_path / variable / "keelback")) == 1


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]]
)
def test_a_damaged_entry_is_replaced(folder, damage):
    launch()
    [entry] = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [launch(), launch()] == [(7, False), (7, True)]


def test_another_kernels_entry_is_not_used(folder):
    launch(), launch(constant=2)
    first, second = entries(folder)
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)
    assert [launch(), launch(constant=2)] == [(7, False), (8, False)]


def test_a_folder_that_cannot_be_made(folder):
    folder.write_text("a file")
    assert launch() == launch() == (7, False)


@contextlib.contextmanager
def bound_by_permissions():
    """Root may write to any folder, so this thread does without that capability for a while."""
    libc, header, held = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    fewer = type(held)(held[0] & ~(1 << CAP_DAC_OVERRIDE), *held[1:])
    assert libc.capset(header, fewer) == 0
    try:
        yield
    finally:
        libc.capset(header, held)


def test_a_read_only_cache_is_still_read(folder):
    launch()
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    with bound_by_permissions():
        assert [launch(), launch(constant=2), launch(constant=2)] == [(7, True), (8, False), (8, False)]
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


def test_old_entries_make_room_and_other_files_stay(folder):
    launch()
    [entry] = entries(folder)
    entry.unlink()
    names = ["old.keelback", "killed.keelback-partial", "recent.keelback", "notes.txt"]
    for age, name in zip((30, 20, 10, 40), names, strict=True):
        with open(entry.parent / name, "wb") as file:
            file.truncate(10 << 20)
        os.utime(entry.parent / name, (1000 - age, 1000 - age))
    launch()
    assert {path.name for path in entry.parent.iterdir()} == {entry.name, "recent.keelback", "notes.txt"}


WORKER = """
import resource, signal, sys, warnings
import numpy as np
from keelback import cuda

warnings.simplefilter("ignore")
out = cuda.device_array(1, np.int64)
if sys.argv[1] != "whole":
    # Past this size a write fails as on a full disk, or, with the signal's own action, kills the writer part way.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[1] == "killed" else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
hits = 0
for n in range(int(sys.argv[2]), int(sys.argv[3])):
    @cuda.jit
    def kernel(out):
        out[0] = n * n

    kernel[1, 1](out)
    assert out[0] == n * n
    hits += len(kernel.stats.cache_hits)
print(hits)
"""


def start(*arguments):
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1"}
    command = [sys.executable, "-B", "-c", WORKER, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)


def outcome(process):
    return process.communicate(timeout=300)[0].strip(), process.returncode


def test_a_full_disk_only_costs_time(folder):
    assert outcome(start("full", 0, 2)) == ("0", 0)
    assert not list(folder.glob("*/*"))


def test_eight_processes_share_it_while_writers_are_killed(folder):
    processes = [start("whole", 0, 6) for _ in range(5)] + [start("killed", 0, 8) for _ in range(3)]
    assert [outcome(process)[1] for process in processes] == [0] * 5 + [-signal.SIGXFSZ] * 3
    assert len(list(folder.glob("*/*-partial"))) == 3
    assert outcome(start("whole", 0, 8)) == ("6", 0)
