"""What passes in Python, and an outside compiler, cost. Use a release build.

python benches/python_passes.py [--ops N] [--compiler PATH]

The first figure needs xDSL (`pip install xdsl`). `--compiler` is the binary of examples/tutorial.
"""

import argparse
import importlib.util
import io
import os
import statistics
import subprocess
import sys
import time

from keelback import ir, passes

# Prints the milliseconds from the import of `keelback.passes` to the end of the process's first launch.
FIRST_LAUNCH = """
import sys, time
import numpy as np
from keelback import cuda

a = cuda.to_device(np.arange(128 * 32))
cuda.synchronize()
started, own = time.perf_counter(), []
if sys.argv[1] == "pattern":
    from keelback import passes

    @passes.pattern("arith.muli")
    def double_to_add(op, rewriter):
        x, factor = op.operands
        if factor.constant != 2:
            return passes.decline("the factor is not 2")
        rewriter.replace(op, rewriter.create("arith.addi", x, x))

    own = [double_to_add]

@cuda.jit(passes=own)
def scale(a):
    i = cuda.grid(1)
    a[i] = 2 * a[i]

scale[128, 32](a)
cuda.synchronize()
first = time.perf_counter() - started
launch, started = scale[128, 32], time.perf_counter()
for _ in range(500):
    launch(a)
cuda.synchronize()
print(first * 1e3, (time.perf_counter() - started) / 500 * 1e6)
"""


def module_text(ops):
    """Functions of 100 ops. Half are products, and half of those double."""
    lines = []
    for number in range(ops // 100):
        lines += [
            f"func.func @f{number}(%v0: i64) -> i64 {{",
            "%c2 = arith.constant 2 : i64",
            "%c3 = arith.constant 3 : i64",
        ]
        steps = ["arith.muli %v{}, %c2", "arith.addi %v{}, %c2", "arith.muli %v{}, %c3", "arith.xori %v{}, %v0"]
        lines += [f"%v{at + 1} = {steps[at % 4].format(at)} : i64" for at in range(96)]
        lines += ["func.return %v96 : i64", "}"]
    return "\n".join(lines)


@passes.pattern("arith.muli")
def double_to_add(op, rewriter):
    x, factor = op.operands
    if factor.constant != 2:
        return passes.decline("the factor is not 2")
    rewriter.replace(op, rewriter.create("arith.addi", x, x))


def with_keelback(text):
    module = ir.parse(text)
    module.run(double_to_add)
    return str(module)


def xdsl_runner():
    from xdsl.context import Context
    from xdsl.dialects import arith, builtin, func
    from xdsl.parser import Parser
    from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
    from xdsl.printer import Printer

    class DoubleToAdd(RewritePattern):
        @op_type_rewrite_pattern
        def match_and_rewrite(self, op: arith.MuliOp, rewriter: PatternRewriter):
            factor = op.rhs.owner
            if isinstance(factor, arith.ConstantOp) and factor.value.value.data == 2:
                rewriter.replace(op, arith.AddiOp(op.lhs, op.lhs))

    context = Context()
    for dialect in (builtin.Builtin, arith.Arith, func.Func):
        context.load_dialect(dialect)

    def run(text):
        module, stream = Parser(context, text).parse_module(), io.StringIO()
        PatternRewriteWalker(DoubleToAdd()).rewrite_module(module)
        Printer(stream=stream).print_op(module)
        return stream.getvalue()

    return run


def timed(run, text, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = run(text)
        times.append(time.perf_counter() - started)
    assert result.count("arith.muli") * 2 == text.count("arith.muli")
    return min(times)


def first_launches(cases, repeats):
    """The median first and later launch of each case, in fresh processes that take turns, without the disk cache."""
    figures = {name: [] for name in cases}
    for _ in range(repeats):
        for name, variables in cases.items():
            environment = os.environ | {"KEELBACK_CACHE": "0"} | variables
            output = subprocess.check_output([sys.executable, "-c", FIRST_LAUNCH, name], env=environment)
            figures[name].append([float(word) for word in output.split()])
    return {name: [statistics.median(column) for column in zip(*rows, strict=True)] for name, rows in figures.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=7, help="processes for each first launch; 0 skips them")
    parser.add_argument("--compiler")
    arguments = parser.parse_args()

    if arguments.ops:
        text = module_text(arguments.ops)
        ours = timed(with_keelback, text, 3)
        print(f"parse, rewrite and print {arguments.ops:,} ops: Keelback {ours:.3f} s")
        if importlib.util.find_spec("xdsl"):
            theirs = timed(xdsl_runner(), text, 1)
            print(f"the same in xDSL: {theirs:.3f} s, of which Keelback takes {ours / theirs:.3f}")
        else:
            print("xDSL is not installed")
    if arguments.repeats:
        cases = {"plain": {}, "pattern": {}}
        if arguments.compiler:
            cases["compiler"] = {"KEELBACK_COMPILER": arguments.compiler}
        figures = first_launches(cases, arguments.repeats)
        for name, (first, later) in figures.items():
            print(
                f"{name}: first launch {first:.1f} ms ({first - figures['plain'][0]:+.1f}), later ones {later:.1f} µs"
            )


if __name__ == "__main__":
    main()
