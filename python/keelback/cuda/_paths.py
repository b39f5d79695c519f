"""The modules of numba-cuda that only gather names which Keelback keeps elsewhere. Each is made when it is imported."""

import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType

_TYPES = {"cuda.types": "*"}
_MODELS = {"_models": "OpaqueModel StructModel", "extending": "register_model"}
_VECTORIZERS = {"cuda.vectorizers": "guvectorize vectorize"}

# By path below `cuda`: the modules below `keelback` that hold its names. With `*`, it has all of their names.
MODULES: dict[str, dict[str, str]] = {
    "_internal": {},
    "_internal.cuda_fp8": {"cuda.fp8": "*"},
    "cache_hints": {"cuda.stubs": "ldca ldcg ldcs ldcv ldlu stcg stcs stwb stwt"},
    "core.sigutils": {"_native": "normalize_signature"},
    "cpython": {},
    "cpython.unsafe": {},
    "cpython.unsafe.numbers": {"cuda.stubs": "leading_zeros trailing_zeros"},
    "cpython.unsafe.tuple": {"cuda.stubs": "tuple_setitem"},
    "datamodel": {},
    "datamodel.models": _MODELS,
    "misc": {},
    "misc.special": {"cuda.stubs": "literal_unroll literally prange"},
    "models": _MODELS,
    "np.ufunc": _VECTORIZERS,
    "np.ufunc.decorators": _VECTORIZERS,
    "np.unsafe": {},
    "np.unsafe.ndarray": {"cuda.stubs": "to_fixed_tuple"},
    **{f"types.{name}": _TYPES for name in "abstract common containers ext_types misc npytypes scalars".split()},
    "typing": {"_types": "signature"},
    "typing.templates": {"_types": "Signature signature"},
    "typing.typeof": {"_models": "typeof typeof_impl"},
}


class Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".cuda.")
        is_ours = package == "keelback" and rest in MODULES
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for path, names in MODULES[module.__name__.removeprefix("keelback.cuda.")].items():
            home = importlib.import_module(f"keelback.{path}")
            if names == "*":
                vars(module).update(__all__=home.__all__, __getattr__=lambda name, home=home: getattr(home, name))
            else:
                vars(module).update({name: getattr(home, name) for name in names.split()})
