"""External code, held in memory, for `link=`."""

import io
import os
import weakref
from collections.abc import Callable
from typing import Any

from keelback.cuda.cudadrv import devices
from keelback.errors import LinkerError


class LinkableCode:
    """`data` is text, a buffer, or a `StringIO` or `BytesIO` that is read at link time. `name` appears in logs.

    `setup_callback` is given the handle of each module that this is linked into, before the module's first launch;
    `teardown_callback` is given it before the module is unloaded.
    """

    # The file extension of this kind of code.
    kind = ""

    def __init__(
        self,
        data: Any,
        name: str | None = None,
        setup_callback: Callable[[Any], object] | None = None,
        teardown_callback: Callable[[Any], object] | None = None,
        nrt: bool = False,
    ) -> None:
        for role, callback in (("setup_callback", setup_callback), ("teardown_callback", teardown_callback)):
            if callback is not None and not callable(callback):
                raise TypeError(f"{role} must be callable")
        self._source = data
        self.name = name or f"<unnamed-{self.kind}>"
        self.setup_callback = setup_callback
        self.teardown_callback = teardown_callback
        self.nrt = nrt

    @property
    def data(self) -> Any:
        return self._source.getvalue() if isinstance(self._source, io.StringIO | io.BytesIO) else self._source

    @property
    def code(self) -> bytes:
        """The data as bytes."""
        return self.data.encode() if isinstance(self.data, str) else bytes(self.data)

    @staticmethod
    def from_path(path: str | os.PathLike[str]) -> "LinkableCode":
        """Reads a file, whose extension says what kind of code it holds."""
        return as_linkable(path)

    @staticmethod
    def from_path_or_obj(path_or_obj: object) -> "LinkableCode":
        return as_linkable(path_or_obj)


class PTXSource(LinkableCode):
    kind = "ptx"


class CUSource(LinkableCode):
    """CUDA C or C++, compiled with NVRTC."""

    kind = "cu"


class Cubin(LinkableCode):
    kind = "cubin"


class Fatbin(LinkableCode):
    kind = "fatbin"


class Archive(LinkableCode):
    kind = "a"


class Object(LinkableCode):
    kind = "o"


class LTOIR(LinkableCode):
    kind = "ltoir"


_BY_EXTENSION = {f".{each.kind}": each for each in (PTXSource, CUSource, Cubin, Fatbin, Archive, Object, LTOIR)}


def as_linkable(item: object) -> LinkableCode:
    """An item of `link=` as a `LinkableCode`. A path is read now."""
    if isinstance(item, LinkableCode):
        return item
    if not isinstance(item, str | os.PathLike):
        raise TypeError(f"Expected path to file or a LinkableCode object, not {type(item)}")
    path = os.fsdecode(item)
    extension = os.path.splitext(path)[1]
    if extension not in _BY_EXTENSION:
        which = f"extension {extension}" if extension else "no extension"
        raise RuntimeError(f"Don't know how to link file with {which}: {path} must end in {', '.join(_BY_EXTENSION)}")
    if not os.path.exists(path):
        raise LinkerError(f"{path} not found")
    with open(path, "rb") as file:
        return _BY_EXTENSION[extension](file.read(), path)


def set_up(items: list[object], module: Any, kernel: object) -> None:
    """Runs the callbacks of what is linked into a module: set-up now, and teardown when `kernel` goes or at a reset."""
    for item in items:
        if isinstance(item, LinkableCode) and item.setup_callback:
            item.setup_callback(module.handle)
        if isinstance(item, LinkableCode) and item.teardown_callback:
            tear_down = weakref.finalize(kernel, lambda callback: callback(module.handle), item.teardown_callback)
            devices.get_context().on_reset(tear_down)
