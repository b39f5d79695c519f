"""Makes `numba.cuda` and its submodules resolve to Keelback's, and `numba` to a stand-in when it is not installed."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_STAND_INS = {
    "numba": "keelback.standin",
    "numba.config": "keelback.config",
    "numba.core": "keelback.standin.core",
    "numba.core.cgutils": "keelback.cuda.cgutils",
    "numba.core.config": "keelback.config",
    "numba.core.errors": "keelback.errors",
    "numba.core.extending": "keelback.extending",
    "numba.core.target_extension": "keelback.extending",
    "numba.core.types": "keelback.types",
    "numba.errors": "keelback.errors",
    "numba.extending": "keelback.extending",
    "numba.misc": "keelback.cuda.misc",
    "numba.misc.special": "keelback.cuda.misc.special",
    "numba.np": "keelback.standin.np",
    "numba.np.numpy_support": "keelback.types",
    "numba.types": "keelback.types",
}


def _exists(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False


def has_numba() -> bool:
    """Whether Numba itself is installed. The stand-in does not count."""
    ours = [finder for finder in sys.meta_path if isinstance(finder, _Redirect)]
    return not ours[0].stands_in if ours else _exists("numba")


class _Redirect:
    """An import finder and loader that registers one module under a second name."""

    def __init__(self, stand_in: bool) -> None:
        self.stands_in = stand_in
        self._names = _STAND_INS if stand_in else {}

    def _replacement(self, name: str) -> str | None:
        if name in self._names:
            return self._names[name]
        return "keelback" + name.removeprefix("numba") if f"{name}.".startswith("numba.cuda.") else None

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        replacement = self._replacement(name)
        if replacement is None:
            return None
        if not _exists(replacement):
            # Left to other finders, this would load a part of Numba's own CUDA target, which cannot work with ours.
            raise ModuleNotFoundError(f"No module named '{name}': Keelback has no counterpart of it", name=name)
        return ModuleSpec(name, self, loader_state=replacement)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
        if module.__name__ == "numba.cuda" and not self._names:
            # Numba itself lacks this type, and a program should not stop working because Numba is installed.
            bfloat16 = importlib.import_module("keelback.cuda.types").bfloat16
            vars(importlib.import_module("numba.core.types")).setdefault("bfloat16", bfloat16)


def install() -> None:
    """Redirects in this process. Call it before anything imports `numba.cuda`."""
    if any(isinstance(finder, _Redirect) for finder in sys.meta_path):
        return
    if "numba.cuda" in sys.modules:
        raise RuntimeError("numba.cuda has already been imported, so it is too late to redirect it")
    sys.meta_path.insert(0, _Redirect(stand_in=not _exists("numba")))


def environment() -> dict[str, str]:
    """This process's environment, changed so that any Python started in it is redirected."""
    package = os.path.dirname(os.path.abspath(__file__))
    folders = [os.path.join(package, "_startup"), *filter(None, [os.environ.get("PYTHONPATH")])]
    # Start-up comes before the working folder is put on the path.
    if os.path.dirname(package) == os.getcwd():
        folders.append(os.getcwd())
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
