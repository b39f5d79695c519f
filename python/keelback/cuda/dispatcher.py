"""What `cuda.jit` returns. Launching is in the extension; this adds the ways to look at a kernel."""

import collections
import functools
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from keelback import _native, errors
from keelback._native import LaunchConfiguration as LaunchConfiguration
from keelback._native import Specialization as Specialization
from keelback.cuda import launchconfig
from keelback.cuda.cudadrv import devices

if TYPE_CHECKING:
    import inspect

    from keelback.cuda.explorer import Page
    from keelback.ir import Module
    from keelback.passes import Pass


def pass_options(passes: "Iterable[Pass] | None") -> "dict[str, tuple[Pass, ...]]":
    """The entry of `targetoptions` for a kernel's own passes. With none, nothing is imported."""
    if not passes:
        return {}
    from keelback.passes import checked

    return {"passes": checked(passes)}


class CacheStats(NamedTuple):
    cache_path: str | None
    cache_hits: collections.Counter[tuple[Any, ...]]
    cache_misses: collections.Counter[tuple[Any, ...]]


class CUDADispatcher(_native.Dispatcher):
    """A kernel or device function, compiled once for each set of argument types.

    A method that takes `signature=None` then returns a dictionary, with a value for each of `signatures`.
    """

    def __init__(self, py_func: Callable[..., Any], targetoptions: dict[str, Any]) -> None:
        functools.update_wrapper(self, py_func)
        self.py_func = py_func
        self.extensions[:] = targetoptions.get("extensions") or ()
        self.targetoptions = {"device": False} | targetoptions | {"extensions": self.extensions}
        # Whether it has one signature, for good.
        self.specialized = False
        self.specializations: dict[tuple[Any, ...], CUDADispatcher] = {}
        self._hooks = launchconfig._Hooks()

    def __repr__(self) -> str:
        return f"CUDADispatcher({vars(self).get('py_func')})"

    def __reduce__(self) -> tuple[Any, ...]:
        from keelback import _pickling

        return _pickling.reduce(self)

    @property
    def __code__(self) -> Any:
        return self.py_func.__code__

    @property
    def overloads(self) -> dict[tuple[Any, ...], Specialization]:
        return {each.argument_types: each for each in self._specializations()}

    @property
    def signatures(self) -> list[tuple[Any, ...]]:
        return list(self.overloads)

    @property
    def nopython_signatures(self) -> list[Any]:
        return [each.signature for each in self._specializations()]

    @property
    def stats(self) -> CacheStats:
        """How often the disk cache had the code, and how often it did not."""
        folder, outcomes = _native.cache_folder(), {key: each.cache_outcomes for key, each in self.overloads.items()}
        hits, misses = (+collections.Counter({key: each[at] for key, each in outcomes.items()}) for at in (0, 1))
        return CacheStats(os.fspath(folder) if folder else None, hits, misses)

    def compile(self, sig: object) -> Specialization:
        """Compiles for a signature now, and loads a kernel on the current device."""
        specialization = self._specializations()[0] if self.specialized else self._specialization(sig)
        if not self.targetoptions["device"]:
            specialization.bind()
        return specialization

    def compile_device(self, args: tuple[Any, ...], return_type: Any = None) -> Specialization:
        """Infers the types for a call from a kernel."""
        device = (
            self if self.targetoptions["device"] else type(self)(self.py_func, self.targetoptions | {"device": True})
        )
        return device._specialization(args if return_type is None else return_type(*args))

    def recompile(self) -> None:
        """Compiles every signature again, with the values that globals have now."""
        self._forget()
        self.specializations.clear()
        if self._hooks.by_shape is None:
            self._specializations()
        else:
            self._hooks.by_shape.clear()

    def mark_launch_config_sensitive(self) -> None:
        """For an overload that has read `launchconfig`: each grid, block and `sharedmem` gets code of its own."""
        launchconfig._mark_sensitive(self)

    def enable_caching(self) -> None:
        """Does nothing, as every kernel goes through the disk cache."""

    def specialize(self, *args: object) -> "CUDADispatcher":
        """A dispatcher for the types of these arguments alone. A type may stand for its argument."""
        if self.specialized:
            raise RuntimeError("Dispatcher already specialized")
        types = tuple(each if _native.is_type(each) else self.typeof_pyval(each) for each in args)
        key = devices.get_context().device.compute_capability, types
        if key not in self.specializations:
            special = type(self)(self.py_func, self.targetoptions)
            special.compile(types)
            special.disable_compile()
            special.specialized = True
            self.specializations[key] = special
        return self.specializations[key]

    @property
    def passes(self) -> "tuple[Pass, ...]":
        passes: Any = self.targetoptions.get("passes", ())
        return tuple(passes)

    def with_passes(self, passes: "Iterable[Pass]") -> "CUDADispatcher":
        """A kernel of the same function, options and declared signatures, with these passes in place of its own."""
        options = {name: value for name, value in self.targetoptions.items() if name != "passes"}
        other = type(self)(self.py_func, options | pass_options(passes))
        for signature in self.declared_signatures:
            other._declare(signature)
        other.disable_compile(bool(self.declared_signatures))
        other.specialized = self.specialized
        return other

    def call(self, args: tuple[object, ...], griddim: Any, *others: Any, **named: Any) -> None:
        """Launches with `griddim`, `blockdim`, `stream` and `sharedmem`, or with the configuration that holds them."""
        if isinstance(config := griddim, LaunchConfiguration):
            griddim, others = config.griddim, (config.blockdim, config.stream, config.sharedmem)
        self.configure(griddim, *others, **named)(*args)

    @functools.cached_property
    def _parameters(self) -> "inspect.Signature":
        import inspect

        return inspect.signature(self.py_func, follow_wrapped=False)

    def _bind(self, args: tuple[object, ...], keywords: dict[str, object]) -> tuple[object, ...]:
        """The arguments by position. Defaults after the last one given stay constants, unless there are signatures."""
        bound, names = self._parameters.bind(*args, **keywords), list(self._parameters.parameters)
        count = len(names) if self.declared_signatures else 1 + max(map(names.index, bound.arguments))
        if any(each.kind == each.VAR_POSITIONAL for each in self._parameters.parameters.values()) and bound.kwargs:
            raise TypeError("a launch cannot give the parameters that follow *args")
        bound.apply_defaults()
        return (*bound.args, *bound.kwargs.values())[:count]

    def _prepare(self, args: tuple[object, ...], stream: object, retr: list[Callable[[], object]]) -> tuple[Any, ...]:
        """The arguments, as the extensions rewrite them."""
        from keelback import _models, _types

        def prepare(value: Any) -> Any:
            try:
                ty = first = _models.typeof_impl(value, None) or self.typeof_pyval(value)
            except errors.ArgumentError:
                ty = first = _types.family().Opaque(type(value).__name__)
            for extension in reversed(self.extensions):
                ty, value = extension.prepare_args(ty, value, stream=stream, retr=retr)
            if type(value) is tuple and (struct := _models.pack(value, first)) is not None:
                return struct
            return ty(value) if ty != first and hasattr(ty, "bitwidth") else value

        return tuple(map(prepare, args))

    def _each(self, signature: object, look: Callable[[Specialization], Any]) -> Any:
        overloads = self.overloads
        if signature is None:
            return {types: look(each) for types, each in overloads.items()}
        types = _native.normalize_signature(signature)[0]
        return look(overloads[types] if types in overloads else self._specialization(signature))

    def inspect_ir(self, stage: str = "typed", signature: object = None) -> Any:
        """The code at a stage: `py`, `ssa`, `typed`, `mlir`, `nvvm`, `llvm`, `ptx`, `asm`, `cubin` or `ltoir`."""
        return self._each(signature, lambda each: each.inspect_ir(stage))

    def _one(self, signature: object) -> Specialization:
        if signature is not None:
            specialization: Specialization = self._each(signature, lambda each: each)
            return specialization
        compiled = self._specializations()
        if not compiled:
            raise ValueError(f"{self.py_func.__name__} has not been compiled yet; launch it, or give a signature")
        return compiled[-1]

    def module(self, stage: str = "typed", signature: object = None, target: str | None = None) -> "Module":
        """A copy of the IR at `py`, `ssa`, `typed`, `loops` or `mlir`, for a signature or else the newest one."""
        return self._one(signature).module(stage, target)

    def explore(self, signature: object = None, target: str = "cuda") -> "Page":
        """The source and the code after every pass, as a page that a notebook shows. It takes the newest signature."""
        from keelback.cuda.explorer import Page

        one = self._one(signature)
        return Page(_native.explorer_page(self, one, target, _facts_in_use(one)))

    def remarks(self, signature: object = None, target: str = "cuda") -> list[str]:
        """What the passes did and could not do to make the kernel fast, each with its `file:line:column`."""
        one = self._one(signature)
        return _native.remarks(one, target, _facts_in_use(one))

    def bundle(self, path: str | os.PathLike[str], signature: object = None) -> None:
        """Writes the kernel for the command line's tools. `kernel[grid, block].bundle(path, *args)` adds a launch."""
        _native.write_bundle(self, self._one(signature), path)

    def inspect_llvm(self, signature: object = None) -> Any:
        """The optimised LLVM IR for CUDA."""
        return self._each(signature, Specialization.inspect_llvm)

    def inspect_asm(self, signature: object = None) -> Any:
        """The PTX, before anything is linked in."""
        return self._each(signature, Specialization.inspect_asm)

    def inspect_lto_ptx(self, signature: object = None) -> Any:
        """The PTX with linked CUDA C and LTO-IR optimised into it. Without link-time optimisation, `inspect_asm`'s."""
        return self._each(signature, Specialization.inspect_lto_ptx)

    def inspect_sass(self, signature: object = None) -> Any:
        """The GPU's own instructions. It needs ptxas and nvdisasm."""
        return self._each(signature, lambda each: _disassemble(each, "-gi"))

    def inspect_sass_cfg(self, signature: object = None) -> Any:
        """The control-flow graph of the GPU's own instructions, for Graphviz. It needs ptxas and nvdisasm."""
        return self._each(signature, lambda each: _disassemble(each, "-cfg"))

    def inspect_types(self, file: TextIO | None = None) -> None:
        """Prints each signature, and the typed IR for it."""
        for types, each in self.overloads.items():
            print(f"{self.py_func.__name__} {types}", "-" * 80, each.inspect_ir("typed"), "=" * 80, sep="\n", file=file)

    def get_metadata(self, signature: object = None) -> Any:
        return self._each(signature, lambda each: {"signature": each.signature, "options": dict(self.targetoptions)})

    def _attribute(self, name: str, signature: object) -> Any:
        if signature is None and self.specialized:
            signature = self.signatures[0]
        return self._each(signature, lambda each: getattr(each, name))

    def get_regs_per_thread(self, signature: object = None) -> Any:
        return self._attribute("regs_per_thread", signature)

    def get_const_mem_size(self, signature: object = None) -> Any:
        return self._attribute("const_mem_size", signature)

    def get_shared_mem_per_block(self, signature: object = None) -> Any:
        return self._attribute("shared_mem_per_block", signature)

    def get_max_threads_per_block(self, signature: object = None) -> Any:
        return self._attribute("max_threads_per_block", signature)

    def get_local_mem_per_thread(self, signature: object = None) -> Any:
        return self._attribute("local_mem_per_thread", signature)


def _facts_in_use(specialization: Specialization) -> str | None:
    """Those of the variant that launches try first, if there is one."""
    return next((str(variant["facts"]) for variant in specialization.variants), None)


def _disassemble(specialization: Specialization, flag: str) -> str:
    import subprocess
    import tempfile

    tool = _native.find_nvdisasm()
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(specialization.inspect_ir("cubin", cuda=True))
        file.flush()
        return subprocess.run([tool, flag, file.name], check=True, stdout=subprocess.PIPE, text=True).stdout
