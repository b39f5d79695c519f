"""The CUDA version. Keelback uses the driver alone, so there is no runtime library to ask."""

from keelback import _native
from keelback.errors import CudaSupportError

# Whose features the CPU target provides.
_WITHOUT_DRIVER = (12, 8)


def get_version() -> tuple[int, int]:
    try:
        return _native.driver_version()
    except CudaSupportError:
        return _WITHOUT_DRIVER


class Runtime:
    get_version = staticmethod(get_version)

    def is_supported_version(self) -> bool:
        return True


runtime = Runtime()
