"""The launch that a kernel is being compiled for, as overloads see it, and callbacks before launches."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from keelback._native import LaunchConfiguration, Specialization

__all__ = ["capture_compile_config", "current_launch_config", "ensure_current_launch_config"]

_Callback = Callable[[Specialization, LaunchConfiguration], object]


class _Hooks:
    """What a dispatcher keeps for this module."""

    def __init__(self) -> None:
        # By shape and stream.
        self.callbacks: dict[tuple[object, ...], list[_Callback]] = {}
        self.captures: list[dict[str, LaunchConfiguration | None]] = []
        # A dispatcher for each shape, once the code is known to depend on that.
        self.by_shape: dict[tuple[object, ...], Any] | None = None


def _shape(config: LaunchConfiguration) -> tuple[object, ...]:
    return config.griddim, config.blockdim, config.sharedmem


def _shape_and_stream(config: LaunchConfiguration) -> tuple[object, ...]:
    stream: Any = config.stream
    return *_shape(config), stream and int(stream.handle)


def _hooks_of(dispatcher: Any) -> _Hooks:
    hooks: _Hooks = dispatcher._hooks
    return hooks


class _Launch:
    """A launch that is looking for its code. The extension makes one, and ends it."""

    def __init__(self, config: LaunchConfiguration, args: tuple[object, ...]) -> None:
        self.config, self.args, self.hooks = config, args, _hooks_of(config.dispatcher)
        self.token = _current.set(self)

    def dispatcher(self) -> Any:
        kernel: Any = self.config.dispatcher
        by_shape, shape = self.hooks.by_shape, _shape(self.config)
        if by_shape is not None:
            kernel = by_shape.get(shape) or by_shape.setdefault(shape, kernel.with_passes(kernel.passes))
        return kernel

    def call_back(self, specialization: Specialization) -> None:
        for capture in self.hooks.captures:
            capture["config"] = current_launch_config()
        for callback in _registered(self.config):
            callback(specialization, self.config)

    def end(self) -> None:
        _current.reset(self.token)
        del self.token


_current: ContextVar[_Launch | None] = ContextVar("launch", default=None)


def current_launch_config() -> LaunchConfiguration | None:
    """The launch for which this thread is inferring types. A `forall` without a block size has no shape yet."""
    launch = _current.get()
    return launch.config if launch and launch.config.blockdim else None


def ensure_current_launch_config() -> LaunchConfiguration:
    if (config := current_launch_config()) is None:
        raise RuntimeError("No launch config set: no launch with a known grid and block is compiling on this thread")
    return config


@contextlib.contextmanager
def capture_compile_config(dispatcher: Any) -> Iterator[dict[str, LaunchConfiguration | None]]:
    """Gives a dictionary whose `"config"` becomes that of a launch which compiles the kernel."""
    if not hasattr(dispatcher, "_hooks"):
        raise TypeError(f"a kernel is required, not {dispatcher!r}")
    hooks = _hooks_of(dispatcher)
    capture: dict[str, LaunchConfiguration | None] = {"config": None}
    hooks.captures = [*hooks.captures, capture]
    try:
        yield capture
    finally:
        hooks.captures = [each for each in hooks.captures if each is not capture]


def _mark_sensitive(dispatcher: Any) -> None:
    if ensure_current_launch_config().dispatcher is not dispatcher:
        raise RuntimeError("only the kernel that is being launched can be marked as sensitive to its launch")
    hooks = _hooks_of(dispatcher)
    hooks.by_shape = {} if hooks.by_shape is None else hooks.by_shape
    dispatcher._watch_launches()


def _arguments() -> tuple[object, ...] | None:
    return launch.args if (launch := _current.get()) else None


def _registered(config: LaunchConfiguration) -> list[_Callback]:
    callbacks = _hooks_of(config.dispatcher).callbacks
    return callbacks.get(_shape_and_stream(config), []) if callbacks else []


def _callbacks(config: LaunchConfiguration) -> list[_Callback]:
    config.dispatcher._watch_launches()
    return _hooks_of(config.dispatcher).callbacks.setdefault(_shape_and_stream(config), [])


def _check_picklable(config: LaunchConfiguration) -> None:
    import pickle

    if _registered(config):
        raise pickle.PicklingError("Cannot pickle configured launches with pre-launch callbacks")
