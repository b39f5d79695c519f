"""Compare numba.cuda-compatible packages with each other and with CUDA C, in one run.

    python benches/compare.py keelback.cuda numba.cuda

A contestant is a module, after any environment variables and interpreter of its own:

    python benches/compare.py keelback.cuda "KEELBACK_SPECIALIZE=0 keelback.cuda" "other/bin/python numba.cuda"

Each measurement runs in a fresh process with the driver's cache and the disk cache off. The parts `race` and `cache`
need an NVIDIA GPU and CuPy, and are left out without them. docs/performance.md says what each figure means.
"""

import argparse
import importlib.util
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SUITES = ("fresh", "field", "basic", "nested", "mixed", "applied", "irregular")
PARTS = ("race", "cache", "compile", "cpu")


def measure(contestant: str, what: str, *details: str, cache: str = "0") -> Any:
    *words, package = shlex.split(contestant)
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    python = next((word for word in words if "=" not in word), sys.executable)
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1", "KEELBACK_CACHE": cache} | settings
    command = [python, str(HERE / "measure.py"), what, package, *details]
    child = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(child.stdout.splitlines()[-1])


def row(label: str, *cells: float | str) -> None:
    print(f"{label:34}" + "".join(f"{cell:>12}" if isinstance(cell, str) else f"{cell:12.3f}" for cell in cells))


def race(contestants: list[str], suites: list[str]) -> bool:
    """Prints a table for each suite, and says whether every result was right."""
    results = [measure(contestant, "race", *suites) for contestant in contestants]
    numbers = range(1, len(results) + 1)
    for suite in suites:
        kernels = [result[suite] for result in results]
        ratios = [{name: it["kernel"] / it["twin"] for name, it in each.items()} for each in kernels]
        print()
        headings = [*(f"({n}) / C" for n in numbers), *(f"({n}) first" for n in numbers)]
        row(f"{suite} kernels, in ms", "CUDA C", *headings, "(1) again")
        for name, ours in kernels[0].items():
            firsts = (each[name]["first"] for each in kernels)
            shown = (
                ratio[name] if each[name]["right"] else "WRONG" for ratio, each in zip(ratios, kernels, strict=True)
            )
            row(name, ours["twin"], *shown, *firsts, ours["recompile"])
        means = [statistics.geometric_mean(each.values()) for each in ratios]
        means += [statistics.geometric_mean(it["first"] for it in each.values()) for each in kernels]
        row("geometric mean", "", *means)
        row("worst", "", *(max(each.values()) for each in ratios))
    print()
    row("", *(f"({n})" for n in numbers))
    row("import and first kernel, ms", *(result["start"] for result in results))
    row("launch with three arrays, us", *(result["launch"] for result in results))
    row("the same with CuPy's arrays, us", *(result["launch_cupy"] for result in results))
    return all(it["right"] for result in results for suite in suites for it in result[suite].values())


def from_disk_cache(contestant: str) -> float | str:
    if not contestant.endswith("keelback.cuda"):
        return "-"
    with tempfile.TemporaryDirectory() as folder:
        measure(contestant, "first_launches", cache=folder)
        return float(measure(contestant, "first_launches", cache=folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contestants", nargs="*", default=["keelback.cuda", "numba.cuda"])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES, help="the sets of kernels to race")
    arguments = parser.parse_args()
    contestants, parts, right = arguments.contestants, set(arguments.only), True
    for number, contestant in enumerate(contestants, 1):
        print(f"({number}) {contestant}")
    if parts & {"race", "cache"} and not (shutil.which("nvidia-smi") and importlib.util.find_spec("cupy")):
        print("There is no NVIDIA GPU with CuPy here, so kernel times, launches and the disk cache are left out.")
        parts -= {"race", "cache"}
    if "race" in parts:
        right = race(contestants, arguments.suites)
    if "cache" in parts:
        row("first launch from disk cache, ms", *map(from_disk_cache, contestants))
    if "compile" in parts:
        row("compile_ptx, ms", *(measure(contestant, "compile_ptx") for contestant in contestants))
        row("peak memory for one kernel, MB", *(measure(contestant, "memory") for contestant in contestants))
    if "cpu" in parts and not importlib.util.find_spec("pyopencl"):
        print("pyopencl is not installed, so the CPU target is left out.")
    elif "cpu" in parts:
        print(flush=True)
        right &= subprocess.run([sys.executable, str(HERE / "cpu.py")], check=False).returncode == 0
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
