"""Runs seeded random kernels in several ways, and lists the seeds on which the ways disagree."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from keelback._native import random_kernel, random_nest

# The environment of each way to run a kernel. The unoptimised ones also take the other frontend.
VARIANTS = {
    **{target: {"KEELBACK_TARGET": target} for target in ("cpu", "cuda", "opencl")},
    **{f"{it}-unoptimised": {"KEELBACK_TARGET": it, "KEELBACK_FRONTEND": "source"} for it in ("cpu", "cuda")},
    **{
        f"{target}-{mode}": {"KEELBACK_TARGET": target, "KEELBACK_SPECIALIZE": setting}
        for target in ("cpu", "cuda")
        for mode, setting in (("general", "0"), ("hot", "hot"))
    },
    "cuda-lto": {"KEELBACK_TARGET": "cuda"},
    "numba-cpu": {},
    "numba-cuda": {},
}


def outcomes(variant: str, seeds: range, kind: str) -> dict[int, str]:
    """A process that dies or hangs is blamed on the seed that it had reached, and another goes on from there."""
    found: dict[int, str] = {}
    while remaining := seeds[len(found) :]:
        script = Path(__file__).with_name("variant.py")
        command = [sys.executable, str(script), variant, kind, *map(str, remaining)]
        environment = os.environ | VARIANTS[variant] | {"KEELBACK_CACHE": "0"}
        try:
            process = subprocess.run(command, env=environment, capture_output=True, timeout=60 + 5 * len(remaining))
            printed, ending = process.stdout, f"status {process.returncode} {process.stderr[-200:]!r}"
        except subprocess.TimeoutExpired as timeout:
            printed, ending = timeout.stdout or b"", "no answer"
        lines = printed.decode().splitlines()
        found |= {int(seed): outcome for seed, outcome in (line.split(" ", 1) for line in lines)}
        if len(lines) < len(remaining):
            found[remaining[len(lines)]] = f"error: {ending}"
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", default=["cpu", "cpu-unoptimised", "cpu-hot"], help=", ".join(VARIANTS))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--inexact", action="store_true", help="fuse products and call math, on one target")
    kinds.add_argument("--nests", action="store_true", help="only contractions, row loops and atomics, on one target")
    parser.add_argument("--show", type=int, metavar="SEED", help="print that kernel instead")
    options = parser.parse_args()
    if options.show is not None:
        print((random_nest(options.show) if options.nests else random_kernel(options.show, options.inexact))[0])
        return 0
    if options.nests and not all(name.endswith(("-general", "-hot")) for name in options.variants):
        parser.error("--nests compares a target's -general and -hot variants")
    kind = "nests" if options.nests else "inexact" if options.inexact else "exact"
    seeds = range(options.first, options.first + options.count)
    size = min(50, -(-len(seeds) // options.jobs))
    faults = compared = rearranged = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
        started = [{name: pool.submit(outcomes, name, batch, kind) for name in options.variants} for batch in batches]
        for batch, runs in zip(batches, started, strict=True):
            for seed in batch:
                found = {name: run.result()[seed] for name, run in runs.items() if run.result()[seed] != "skipped"}
                compared += len(found) > 1
                rearranged += any(it.endswith("*") for it in found.values())
                if len({it.rstrip("*") for it in found.values()}) > 1 or any(
                    it.startswith("error") for it in found.values()
                ):
                    faults += 1
                    print(f"seed {seed}: {found}", flush=True)
            print(f"{batch.stop - seeds.start} of {len(seeds)} seeds, {faults} disagree", file=sys.stderr, flush=True)
    print(f"{compared} kernels compared across {', '.join(options.variants)}; {faults} disagree")
    if options.nests:
        print(f"{rearranged} had their threads rearranged")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
