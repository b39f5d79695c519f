"""Runs the tests named in its arguments, and writes a line of JSON to the file named first as each one ends."""

import faulthandler
import importlib
import json
import sys
import time
import traceback
import unittest
import warnings

import pytest

SECONDS_PER_TEST = 120


def run(test: str) -> tuple[str, str]:
    """The outcome, and why it is not `passed`."""
    path, class_name, method = test.split("::")
    result = unittest.TestResult()
    try:
        importlib.import_module("numba.cuda.testing").CUDATestCase._dump_failed_filechecks = False
        module = importlib.import_module("numba.cuda.tests." + path.removesuffix(".py").replace("/", "."))
        with warnings.catch_warnings():
            unittest.TestSuite([getattr(module, class_name)(method)]).run(result)
    except pytest.skip.Exception as skip:
        return "skipped", str(skip)
    except Exception:
        return "failed", traceback.format_exc()
    if failures := result.errors + result.failures + result.expectedFailures:
        # What unittest makes of a skip of pytest's.
        if (last := failures[0][1].splitlines()[-1]).startswith("Skipped: "):
            return "skipped", last
        return "failed", failures[0][1]
    if result.unexpectedSuccesses:
        return "failed", "It passed, and is marked as expected to fail."
    if whole := [reason for case, reason in result.skipped if not hasattr(case, "test_case")]:
        return "skipped", whole[0]
    return "passed", ""


def main(log: str, tests: list[str]) -> None:
    # As a program does it: with Numba imported first, warnings are of its own classes.
    from numba import cuda

    faulthandler.enable()
    for test in tests:
        faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True)
        start = time.perf_counter()
        outcome, detail = run(test)
        with open(log, "a") as file:
            record = {"test": test, "outcome": outcome, "seconds": time.perf_counter() - start, "detail": detail}
            print(json.dumps(record), file=file)
        try:
            cuda.synchronize()
        except cuda.cudadrv.driver.CudaAPIError:
            # A kernel's fault ruins the context, so the other tests get a new process.
            return
        except Exception:
            # What a kernel raised and its test did not wait for is no fault of the next test.
            traceback.print_exc()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
