"""Wrappers that say which way a host array is copied around a launch. An unwrapped array is copied both ways."""

from keelback._native import ArgHint


class In(ArgHint):
    """Copied to the device, and not back."""

    is_input, copy_out = True, False


class Out(ArgHint):
    """Copied back. It is copied to the device too, so that elements which the kernel skips keep their values."""

    is_input, copy_out = False, True


class InOut(ArgHint):
    """Copied to the device, and back."""

    is_input, copy_out = True, True


def wrap_arg(value: object, default: type[ArgHint] = InOut) -> ArgHint:
    return value if isinstance(value, ArgHint) else default(value)
