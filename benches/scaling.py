"""How compile time grows with a kernel: `python benches/scaling.py [--peer PYTHON] [SHAPE ...]`.

Each shape is compiled at two sizes, ten times apart, in a fresh process that has compiled a small kernel. The figures
are processor time: of one `compile_ptx`, of the PTX for a first variant, and of a first launch on the CPU target. The
last row is `keelback opt --canonicalize --cse` on blocks that share one exit. The peer is an interpreter that has
numba-cuda. No GPU is needed.
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

SIGNATURE = "void(float64[::1], int64)"
PATIENCE = 30
FIRST_VARIANT = "{arg0.dim0 = [0, 1073741824], arg1 = [0, 1073741824], grid.x = [1, 1048576], small = [0], apart = [0]}"

WHOLE = f"""
import importlib, numpy, runpy, signal, sys, time, types
cuda = importlib.import_module(sys.argv[1])
if sys.argv[1] == "numba.cuda":  # it asks the GPU for its architecture whenever it meets a device function
    cuda.dispatcher.get_current_device = lambda: types.SimpleNamespace(compute_capability=(7, 5))
def small(a, n):
    a[n] = a[0] * 2
def build(function):
    if sys.argv[3] == "launch":
        cuda.jit(function)[1, 1](numpy.zeros(1 << 15), 1)
    else:
        cuda.compile_ptx(function, "{SIGNATURE}", cc=(7, 5))
build(small)
kernel = runpy.run_path(sys.argv[2])["kernel"].py_func
signal.setitimer(signal.ITIMER_PROF, {PATIENCE})
begin = time.process_time()
build(kernel)
print(time.process_time() - begin)
"""


def kernel(lines: list[str]) -> str:
    body = ["i = cuda.grid(1)", "x, y = a[i], a[n]", *lines, "a[i] = x + y"]
    return "@cuda.jit\ndef kernel(a, n):\n" + "".join(f"    {line}\n" for line in body)


def statements(size: int) -> str:
    return kernel([f"x = x * y + {k}.5" if k % 2 else f"y = y - x * {k + 2}" for k in range(size)])


def branches(size: int) -> str:
    return kernel(
        [line for k in range(size) for line in (f"if x > {k}:", f"    x = x * y - {k}", "else:", "    y += x")]
    )


def functions(size: int) -> str:
    calls = [f"f{k - 1}(x, y)" if k else "x" for k in range(size)]
    chain = [f"@cuda.jit(device=True)\ndef f{k}(x, y):\n    return {call} * y + {k}\n" for k, call in enumerate(calls)]
    return "".join(chain) + kernel([f"x = f{size - 1}(x, y)"])


def terms(size: int) -> str:
    return kernel(["x = " + " + ".join(f"{'xy'[k % 2]} * {k + 2}.5" for k in range(size))])


def updates(size: int) -> str:
    return kernel([f"if a[n + {k}] > x: a[i] += {k}" for k in range(size)])


def slices(size: int) -> str:
    return kernel([f"a[i + {k}:n + {2 * k}] += y * {k}" for k in range(size)])


def shifts(size: int) -> str:
    return kernel([f"a[{k + 1}:n] += a[{k}:n - 1]" for k in range(size)])


def temporaries(size: int) -> str:
    return kernel([f"x += (a[{k}:n] * y)[i] + a[{k}:{k + 3}].sum()" for k in range(size)])


def scratch(size: int) -> str:
    lines = ["t{k} = cuda.local.array(4, 'float64')", "for j in range(4): t{k}[j] = a[j + {k}]", "x += t{k}[n & 3]"]
    return kernel([line.format(k=k) for k in range(size) for line in lines])


def atomics(size: int) -> str:
    return kernel([f"cuda.atomic.add(a, n + {k}, x)" for k in range(size)])


def assertions(size: int) -> str:
    return kernel([f"assert a[n + {k}] <= x and n != {k + 2}, '{k}'" for k in range(size)])


def mathematics(size: int) -> str:
    return "import math\n" + kernel(
        [f"x = math.{('sin', 'exp', 'tanh')[k % 3]}(x) / (y + {k + 1})" for k in range(size)]
    )


def indices(size: int) -> str:
    return kernel([f"n = (n * {k + 3} + i) % 1021 ^ int(a[n]) // {k + 2}" for k in range(size)] + ["x += n"])


def stores(size: int) -> str:
    return kernel([f"a[i + {k}] = a[n + {k}] * x + a[n + {k + 1}]" for k in range(size)])


def loops(size: int) -> str:
    return kernel([line for k in range(size) for line in ("for j in range(n):", f"    x += a[j + {k}] * y")])


def searches(size: int) -> str:
    return kernel([line for k in range(size) for line in (f"while x < a[{k}]:", "    x += 1", "    if x > y: break")])


def calls(size: int) -> str:
    callee = "@cuda.jit(device=True)\ndef f(a, x, k):\n    if x > a[k]: return x - 1\n    return x * a[k + 1]\n"
    return callee + kernel([f"x = f(a, x, n + {k})" for k in range(size)])


def variables(size: int) -> str:
    first, steps = [f"v{k} = a[{k}]" for k in range(size)], [f"    if v{k} > y: v{k} *= x" for k in range(size)]
    return kernel([*first, "for j in range(n):", *steps, *[f"x += v{k}" for k in range(size)]])


def nests(size: int) -> str:
    """Python allows 20 loops and 100 levels."""
    heads = [f"for j{k} in range(n):" if k % 5 == 0 else f"if a[{k}] < x:" for k in range(size)]
    return kernel([" " * k + line for k, head in enumerate(heads) for line in (head, f" x += a[n + {k}]")])


def cases(size: int) -> str:
    return kernel([f"{'elif' if k else 'if'} n == {k}: x = a[i + {k}] * y" for k in range(size)])


def returns(size: int) -> str:
    return kernel([line for k in range(size) for line in (f"if a[n + {k}] > x: return", f"a[i] = x + {k}")])


def barriers(size: int) -> str:
    return kernel([line for k in range(size) for line in (f"a[i] = x * a[n + {k}]", "cuda.syncthreads()")])


SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    write.__name__: (write, least)
    for least, writers in {
        1000: [statements],
        100: [branches, terms, updates, stores, calls, variables, returns, atomics, assertions, indices],
        50: [cases, mathematics],
        20: [loops, searches, barriers, scratch],
        10: [functions, slices, shifts, temporaries],
        8: [nests],
    }.items()
    for write in writers
}


def shared_exit(size: int) -> str:
    """IR in which every block may leave for the same one."""
    blocks = [
        f"^b{k}:\n  %k{k} = arith.constant {k} : i64\n  %c{k} = arith.cmpi eq, %n, %k{k} : i64\n"
        f"  cf.cond_br %c{k}, ^exit(%k{k} : i64), ^b{k + 1}\n"
        for k in range(size)
    ]
    end = f"^b{size}:\n  cf.br ^exit(%n : i64)\n^exit(%r: i64):\n  return %r : i64\n"
    return f"func.func @f(%n: i64) -> i64 {{\n  cf.br ^b0\n{''.join(blocks)}{end}}}\n"


def in_python(python: str, package: str, job: str) -> Callable[[Path, str], float]:
    def measure(path: Path, source: str) -> float:
        path.write_text(f"import {package} as cuda\n{source}")
        environment = os.environ | {"KEELBACK_CACHE": "0", "KEELBACK_TARGET": "cpu"}
        command = [python, "-c", WHOLE, package, str(path), job]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        if done.returncode not in (0, -signal.SIGPROF):
            print(*re.findall(r"\w+Error\b.*", done.stderr)[-1:], f"(status {done.returncode})", file=sys.stderr)
        return float(done.stdout.split()[-1]) if done.returncode == 0 else float("nan")

    return measure


def command_seconds(*arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(["keelback", *arguments, "-o", os.devnull], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def beyond_start(path: Path, sources: tuple[str, str], command: str, *options: str) -> float:
    """The command's time for the second source, less that for the first, which is tiny."""
    times = []
    for source in sources:
        path.write_text(source)
        times.append(command_seconds(command, str(path), *options))
    return times[1] - times[0]


def first_variant(path: Path, source: str) -> float:
    tiny, whole = (f"import keelback.cuda as cuda\n{text}" for text in (kernel([]), source))
    return beyond_start(path, (tiny, whole), "compile", "--sig", SIGNATURE, "--facts", FIRST_VARIANT)


def tidying(path: Path, source: str) -> float:
    return beyond_start(path.with_suffix(".mlir"), (shared_exit(1), source), "opt", "--canonicalize", "--cse")


def row(name: str, write: Callable[[int], str], least: int, measures: list[Callable[[Path, str], float]]) -> None:
    cells = []
    with tempfile.TemporaryDirectory() as folder:
        for measure in measures:
            small, large = (measure(Path(folder, "kernel.py"), write(size)) for size in (least, 10 * least))
            cells.append(f"{small * 1e3:,.0f} ms, {large * 1e3:,.0f} ms: {large / small:.1f}")
    print(f"| {name} | {least:,}, {10 * least:,} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join([*SHAPES, "exits"]))
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter that has numba-cuda")
    arguments = parser.parse_args()
    columns = {
        "compile_ptx": in_python(sys.executable, "keelback.cuda", "ptx"),
        "First variant": first_variant,
        "CPU launch": in_python(sys.executable, "keelback.cuda", "launch"),
    }
    if arguments.peer:
        columns["numba-cuda"] = in_python(arguments.peer, "numba.cuda", "ptx")
    print(f"nan is a failure, or over {PATIENCE} s.\n\n| Shape | Sizes | {' | '.join(columns)} |")
    print("|---" * (2 + len(columns)) + "|")
    for name in arguments.shapes or [*SHAPES, "exits"]:
        if name == "exits":
            row(name, shared_exit, 5000, [tidying])
        else:
            row(name, *SHAPES[name], list(columns.values()))


if __name__ == "__main__":
    main()
