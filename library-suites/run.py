"""Installs the libraries of libraries.toml, and runs their own GPU tests, unedited, on Keelback and on numba-cuda.

It prints a table of passes and times, and exits with 1 if Keelback fails a test that numba-cuda passes every time.
"""

import argparse
import subprocess
import sys
import tarfile
import time
import tomllib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
# This release of numba-cuda needs a function that NumPy 2.5 has dropped.
COMMON = ["numba-cuda[cu12]==0.30.4", "numpy<2.5", "pytest"]
SIDES = {"Keelback": ["-m", "keelback"], "numba-cuda": []}
# How often numba-cuda must pass a test again before it counts against Keelback.
REPEATS = 3


class Run(NamedTuple):
    passed: set[str]
    total: int
    seconds: float


def pip(python: Path, *arguments: str | Path) -> None:
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def install(name: str, library: dict[str, Any], home: Path, wheel: Path) -> tuple[Path, Path]:
    """The library's own Python, and the folder that its tests run in."""
    python, source, done = home / "environment/bin/python", home / "source", home / "installed"
    release, tests = f"{name}=={library['version']}", library["tests"]
    if not done.exists():
        print(f"Installing {release}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", home / "environment"], check=True)
        pip(python, "install", release, *library["needs"], *COMMON)
        source.mkdir(exist_ok=True)
        if tests == "sdist":
            pip(python, "download", "--no-deps", "--no-binary", name, "--dest", home, release)
            with tarfile.open(next(home.glob("*.tar.gz"))) as archive:
                archive.extractall(source, filter="data")
        elif tests != "package":
            for step in (["init"], ["fetch", tests["repository"], tests["commit"]], ["checkout", tests["commit"]]):
                subprocess.run(["git", "-C", source, *step, "--quiet"], check=True)
        done.touch()
    pip(python, "install", "--force-reinstall", "--no-deps", wheel)
    return python, next(source.iterdir()) if tests == "sdist" else source


def run_tests(command: list[Any], folder: Path, arguments: list[str], log: Path) -> Run:
    """A test that a crash kept from running has not passed."""
    report, start = log.with_suffix(".xml"), time.perf_counter()
    report.unlink(missing_ok=True)
    with log.open("w") as output:
        pytest = ["-m", "pytest", "--continue-on-collection-errors", f"--junitxml={report}", *arguments]
        subprocess.run([*command, *pytest], cwd=folder, stdout=output, stderr=output)
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    passed = [case for case in cases if not any(child.tag in ("error", "failure", "skipped") for child in case)]
    return Run(
        {f"{case.get('classname')}::{case.get('name')}" for case in passed}, len(cases), time.perf_counter() - start
    )


def compare(name: str, library: dict[str, Any], options: argparse.Namespace) -> tuple[str, list[str]]:
    """The library's row of the table, and its faults."""
    home = options.work.resolve() / f"{name}-{library['version']}"
    python, folder = install(name, library, home, options.wheel.resolve())
    arguments, runs = library["pytest"] + (["-k", options.keyword] if options.keyword else []), []
    for side, prefix in SIDES.items():
        print(f"Testing {name} on {side}; the log is {home / side}.log", flush=True)
        if "check" in library:
            (home / "check.py").write_text(library["check"])
            if subprocess.run([python, *prefix, home / "check.py"], cwd=folder).returncode:
                return f"| {name} {library['version']} | did not run | | | | |", [f"{name} cannot start on {side}"]
        runs.append(run_tests([python, *prefix], folder, arguments, home / f"{side}.log"))
    ours, theirs = runs
    lost = theirs.passed - ours.passed
    for _ in range(REPEATS):
        if lost:
            steady = run_tests([python], folder, arguments, home / "repeat.log").passed
            print(*(f"{test} fails at random on numba-cuda too\n" for test in sorted(lost - steady)), sep="", end="")
            lost &= steady
    faults = [f"{name}: only numba-cuda passes {test}" for test in sorted(lost)]
    if not theirs.passed:
        faults.append(f"{name}: numba-cuda passes no test, so there is nothing to compare with")
    cells = (
        max(ours.total, theirs.total),
        len(ours.passed),
        len(theirs.passed),
        *(f"{run.seconds:.0f} s" for run in runs),
    )
    return f"| {name} {library['version']} | {' | '.join(map(str, cells))} |", faults


def main() -> int:
    libraries = tomllib.loads((HERE / "libraries.toml").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIBRARY", help=f"by default all: {', '.join(libraries)}")
    parser.add_argument("--wheel", type=Path, required=True, help="Keelback's wheel")
    parser.add_argument("--keyword", "-k", help="pytest's -k, in place of the library's own")
    parser.add_argument("--work", type=Path, default=HERE.parent / "target/library-suites", help="the work folder")
    options = parser.parse_args()
    if unknown := set(options.names) - libraries.keys():
        parser.error(f"there is no library {', '.join(sorted(unknown))}")
    results = [compare(name, libraries[name], options) for name in options.names or libraries]
    print("\n| Library | Tests | Pass, Keelback | Pass, numba-cuda | Time, Keelback | Time, numba-cuda |")
    print("|---|--:|--:|--:|--:|--:|", *(row for row, _ in results), "", sep="\n")
    faults = [fault for _, found in results for fault in found]
    print(*faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
