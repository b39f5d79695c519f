"""Type objects for signatures and casts, as in `numba.types`: `void(float32[:, ::1], int64)`."""

from keelback._native import from_dtype
from keelback._native import plain_type as unliteral
from keelback._types import (
    Array,
    BaseNamedTuple,
    BaseTuple,
    Boolean,
    BooleanLiteral,
    CharSeq,
    Complex,
    CPointer,
    EnumMember,
    Float,
    Integer,
    IntegerLiteral,
    IntEnumMember,
    Literal,
    NamedTuple,
    NamedUniTuple,
    NestedArray,
    NoneType,
    NPDatetime,
    NPTimedelta,
    Number,
    NumberClass,
    Opaque,
    Optional,
    RawPointer,
    Record,
    Signature,
    StringLiteral,
    Tuple,
    Type,
    UnicodeCharSeq,
    UnicodeType,
    UniTuple,
    as_dtype,
    bfloat16,
    boolean,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    none,
    uint8,
    uint16,
    uint32,
    uint64,
    unicode_type,
    voidptr,
)

void = none
optional = Optional
string = unicode_type
bool_ = b1 = boolean
char = i1 = int8
short = i2 = int16
intc = i4 = int32
intp = int_ = long_ = longlong = ssize_t = i8 = int64
byte = uchar = u1 = uint8
ushort = u2 = uint16
uintc = u4 = uint32
uintp = uint = ulong = ulonglong = size_t = u8 = uint64
f2 = float16
f4 = float32
double = f8 = float64
c8 = complex64
c16 = complex128

signed_domain = frozenset([int8, int16, int32, int64])
unsigned_domain = frozenset([uint8, uint16, uint32, uint64])
integer_domain = signed_domain | unsigned_domain
real_domain = frozenset([float32, float64])
complex_domain = frozenset([complex64, complex128])
number_domain = integer_domain | real_domain | complex_domain
