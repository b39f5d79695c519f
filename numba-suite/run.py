"""Installs the tests of a release of numba-cuda and runs those that RELEASE/tests.txt names, unedited, on Keelback.

For 0.20.0 these are the tests that numba-cuda passes itself on a Hopper GPU, and for 0.30.4 those that it adds. The
tests, and whichever of their needs this Python lacks, go in the work folder; the Python environment is left as it is.
"""

import argparse
import collections
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor, as_completed
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TESTS_PER_PROCESS = 40
# Each of these modules' tests compiles dozens of kernels or starts other processes.
SLOW = {"cudapy/test_ipc.py": 1, "cudapy/test_print.py": 3, "cudapy/test_ufuncs.py": 4}
# By the name that is imported.
NEEDS = {
    "cffi": "cffi",
    "cuda.bindings": "cuda-bindings<13",
    "filecheck": "filecheck",
    "ml_dtypes": "ml_dtypes",
    "numba": "numba==0.61.2",
    "pytest": "pytest",
}
RELEASES = {"0.20.0": NEEDS, "0.30.4": NEEDS | {"cuda.core": "cuda-core", "cuda.pathfinder": "cuda-pathfinder"}}

Record = dict[str, Any]


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def install(folder: Path, *arguments: str) -> None:
    if not folder.exists():
        print(f"Installing {' '.join(each for each in arguments if each[0] != '-')}", flush=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            subprocess.run([*pip, "--target", f"{scratch}/new", *arguments], check=True)
            os.rename(f"{scratch}/new", folder)


def environment(work: Path, release: str, target: str) -> dict[str, str]:
    """Installs what is missing, and gives the variables under which the tests run."""
    source, needs = work / f"numba-cuda-{release}", RELEASES[release]
    install(source, "--no-deps", f"numba-cuda=={release}")
    path = [str(HERE / "support"), *filter(None, [os.environ.get("PYTHONPATH")])]
    if missing := [module for module in needs if not is_installed(module)]:
        folder = work / "-".join([sys.implementation.cache_tag, *missing])
        install(folder, *(needs[module] for module in missing))
        path.append(str(folder))
    return os.environ | {
        "KEELBACK_TARGET": target,
        "NUMBA_SUITE_SOURCE": str(source / "numba_cuda/numba/cuda"),
        "NUMBA_SUITE_RELEASE": release,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(each) for each in os.pathsep.join(path).split(os.pathsep)),
    }


def run_batch(tests: list[str], variables: dict[str, str]) -> list[Record]:
    """Runs the tests in one process, and in further ones after any that ends it."""
    records: list[Record] = []
    while len(records) < len(tests):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            log.touch()
            command = [sys.executable, "-m", "keelback", str(HERE / "worker.py"), str(log), *tests[len(records) :]]
            # A file, not a pipe, which the children of a process that died would hold open.
            with open(Path(folder, "output"), "w+", errors="replace") as output:
                status = subprocess.call(command, cwd=folder, env=variables, stdout=output, stderr=output)
                output.seek(0)
                detail = f"{output.read()[-4000:]}\nThe process ended with status {status}."
            new = [json.loads(line) for line in log.read_text().splitlines()]
        records += new
        if (status or not new) and len(records) < len(tests):
            records.append({"test": tests[len(records)], "outcome": "crashed", "seconds": 0, "detail": detail})
    passed = sum(record["outcome"] == "passed" for record in records)
    print(f"{tests[0].partition('::')[0]}: {passed} of {len(tests)}", flush=True)
    return records


def batches(tests: list[str]) -> list[list[str]]:
    """The likely longest come first."""
    weighed = []
    for module, group in itertools.groupby(tests, lambda test: test.partition("::")[0]):
        size, members = SLOW.get(module, TESTS_PER_PROCESS), list(group)
        weighed += [(min(len(members) - i, size) / size, members[i : i + size]) for i in range(0, len(members), size)]
    return [batch for _, batch in sorted(weighed, reverse=True)]


def print_causes(failures: list[Record], release: str) -> None:
    causes = tomllib.loads((HERE / release / "causes.toml").read_text())
    counts: collections.Counter[str] = collections.Counter()
    print()
    for record in failures:
        path, _, method = record["test"].split("::")
        name = f"{Path(path).stem.removeprefix('test_')}:{method.removeprefix('test_')}"
        known = (cause for cause, patterns in causes.items() if any(fnmatchcase(name, each) for each in patterns))
        if (cause := next(known, None) if record["outcome"] == "failed" else None) is None:
            print(f"{record['outcome']} with no listed cause: {record['test']}")
        counts[cause or "No listed cause"] += 1
    for cause, count in counts.most_common():
        print(f"{count:5} {cause}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD", help="run only the tests whose names hold one of these")
    parser.add_argument("--release", choices=RELEASES, default="0.20.0", help="whose tests to run")
    parser.add_argument("--list", default="tests", help="the list of names in the release's folder: tests, or nrt")
    parser.add_argument("--target", help="cuda or cpu; by default, the one that Keelback chooses")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)), help="processes at a time")
    parser.add_argument("--work", type=Path, default=HERE.parent / "target/numba-suite", help="the work folder")
    parser.add_argument("--report", type=Path, help="the JSON file of results; by default, one in the work folder")
    parser.add_argument("--at-least", type=int, default=0, metavar="N", help="exit with 1 if fewer tests pass")
    options = parser.parse_args()
    listed = (HERE / options.release / f"{options.list}.txt").read_text().split()
    tests = [test for test in listed if any(w in test for w in options.words or [""])]
    if not tests:
        parser.error("no test's name holds any of those words")
    if options.target:
        os.environ["KEELBACK_TARGET"] = options.target
    probe = [sys.executable, "-c", "from keelback import cuda; print(cuda.get_current_device().target)"]
    chosen = subprocess.run(probe, stdout=subprocess.PIPE, text=True)
    if chosen.returncode:
        return 1

    work, target = options.work.resolve(), chosen.stdout.strip()
    work.mkdir(parents=True, exist_ok=True)
    variables = environment(work, options.release, target)
    report = options.report or work / f"{options.release}-{target}.json"
    records: list[Record] = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for batch in as_completed([pool.submit(run_batch, each, variables) for each in batches(tests)]):
            records += batch.result()
            report.write_text(json.dumps(sorted(records, key=lambda record: record["test"]), indent=1))

    print_causes([record for record in records if record["outcome"] != "passed"], options.release)
    counts = collections.Counter(record["outcome"] for record in records)
    others = ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("failed", "crashed", "skipped"))
    print(f"\n{counts['passed']} of {len(tests)} passed on {target}: {others}. The details are in {report}.")
    return int(counts["passed"] < options.at_least)


if __name__ == "__main__":
    sys.exit(main())
