"""Damages valid kernels at random, and lists those that either frontend answers with a crash or an internal error."""

import argparse
import ast
import copy
import faulthandler
import os
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

from keelback import _native, cuda, errors

ROOT = Path(__file__).parents[1]
SECONDS_PER_KERNEL = 60
SIGNATURE = "void(float32[:], int16[:, ::1], float32, uint8, complex64[:, :, :], UniTuple(int64, 2))"
PARAMETERS = ["a", "m", "x", "n", "z", "pair"]
IMPORTS = "import cmath, math, operator\nimport numpy as np\nfrom keelback import cuda\n\n"
ODDITIES = """None ... () 0 -1 1.5 2j True 'text' b'b' 1<<63 1<<64 -(1<<63) 1e999 (1,2.5) ((),) (a,m) a[1:] m[0]
    m.T a[None] z[0,0,0] m[0,0,...] a.flat range(n) slice(n) zip(a,m) enumerate(pair) np.float16(x) np.float32 a.dtype
    math cuda.blockDim (x)if(n)else(None) (a)if(n)else(None) cuda.float32x2(x,x) lambda:n kernel ValueError""".split()
NUMBERS = "x n 3 n>0 np.int8(n) np.uint64(n) np.float16(x) cuda.bf16.bfloat16(x) z[0,0,0]".split()


def builtins() -> list[str]:
    """The names in the table of functions in the language reference; those of methods start with a dot."""
    owners = {
        "Builtins": "",
        "`math`": "math.",
        "NumPy": "np.",
        "Numbers": ".",
        "Strings": ".",
        "Arrays": ".",
        "`cuda.atomic`": "cuda.atomic.",
    }
    table = (ROOT / "docs/language.md").read_text().partition("## Functions")[2].partition("## Types")[0]
    names = []
    for row, cell in re.findall(r"^\| (\S+) \| (.*) \|$", table, re.MULTILINE):
        words = re.findall(r"\w[\w.]*", " ".join(re.findall("`(.*?)`", cell)))
        names += [owners.get(row, "cuda.") + word.removeprefix("cuda.") for word in words if word != "in"]
    return [*names, "np.add", "np.log2", "np.maximum", "np.invert", "cmath.sqrt", "cuda.fp16.hfma", "operator.setitem"]


def statements() -> list[ast.stmt]:
    """Those of the examples' kernels and the language tests' kernels."""
    paths = sorted([*ROOT.glob("examples/*.py"), *ROOT.glob("python/tests/language/test_*.py")])
    functions = (node for path in paths for node in ast.walk(ast.parse(path.read_text())))
    is_kernel = lambda it: it.name in ("_", "f") or any("cuda" in ast.unparse(d) for d in it.decorator_list)  # noqa: E731
    return [part for it in functions if isinstance(it, ast.FunctionDef) and is_kernel(it) for part in it.body]


class Mutator(ast.NodeTransformer):
    """Gives a statement the kernel's own variables, and replaces a few of its expressions."""

    def __init__(self, seed: int, names: list[str]) -> None:
        self.random, self.names = random.Random(seed), names

    def operand(self) -> str:
        return f"({self.random.choice(self.random.choice([PARAMETERS, ODDITIES, NUMBERS, NUMBERS]))})"

    def expression(self) -> str:
        name, arguments = (
            self.random.choice(self.names),
            [self.operand() for _ in range(self.random.choice([0, 1, 1, 2, 2, 3]))],
        )
        callee = self.operand() + name if name.startswith(".") else name
        operator = self.random.choice("+ - * / // % ** << & < == is in and".split())
        forms = [f"{callee}({', '.join(arguments)})"] * 4 + [
            callee,
            self.operand(),
            f"{self.operand()}[{self.operand()}]",
        ]
        return self.random.choice([*forms, f"{self.operand()} {operator} {self.operand()}"])

    def visit(self, node: ast.AST) -> ast.AST:
        is_read = isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if is_read and self.random.random() < 0.03:
            return ast.parse(self.expression(), mode="eval").body
        if isinstance(node, ast.Name) and node.id not in {
            *dir(__builtins__),
            "np",
            "math",
            "cmath",
            "cuda",
            "operator",
        }:
            is_array = node.id in ("out", "a", "m") or self.random.random() < 0.2
            return ast.Name(self.random.choice(PARAMETERS[:2] if is_array else PARAMETERS[2:4]), node.ctx)
        return self.generic_visit(node)

    def kernel(self, corpus: list[ast.stmt]) -> str:
        if self.random.random() < 0.7:
            target = self.random.choice(
                ["v", "v", "z[0, 0, 0]", "z[0, 0, 0]", "m[:]", "x, v", f"{self.operand()}[{self.operand()}]"]
            )
            body = self.random.choice(
                [f"{target} = {self.expression()}"] * 5 + [f"for v in {self.expression()}: a[0] = v"]
            )
        else:
            body = "\n".join(
                ast.unparse(self.visit(copy.deepcopy(it)))
                for it in self.random.sample(corpus, self.random.choice([1, 1, 2]))
            )
        text = f"def kernel({', '.join(PARAMETERS)}):\n    " + body.replace("\n", "\n    ") + "\n"
        if self.random.random() < 0.1:
            at = self.random.randrange(len(text))
            text = text[:at] + self.random.choice(["", "(", "\t", "\n", "é", "\0", "*", ":"]) + text[at + 1 :]
        return text


def attempt(text: str, target: str, folder: Path) -> tuple[bool, str]:
    """Whether the kernel compiled, and what went wrong that should not have."""
    path, log = folder / "kernel.py", folder / "log"
    path.write_text(f"{IMPORTS}@cuda.jit\n{text}")
    kept = os.dup(2)
    with log.open("w") as file:
        os.dup2(file.fileno(), 2)
        status = _native.run_command(
            [
                "keelback",
                "compile",
                str(path),
                "--sig",
                SIGNATURE,
                "--target",
                target,
                "--verify-each",
                "-o",
                str(folder / "out"),
            ]
            + ["--emit", "opencl"] * (target == "opencl")
        )
    os.dup2(kept, 2)
    os.close(kept)
    if status not in (0, 1) or re.search("panicked|left the IR invalid|reproducer|LLVM|MLIR", log.read_text()):
        return False, log.read_text()
    try:
        code = compile(IMPORTS + text, "<mutant>", "exec")
    except (SyntaxError, ValueError):
        return False, ""
    # Only a definition may run.
    if len(ast.parse(text).body) == 1 and text.startswith(f"def kernel({', '.join(PARAMETERS)}):"):
        exec(code, names := {})
        names["kernel"] = cuda.jit(names["kernel"])
        try:
            cuda.compile_ptx(names["kernel"].py_func, SIGNATURE)
        except errors.InternalError as error:
            return False, str(error)
        except (errors.NumbaError, errors.UnsupportedBytecodeError, TypeError, ValueError):
            pass
    return status == 0, ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    corpus, names, terminal = statements(), builtins(), os.dup(2)
    faulthandler.enable(terminal)
    compiled = faults = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            faulthandler.dump_traceback_later(SECONDS_PER_KERNEL, exit=True, file=terminal)
            text = Mutator(seed, names).kernel(corpus)
            worked, fault = attempt(text, ("cuda", "cpu", "opencl")[seed % 3], Path(folder))
            compiled, faults = compiled + worked, faults + bool(fault)
            if fault:
                print(f"seed {seed}:\n{text}{fault}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{options.count} mutants, of which {compiled} compiled; {faults} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
