"""The classes behind `keelback.types`. They have the names and attributes of Numba's, so one reader serves both."""

import enum
import os
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from keelback import _native, errors


class Type:
    """A type of the kernel language. It equals, and hashes as, Numba's object for the same type."""

    def __init__(self, name: str, key: object = None) -> None:
        self.name = name
        self.key = name if key is None else key

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(self).__name__ == type(other).__name__ and self.key == getattr(other, "key", None)

    def __call__(self, *args: Any) -> Any:
        """With types, a signature that returns this type. With one value, a cast."""
        if len(args) == 1 and not _native.is_type(args[0]):
            return self.cast_python_value(args[0])
        return Signature(self, args)

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> "Array":
        axes = axes if isinstance(axes, tuple) else (axes,)
        if not axes or not all(axis in (slice(None), slice(None, None, 1)) for axis in axes):
            raise KeyError(f"an array type is written with ':' or '::1' for each dimension, not with {axes}")
        return Array(self, len(axes), "C" if axes[-1].step else "F" if axes[0].step else "A")

    def cast_python_value(self, value: Any) -> Any:
        raise NotImplementedError(f"a value of type {self} can only be made inside a kernel")


class Signature:
    def __init__(self, return_type: Any, args: Iterable[Any]) -> None:
        self.return_type = return_type
        self.args = tuple(args)

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"

    def __hash__(self) -> int:
        return hash((self.args, self.return_type))

    def __eq__(self, other: Any) -> bool:
        return hasattr(other, "return_type") and (self.args, self.return_type) == (other.args, other.return_type)


class Boolean(Type):
    def cast_python_value(self, value: Any) -> bool:
        return bool(value)


class Number(Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.bitwidth = int(name.lstrip("abcdefghijklmnopqrstuvwxyz"))

    def cast_python_value(self, value: Any) -> Any:
        return getattr(np, self.name, super().cast_python_value)(value)

    def __lt__(self, other: "Number") -> bool:
        return self.bitwidth < other.bitwidth


class Integer(Number):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.signed = name.startswith("int")
        self.minval = -(1 << self.bitwidth - 1) if self.signed else 0
        self.maxval = self.minval + (1 << self.bitwidth) - 1

    @classmethod
    def from_bitwidth(cls, bitwidth: int, signed: bool = True) -> "Integer":
        return Integer(f"{'' if signed else 'u'}int{bitwidth}")


class Float(Number): ...


class Complex(Number):
    @property
    def underlying_float(self) -> Float:
        return Float(f"float{self.bitwidth // 2}")


class NoneType(Type): ...


class UnicodeType(Type): ...


class RawPointer(Type): ...


class Opaque(Type):
    """Something that exists only inside kernels, such as a range or a function."""


class VectorType(Type):
    def __init__(self, base_type: Number, num_elements: int) -> None:
        super().__init__(f"{base_type}x{num_elements}")
        self.base_type = base_type
        self.num_elements = num_elements
        self.attr_names = ("x", "y", "z", "w")[:num_elements]

    def __call__(self, *args: Any) -> Any:
        return Signature(self, args) if all(map(_native.is_type, args)) else self.cast_python_value(args)


class Array(Type):
    def __init__(self, dtype: Any, ndim: int, layout: str, readonly: bool = False, aligned: bool = True) -> None:
        if layout not in ("C", "F", "A"):
            raise errors.NumbaValueError(f"Invalid layout '{layout}'")
        self.dtype, self.ndim, self.layout = dtype, ndim, layout
        self.mutable = not readonly
        self.aligned = aligned and getattr(dtype, "aligned", True)
        name = f"{'' if self.aligned else 'unaligned '}{'readonly ' if readonly else ''}array"
        super().__init__(f"{name}({dtype}, {ndim}d, {layout})", (dtype, ndim, layout, self.mutable, self.aligned))

    def __repr__(self) -> str:
        return f"Array({self.dtype!r}, {self.ndim}, '{self.layout}', {not self.mutable}, aligned={self.aligned})"

    def copy(self, **changes: Any) -> "Array":
        now = {"dtype": self.dtype, "ndim": self.ndim, "layout": self.layout, "readonly": not self.mutable}
        return Array(**now | changes, aligned=self.aligned)

    @property
    def is_c_contig(self) -> bool:
        return self.layout == "C" or self.ndim <= 1 and self.layout == "F"

    @property
    def is_f_contig(self) -> bool:
        return self.layout == "F" or self.ndim <= 1 and self.layout == "C"

    @property
    def is_contig(self) -> bool:
        return self.layout != "A"


class NestedArray(Array):
    """An array of fixed shape inside a record."""

    def __init__(self, dtype: Any, shape: tuple[int, ...]) -> None:
        super().__init__(dtype, len(shape), "C")
        self.shape = tuple(shape)
        self.name, self.key = f"nestedarray({dtype}, {self.shape})", (dtype, self.shape)

    def __repr__(self) -> str:
        return self.name


class BaseTuple(Type):
    def __init__(self, name: str, key: object, types: Iterable[Any]) -> None:
        super().__init__(name, key)
        self.types = tuple(types)
        self.count = len(self.types)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __getitem__(self, index: Any) -> Any:
        return self.types[index]

    @classmethod
    def from_types(cls, types: Iterable[Any], pyclass: type | None = None) -> "BaseTuple":
        types = tuple(types)
        if pyclass is None or not hasattr(pyclass, "_fields"):
            return Tuple(types)
        return NamedUniTuple(types[0], len(types), pyclass) if len(set(types)) == 1 else NamedTuple(types, pyclass)


class UniTuple(BaseTuple):
    def __init__(self, dtype: Any, count: int) -> None:
        super().__init__(f"UniTuple({dtype} x {count})", (dtype, count), [dtype] * count)
        self.dtype = dtype


class Tuple(BaseTuple):
    def __new__(cls, types: Iterable[Any] = ()) -> Any:
        types = tuple(types)
        return UniTuple(types[0], len(types)) if len(set(types)) == 1 else super().__new__(cls)

    def __init__(self, types: Iterable[Any]) -> None:
        types = tuple(types)
        super().__init__(f"Tuple({', '.join(map(str, types))})", types, types)


class BaseNamedTuple(BaseTuple):
    instance_class: Any

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.instance_class._fields)


class NamedUniTuple(BaseNamedTuple):
    def __init__(self, dtype: Any, count: int, cls: type) -> None:
        super().__init__(f"{cls.__name__}({dtype} x {count})", (cls, dtype, count), [dtype] * count)
        self.dtype, self.instance_class = dtype, cls


class NamedTuple(BaseNamedTuple):
    def __init__(self, types: Iterable[Any], cls: type) -> None:
        types = tuple(types)
        super().__init__(f"{cls.__name__}({', '.join(map(str, types))})", (cls, types), types)
        self.instance_class = cls


class Optional(Type):
    def __init__(self, typ: Any) -> None:
        super().__init__(f"OptionalType({typ})", typ)
        self.type = typ


class CPointer(Type):
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"{dtype}*", (dtype, None))
        self.dtype = dtype


class _Time(Type):
    numpy_name = ""

    def __init__(self, unit: str) -> None:
        super().__init__(f"{self.numpy_name}[{unit}]")
        self.unit = unit

    def cast_python_value(self, value: Any) -> Any:
        return getattr(np, self.numpy_name)(value, *filter(None, [self.unit]))


class NPDatetime(_Time):
    numpy_name = "datetime64"


class NPTimedelta(_Time):
    numpy_name = "timedelta64"


class CharSeq(Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"[char x {count}]", count)
        self.count = count


class UnicodeCharSeq(Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"[unichr x {count}]", count)
        self.count = count


class Record(Type):
    """`fields` pairs each name with `{"type": ..., "offset": ...}`."""

    def __init__(self, fields: Iterable[tuple[str, dict[str, Any]]], size: int, aligned: bool) -> None:
        self.fields = {name: (field["type"], field["offset"]) for name, field in fields}
        self.size, self.aligned = size, aligned
        in_order = sorted(self.fields.items(), key=lambda field: field[1][1])
        self.members = [(name, ty) for name, (ty, _) in in_order]
        listed = ",".join(f"{name}[type={ty};offset={offset}]" for name, (ty, offset) in in_order)
        super().__init__(f"Record({listed};{size};{aligned})")

    def typeof(self, name: str) -> Any:
        return self.fields[name][0]

    def offset(self, name: str) -> Any:
        return self.fields[name][1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return as_dtype(self)


class EnumMember(Type):
    def __init__(self, cls: type[enum.Enum], dtype: Any) -> None:
        super().__init__(f"{type(self).__name__.removesuffix('Member')}<{dtype}>({cls.__name__})", (cls, dtype))
        self.instance_class, self.dtype = cls, dtype


class IntEnumMember(EnumMember): ...


class NumberClass(Type):
    """The type of a number type that is used as a value."""

    def __init__(self, instance_type: Any) -> None:
        super().__init__(f"class({instance_type})", instance_type)
        self.instance_type = self.dtype = instance_type


class Literal(Type):
    """The type of one value that is known when compiling."""

    def __init__(self, value: Any) -> None:
        Type.__init__(self, f"Literal[{type(value).__name__}]({value})")
        self.literal_value = value


class IntegerLiteral(Literal, Integer):
    bitwidth, signed = 64, True


class BooleanLiteral(Literal, Boolean): ...


class StringLiteral(Literal): ...


boolean = Boolean("bool")
int8, int16, int32, int64 = (Integer.from_bitwidth(bits) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (Integer.from_bitwidth(bits, False) for bits in (8, 16, 32, 64))
float16, bfloat16, float32, float64 = map(Float, ("float16", "bfloat16", "float32", "float64"))
complex64, complex128 = Complex("complex64"), Complex("complex128")
none = NoneType("none")
unicode_type = UnicodeType("unicode_type")
voidptr = RawPointer("void*")


# Set while types are made for code that was registered with Numba itself.
for_numba = ContextVar("for_numba", default=False)


def family() -> Any:
    """The module whose type objects are handed to the program: Numba's, if that is the only kind that it uses."""
    theirs = sys.modules.get("numba.core.types")
    is_wanted = for_numba.get() or "keelback.types" not in sys.modules
    return theirs if theirs is not None and is_wanted else sys.modules[__name__]


def has_type(wanted: Any, ty: Any) -> bool:
    """Whether `ty` is that type, or of that class of types, be either ours or Numba's."""
    if isinstance(wanted, type):
        return any(each.__name__ == wanted.__name__ for each in type(ty).__mro__)
    return bool(wanted == ty) or getattr(wanted, "name", None) == "any"


def is_numbas(function: Any) -> bool:
    """Whether a function is a part of Numba itself."""
    home = os.path.dirname(sys.modules["numba"].__file__ or "") + os.sep
    code = getattr(function, "__code__", None)
    return code is None or bool(code.co_filename.startswith(home))


def signature(return_type: Any, *args: Any) -> Any:
    """A signature of the kind that `family` names."""
    if family().__name__ == __name__:
        return Signature(return_type, args)
    return sys.modules["numba.core.typing"].signature(return_type, *args)


def as_dtype(ty: Any) -> np.dtype[Any]:
    """The NumPy dtype of an array element of this type."""
    kinds = {each.__name__ for each in type(ty).__mro__}
    if "Record" in kinds:
        formats, offsets = ([field[column] for field in ty.fields.values()] for column in (0, 1))
        layout = {"names": [*ty.fields], "formats": [*map(as_dtype, formats)], "offsets": offsets, "itemsize": ty.size}
        return np.dtype(layout, align=ty.aligned)  # type: ignore[call-overload, no-any-return]
    if "NestedArray" in kinds:
        return np.dtype((as_dtype(ty.dtype), ty.shape))
    if "EnumMember" in kinds or "NumberClass" in kinds:
        return as_dtype(ty.dtype)
    if kinds & {"CharSeq", "UnicodeCharSeq"}:
        return np.dtype(f"{'S' if 'CharSeq' in kinds else 'U'}{ty.count}")
    if "Number" in kinds and ty.name == "bfloat16":
        return _native.bfloat16_dtype()
    if kinds & {"Boolean", "Number", "NPDatetime", "NPTimedelta"}:
        return np.dtype(str(_native.plain_type(ty).name).removesuffix("[]"))
    raise errors.NumbaNotImplementedError(f"{ty!r} cannot be represented as a NumPy dtype")
