"""The operators of device arrays, which give NumPy's answers."""

import importlib
import operator
from typing import Any

import numpy as np

from keelback import _native
from keelback._native import DeviceNDArray, DeviceNDArrayBase, DeviceRecord
from keelback.cuda._operands import NUMBERS, are_numeric, is_foreign, is_on_device

_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_OTHERS: dict[str, np.ufunc] = {
    "neg": np.negative,
    "abs": np.absolute,
    "invert": np.invert,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
# Beside all else, such as a NumPy array, the other operand's library does the work.
_OPERANDS = (DeviceNDArray, list, tuple, range, *NUMBERS)


def _apply(ufunc: np.ufunc, array: DeviceNDArray, *operands: Any, out: Any = None) -> Any:
    return importlib.import_module("keelback.algorithms").elementwise(ufunc, *operands, out=out, stream=array.stream)


def _plain(ufunc: np.ufunc, *, reflected: bool = False) -> Any:
    def apply(self: DeviceNDArray, *others: Any) -> Any:
        if not all(isinstance(each, _OPERANDS) for each in others):
            return NotImplemented
        return _apply(ufunc, self, *((*others, self) if reflected else (self, *others)))

    return apply


def _on_host(operand: Any) -> Any:
    return np.asarray(_native.to_device(operand)) if is_on_device(operand) else operand


def _in_place(ufunc: np.ufunc) -> Any:
    # To decline would have Python bind the name to a new array, and leave this one as it was.
    def apply(self: DeviceNDArray, other: Any) -> Any:
        if ufunc is np.matmul or self.dtype.kind in "Mm":
            values = np.asarray(self)
            self[...] = ufunc(values, _on_host(other), out=values)
        else:
            _apply(ufunc, self, self, other, out=self)
        return self

    return apply


def _equality(ufunc: np.ufunc, on_host: Any) -> Any:
    def apply(self: Any, other: Any) -> Any:
        if not (isinstance(other, (*_OPERANDS, DeviceRecord, np.generic, str, bytes)) or is_foreign(other)):
            return NotImplemented
        other = _native.to_device(other) if is_foreign(other) else other
        if are_numeric(self.dtype, other.dtype if isinstance(other, DeviceNDArrayBase) else np.asarray(other).dtype):
            return _apply(ufunc, self, self, other)
        result = on_host(np.asarray(self), _on_host(other))
        return _native.to_device(result, self.stream) if np.ndim(result) else result

    return apply


def install() -> None:
    """Set on a finished class, `__eq__` leaves its hash alone, so that arrays are still keys, by identity."""
    methods = {name: _plain(ufunc) for name, ufunc in (_ARITHMETIC | _OTHERS).items()}
    methods |= {f"r{name}": _plain(ufunc, reflected=True) for name, ufunc in _ARITHMETIC.items()}
    methods |= {f"i{name}": _in_place(ufunc) for name, ufunc in _ARITHMETIC.items()}
    methods |= {"imatmul": _in_place(np.matmul), "contains": lambda self, item: _on_host(item) in np.asarray(self)}
    equality = {"eq": _equality(np.equal, operator.eq), "ne": _equality(np.not_equal, operator.ne)}
    for owner, added in ((DeviceNDArray, methods | equality), (DeviceRecord, equality)):
        for name, method in added.items():
            setattr(owner, f"__{name}__", method)
