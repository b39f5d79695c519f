"""Makes numba-cuda's tests importable under the redirect, in every process of a run.

The tests and their helpers come unedited from numba-cuda's wheel. The internals that they import are supplied here:
harmless ones for real, and the rest as placeholders that fail any test that goes on to use them.
"""

import importlib
import os
import sys
import tempfile
from importlib.machinery import ModuleSpec, PathFinder
from types import SimpleNamespace

FROM_WHEEL = ("numba.cuda.tests", "numba.cuda.testing", "numba.cuda.libdevicefuncs")


def internal(name):
    def unavailable(*args, **keywords):
        raise NotImplementedError(f"{name} is an internal of Numba's")

    return unavailable


def unchanged(template):
    return template


def include_folder():
    return os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")


# Modules below `numba.cuda`, and what each holds.
SUPPLIED = {
    "_internal.cuda_bf16": lambda: {
        **{
            name: value for name, value in vars(importlib.import_module("keelback.cuda.bf16")).items() if name[0] != "_"
        },
        "nv_bfloat16": importlib.import_module("keelback.cuda.bf16").bfloat16,
    },
    "cuda_paths": lambda: {"get_conda_ctk_libdir": lambda: None},
    # Typing templates go with lowering functions that need llvmlite, and Keelback refuses those.
    "cudadecl": lambda: {"registry": SimpleNamespace(register_attr=unchanged, register_global=lambda _: unchanged)},
    "cudadrv.libs": lambda: {
        "get_cuda_include_dir": include_folder,
        # Keelback links no library for grid synchronisation, so none can be missing.
        "get_cudalib": lambda name, static: tempfile.gettempdir(),
        "check_static_lib": lambda path: None,
    },
    "utils": lambda: {"PYVERSION": sys.version_info[:2]},
}

# Names that are added to modules of Keelback's.
ADDED = {
    "cudadrv.driver": {
        "_Linker": SimpleNamespace(new=internal("_Linker")),
        "_have_nvjitlink": lambda: True,
    },
    "cudadrv.nvrtc": {"find_closest_arch": lambda compute_capability: compute_capability},
    "config": {"_OptLevel": int},
    "memory_management.nrt": {"get_include": internal("get_include")},
    "typing": {"cffi_utils": SimpleNamespace(SUPPORTED=True)},
    "typing.templates": {"AbstractTemplate": object, "AttributeTemplate": object},
}

# What the tests of 0.30.4 import besides: whole modules of placeholders, and placeholders in modules that exist.
INTERNAL_MODULES = ""
INTERNAL_NAMES = {}
if os.environ.get("NUMBA_SUITE_RELEASE") == "0.30.4":
    INTERNAL_MODULES = """
        _compat codegen core.analysis core.bytecode core.caching core.callconv core.compiler core.controlflow
        core.imputils core.inline_closurecall core.ir core.ir_utils core.options core.postproc core.pythonapi
        core.rewrites core.untyped_passes cudadrv.dummyarray cudadrv.nvvm flags
    """
    ADDED["config"] |= {"CUDA_DEBUG_POLY": False}
    ADDED["cudadrv.nvrtc"]["_get_nvrtc_version"] = lambda: sys.modules["keelback.cuda.cudadrv.nvrtc"].get_version()
    INTERNAL_NAMES = {
        "compiler": "run_frontend",
        "cudadrv.driver": "_to_core_stream",
        "extending": "NativeValue _Intrinsic",
    }


class Placeholder(type):
    """A module of tests may derive from one, or call it as it loads. A test that uses one fails."""

    def _use(cls):
        if sys._getframe(2).f_code.co_name != "<module>":
            raise NotImplementedError(f"{cls.__name__} is an internal of Numba's")
        return cls

    def __call__(cls, *args, **keywords):
        return cls._use()

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return cls._use()


def placeholder(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Placeholder(name, (), {})


SUPPLIED |= {module: lambda: {"__getattr__": placeholder} for module in INTERNAL_MODULES.split()}


def add_names():
    for module, names in ADDED.items():
        vars(importlib.import_module(f"keelback.cuda.{module}")).update(names)
    for module, names in INTERNAL_NAMES.items():
        for name in names.split():
            vars(importlib.import_module(f"keelback.cuda.{module}")).setdefault(name, placeholder(name))
    for name, vector in importlib.import_module("keelback.cuda.vector_types").BY_NAME.items():
        vector.user_facing_object = vector
        vector.aliases = [*getattr(vector, "aliases", []), name]


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name in FROM_WHEEL:
            if name == "numba.cuda.tests":
                add_names()
            return PathFinder.find_spec(name, [os.environ["NUMBA_SUITE_SOURCE"]])
        if name.startswith("numba.cuda.tests."):
            return PathFinder.find_spec(name, path)
        if name.removeprefix("keelback.cuda.") in SUPPLIED and name.startswith("keelback.cuda."):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        vars(module).update(SUPPLIED[module.__name__.removeprefix("keelback.cuda.")]())


sys.meta_path.insert(0, Finder())
