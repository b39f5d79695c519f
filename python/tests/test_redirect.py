import importlib.util
import os

import pytest

REDIRECT = ("-m", "keelback")
needs_numba = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="Numba is not installed")


def test_a_script_runs_as_python_would_run_it(run_python):
    source = """
        import os, sys
        print(__name__, sys.argv[1:], sys.path[0] == os.path.dirname(__file__), sys.warnoptions)
        sys.exit(3)
    """
    result = run_python(source, "-Wignore", *REDIRECT, arguments=["-m", "a b"], status=3)
    assert result.stdout == "__main__ ['-m', 'a b'] True ['ignore']\n"


def test_numbas_module_paths_give_ours(run_python):
    source = """
        import numba.cuda.cudadrv.driver as driver
        from numba import cuda
        from numba.cuda.cudadrv.devicearray import DeviceNDArray
        from numba.cuda.cudadrv.error import CudaSupportError
        from numba.cuda.core import config
        import keelback.cuda.core.config, keelback.cuda.cudadrv.error, numba.cuda.errors, numba.cuda.core.config

        assert cuda is keelback.cuda and driver is keelback.cuda.cudadrv.driver and config is keelback.config
        assert CudaSupportError is keelback.errors.CudaSupportError and isinstance(cuda.to_device([1]), DeviceNDArray)
        import numba.cuda.no_such_part
    """
    assert "'numba.cuda.no_such_part': Keelback has no counterpart" in run_python(source, *REDIRECT, status=1).stderr


def test_modules_and_child_processes_are_redirected(run_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    source = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "from numba import cuda; print(cuda.__name__)"])
    """
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    output = run_python(source, *REDIRECT, "-m", "script", PYTHONPATH=path).stdout.split()
    assert sorted(output) == ["customized"] * 3 + ["keelback.cuda"]


def test_host_functions_and_errors_of_numba_work_with_or_without_it(run_python):
    source = """
        import numba
        from numba.core.errors import TypingError
        from keelback import errors

        @numba.njit(fastmath=True)
        def total(n):
            result = 0
            for i in numba.prange(n):
                result += i
            return result

        numba.config.CUDA_WARN_ON_IMPLICIT_COPY = 0
        from numba import cuda
        print(total(4), total.py_func(5), cuda.config.CUDA_WARN_ON_IMPLICIT_COPY)
        print(isinstance(errors.NumbaTypeError("x"), TypingError))
    """
    assert run_python(source, *REDIRECT).stdout == "6 10 0\nTrue\n"


def test_bfloat16_is_among_the_types_with_or_without_numba(run_python):
    source = """
        from numba import cuda, types
        print(cuda.compile_ptx(lambda x: types.bfloat16(x), (types.float32,), device=True)[1])
    """
    assert run_python(source, *REDIRECT).stdout == "bfloat16\n"


@needs_numba
@pytest.mark.parametrize("first", ["numba", "keelback.errors"])
def test_numbas_classes_catch_ours(run_python, first):
    source = f"""
        import {first}, pickle, warnings
        import numba.core.errors as theirs
        from keelback import errors

        for name in dir(errors):
            if name.endswith(("Error", "Warning")) and hasattr(theirs, name):
                assert isinstance(getattr(errors, name)("text"), getattr(theirs, name)), name
        assert str(pickle.loads(pickle.dumps(errors.TypingError("text")))) == "text"
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", theirs.NumbaPerformanceWarning)
        warnings.warn(errors.NumbaPerformanceWarning("slow"))
    """
    assert run_python(source).stderr == ""
