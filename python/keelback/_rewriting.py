"""The extension's half of `keelback.passes`."""

from keelback._native import _passes

globals().update({name: getattr(_passes, name) for name in _passes.__all__})
