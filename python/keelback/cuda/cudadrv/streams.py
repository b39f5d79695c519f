"""The methods of `Stream` that are written in Python."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from keelback._native import Stream
from keelback.errors import CudaAPIError

if TYPE_CHECKING:
    import asyncio


@contextlib.contextmanager
def synchronizing(stream: Stream) -> Iterator[Stream]:
    yield stream
    stream.synchronize()


def completion(stream: Stream) -> asyncio.Future[Stream]:
    import asyncio  # Slow to import, and already there whenever this is called.

    loop = asyncio.get_running_loop()
    future: asyncio.Future[Stream] = loop.create_future()

    def settle(status: int) -> None:
        if future.done():
            return
        try:
            if status != 0:
                raise CudaAPIError(status, "work on the stream failed")
            stream._raise_reported()
        except StopIteration as error:
            # A future refuses this class.
            future.set_exception(RuntimeError(f"a kernel raised {error!r}"))
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(stream)

    stream.add_callback(lambda _stream, status, _arg: loop.is_closed() or loop.call_soon_threadsafe(settle, status))
    return future
