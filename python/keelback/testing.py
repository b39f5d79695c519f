"""Helpers for testing passes with pytest. They need the extra `keelback[test]`, and no LLVM."""

import inspect
import io
import pathlib
import tempfile
from collections.abc import Iterable
from typing import Any

from keelback import ir
from keelback.cuda.dispatcher import CUDADispatcher
from keelback.passes import Pass

__all__ = ["check_pass", "filecheck", "snapshot_stages"]

STAGES = ("py", "ssa", "typed", "loops", "mlir", "llvm", "ptx")


def filecheck(subject: object, checks: str, *, prefix: str = "CHECK") -> None:
    """Asserts that a module, an op or any text meets the `CHECK:` lines in `checks`, as LLVM's FileCheck reads them."""
    __tracebackhide__ = True
    try:
        from filecheck.matcher import Matcher
        from filecheck.options import Options
    except ImportError as error:
        raise ImportError("FileCheck-style checks need: pip install 'keelback[test]'") from error
    with tempfile.TemporaryDirectory() as folder:
        checks_file, input_file = pathlib.Path(folder, "checks"), pathlib.Path(folder, "input")
        checks_file.write_text(checks + "\n", encoding="utf-8")
        input_file.write_text(f"{subject}\n", encoding="utf-8")
        matcher = Matcher.from_opts(Options(str(checks_file), str(input_file), check_prefixes=[prefix]))
        report = matcher.stderr = io.StringIO()
        with matcher.operations.input:
            status = matcher.run()
    if status != 0:
        raise AssertionError(f"{report.getvalue().replace(folder + '/', '')}\nThe whole input:\n{subject}")


def check_pass(text: str, *steps: Pass | str, target: str = "cuda") -> ir.Module:
    """Runs passes on IR text, and asserts that the result meets the `// CHECK:` comments of that text."""
    __tracebackhide__ = True
    module = ir.parse(inspect.cleandoc(text), target=target)
    module.run(*steps)
    filecheck(module, text)
    return module


def snapshot_stages(
    snapshot: Any, kernel: CUDADispatcher, signature: object = None, stages: Iterable[str] = STAGES
) -> None:
    """Asserts that each stage of a kernel is as `pytest --snapshot-update` stored it. `snapshot` is syrupy's fixture.

    The code is CUDA's for sm_80, so that it is the same on every machine.
    """
    __tracebackhide__ = True
    from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode

    class Text(SingleFileSnapshotExtension):
        _write_mode = WriteMode.TEXT
        file_extension = "txt"

    compiled, changed = kernel._one(signature), []
    for stage in stages:
        stored = snapshot(name=stage, extension_class=Text)
        if not stored == compiled.inspect_ir(stage, cuda=True, cc=(8, 0)):
            changed += [f"stage '{stage}' is not as in its snapshot:", *stored.get_assert_diff()]
    if changed:
        raise AssertionError("\n".join([*changed, "pytest --snapshot-update accepts the changes"]))
