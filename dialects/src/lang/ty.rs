//! The kernel language's types, which are Numba's, and how each is spread over IR values.

use std::sync::Arc;

use keelback_ir::{Attr, Type};

use super::{Const, Scalar, TimeKind, TimeUnit};
use crate::kern;

/// A type as the kernel's author knows it. Its text is that of Numba's signatures.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ty {
    Scalar(Scalar),
    None,
    Optional(Arc<Ty>),
    Tuple(Arc<[Ty]>),
    NamedTuple(Arc<TupleClass>, Arc<[Ty]>),
    /// A value of a user's own type, with named members. In memory they lie as in a C struct.
    Struct(Arc<TupleClass>, Arc<[Ty]>),
    /// `float32x4` and its kin.
    Vector(Scalar, u8),
    Time(TimeKind, TimeUnit),
    Enum(Arc<EnumTy>),
    Array(Arc<ArrayTy>),
    /// A value of this type is the address of a record.
    Record(Arc<RecordTy>),
    /// An array of fixed shape inside a record. Reading such a field gives an ordinary array.
    Nested(Arc<Ty>, Arc<[u64]>),
    /// Text of a fixed length, padded with zeros. A value of this type is its address.
    Chars {
        unicode: bool,
        length: u64,
    },
    Pointer(Arc<Ty>),
    /// A value that is known when compiling, and needs no IR value.
    Const(Const),
    /// As `Const`, but worked out by arithmetic. Like Numba, we do not leave a branch untyped because of one.
    Folded(Const),
    /// Something that only lives inside kernels, such as a range, slice, iterator or closure: a kind and members.
    Object(&'static str, Arc<[Ty]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Contiguous, last index fastest.
    C,
    /// Contiguous, first index fastest.
    F,
    /// Any strides.
    A,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ArrayTy {
    pub dtype: Ty,
    pub rank: usize,
    pub layout: Layout,
    pub readonly: bool,
    /// False if elements may lie at any byte, as in a packed record.
    pub aligned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct RecordTy {
    pub fields: Vec<Field>,
    pub size: u64,
    /// Whether fields lie where a C compiler would put them.
    pub aligned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub ty: Ty,
}

/// A namedtuple class, or the names of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TupleClass {
    pub name: String,
    pub fields: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct EnumTy {
    pub name: String,
    /// Whether it is an `IntEnum`, whose members act as numbers.
    pub is_int: bool,
    /// False if the members' values are not numbers. Each then stands for its position.
    pub has_values: bool,
    pub value: Scalar,
    /// Each member's name, and its value in the IR type of `value`.
    pub members: Vec<(String, Attr)>,
    /// Without `has_values`: what each position stands for, if all are literals or tuples of them.
    pub objects: Vec<Const>,
}

/// Argument types, and a result type if one is stated.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    pub arguments: Vec<Ty>,
    pub result: Option<Ty>,
}

impl Signature {
    pub(crate) const TYPE_NAME: &str = "!py.signature";

    pub fn new(arguments: impl Into<Vec<Ty>>, result: Option<Ty>) -> Signature {
        Signature { arguments: arguments.into(), result }
    }

    pub fn to_attr(&self) -> Attr {
        Type::parametric(Signature::TYPE_NAME, self).into()
    }

    pub fn from_attr(attr: &Attr) -> Option<&'static Signature> {
        attr.as_type()?.decode(Signature::TYPE_NAME)
    }
}

impl RecordTy {
    pub fn new(fields: Vec<Field>, size: u64, aligned: bool) -> RecordTy {
        RecordTy { fields, size, aligned }
    }
}

impl Field {
    pub fn new(name: impl Into<String>, offset: u64, ty: Ty) -> Field {
        Field { name: name.into(), offset, ty }
    }
}

impl TupleClass {
    pub fn new(name: impl Into<String>, fields: Vec<String>) -> TupleClass {
        TupleClass { name: name.into(), fields }
    }
}

impl EnumTy {
    /// A plain `Enum` whose members have numbers as values.
    pub fn new(name: impl Into<String>, value: Scalar, members: Vec<(String, Attr)>) -> EnumTy {
        EnumTy { name: name.into(), is_int: false, has_values: true, value, members, objects: vec![] }
    }

    pub fn int(self, is_int: bool) -> EnumTy {
        EnumTy { is_int, ..self }
    }

    pub fn with_values(self, has_values: bool) -> EnumTy {
        EnumTy { has_values, ..self }
    }

    pub fn with_objects(self, objects: Vec<Const>) -> EnumTy {
        EnumTy { objects, ..self }
    }
}

impl ArrayTy {
    /// NumPy's own limit.
    pub const MAX_RANK: usize = 64;

    /// A writable, aligned array. Below rank 2, contiguous is always C.
    pub fn new(dtype: Ty, rank: usize, layout: Layout) -> ArrayTy {
        let layout = if rank == 0 || rank == 1 && layout == Layout::F { Layout::C } else { layout };
        ArrayTy { dtype, rank, layout, readonly: false, aligned: true }
    }

    pub fn readonly(self, readonly: bool) -> ArrayTy {
        ArrayTy { readonly, ..self }
    }

    pub fn aligned(self, aligned: bool) -> ArrayTy {
        ArrayTy { aligned, ..self }
    }

    /// The type of a view of the same memory.
    pub fn view(&self, dtype: Ty, rank: usize, layout: Layout) -> ArrayTy {
        ArrayTy::new(dtype, rank, layout).readonly(self.readonly).aligned(self.aligned)
    }

    /// The bytes of one element.
    pub fn item_size(&self) -> u64 {
        self.dtype.size().unwrap_or(0)
    }

    /// The `!kern.array` type. Being read-only matters only to type inference, so it is left out.
    pub fn ir_type(&self) -> Type {
        Type::parametric(kern::ARRAY_TYPE, Ty::from(self.clone().readonly(false)))
    }

    /// What a `!kern.array` type stands for.
    pub fn of(ty: Type) -> Option<&'static ArrayTy> {
        ty.decode::<Ty>(kern::ARRAY_TYPE)?.as_array()
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Ty {
        Ty::Scalar(scalar)
    }
}

impl From<ArrayTy> for Ty {
    fn from(array: ArrayTy) -> Ty {
        Ty::Array(Arc::new(array))
    }
}

impl Ty {
    pub(crate) const TYPE_NAME: &str = "!py.type";
    pub const BOOL: Ty = Ty::Scalar(Scalar::Bool);
    pub const I32: Ty = Ty::Scalar(Scalar::I32);
    pub const I64: Ty = Ty::Scalar(Scalar::I64);
    pub const F64: Ty = Ty::Scalar(Scalar::F64);

    pub fn tuple(items: impl IntoIterator<Item = Ty>) -> Ty {
        Ty::Tuple(items.into_iter().collect())
    }

    pub fn optional(inner: Ty) -> Ty {
        if matches!(inner, Ty::None | Ty::Optional(_)) { inner } else { Ty::Optional(Arc::new(inner)) }
    }

    pub fn as_array(&self) -> Option<&ArrayTy> {
        if let Ty::Array(array) = self { Some(array) } else { None }
    }

    /// The number type of a number, or the one that a literal number takes.
    pub fn as_scalar(&self) -> Option<Scalar> {
        match self {
            Ty::Scalar(scalar) => Some(*scalar),
            Ty::Const(constant) | Ty::Folded(constant) => constant.scalar(),
            _ => None,
        }
    }

    /// The value, if it is known when compiling.
    pub fn as_const(&self) -> Option<&Const> {
        match self {
            Ty::Const(constant) | Ty::Folded(constant) => Some(constant),
            Ty::None => Some(&Const::None),
            _ => None,
        }
    }

    /// The items of a tuple or namedtuple.
    pub fn items(&self) -> Option<&[Ty]> {
        if let Ty::Tuple(items) | Ty::NamedTuple(_, items) = self { Some(items) } else { None }
    }

    /// The bytes of an array element or record field of this type; `None` if it cannot be one.
    pub fn size(&self) -> Option<u64> {
        match self {
            Ty::Scalar(scalar) => Some((scalar.bits() / 8).into()),
            Ty::Vector(scalar, count) => Some(u64::from(scalar.bits() / 8 * u32::from(*count))),
            Ty::Time(..) => Some(8),
            Ty::Enum(class) => Ty::from(class.value).size(),
            Ty::Record(record) => Some(record.size),
            Ty::Struct(..) => self.member_offsets()?.pop(),
            Ty::Nested(item, shape) => shape.iter().try_fold(item.size()?, |size, extent| size.checked_mul(*extent)),
            Ty::Chars { unicode, length } => length.checked_mul(if *unicode { 4 } else { 1 }),
            _ => None,
        }
    }

    /// Where each member of a struct lies, and then its size; `None` unless all are values that memory can hold.
    pub fn member_offsets(&self) -> Option<Vec<u64>> {
        let Ty::Struct(_, members) = self else { return None };
        let (mut offsets, mut end) = (vec![], 0u64);
        for member in &**members {
            let size = member.size().filter(|_| !member.parts().contains(&kern::POINTER))?;
            end = *offsets.push_mut(end.next_multiple_of(member.alignment())) + size;
        }
        offsets.push(end.next_multiple_of(self.alignment()));
        Some(offsets)
    }

    /// The alignment that NumPy promises for an element of this type.
    pub fn alignment(&self) -> u64 {
        match self {
            Ty::Scalar(scalar) | Ty::Vector(scalar, _) => (scalar.real().bits() / 8).into(),
            Ty::Record(record) if record.aligned => {
                record.fields.iter().map(|field| field.ty.alignment()).max().unwrap_or(1)
            }
            Ty::Struct(_, members) => members.iter().map(Ty::alignment).max().unwrap_or(1),
            Ty::Nested(item, _) => item.alignment(),
            Ty::Chars { unicode: true, .. } => 4,
            Ty::Time(..) | Ty::Enum(_) => self.size().unwrap_or(1),
            _ => 1,
        }
    }

    /// The types of the IR values that hold a value of this type, from stage `typed` on.
    ///
    /// A complex number is its two halves, a tuple its items in turn, and an optional an `i1` that says whether it is
    /// there and then the value. `None` and constants need no value.
    pub fn parts(&self) -> Vec<Type> {
        let mut parts = vec![];
        self.visit_parts(&mut |leaf| {
            parts.push(match leaf {
                Ty::Scalar(scalar) => scalar.ir_type(),
                Ty::Array(array) => array.ir_type(),
                _ => kern::POINTER,
            })
        });
        parts
    }

    pub fn part_count(&self) -> usize {
        let mut count = 0;
        self.visit_parts(&mut |_| count += 1);
        count
    }

    /// Calls `visit` for each part, with a real scalar type, an array type, or a type that is held by address.
    pub fn visit_parts(&self, visit: &mut dyn FnMut(&Ty)) {
        match self {
            Ty::Scalar(scalar) => (0..1 + u8::from(scalar.is_complex())).for_each(|_| visit(&scalar.real().into())),
            Ty::Vector(scalar, count) => (0..*count).for_each(|_| visit(&(*scalar).into())),
            Ty::Time(..) => visit(&Ty::I64),
            Ty::Enum(class) => Ty::from(class.value).visit_parts(visit),
            Ty::None | Ty::Const(_) | Ty::Folded(_) => {}
            Ty::Optional(inner) => {
                visit(&Ty::BOOL);
                inner.visit_parts(visit);
            }
            Ty::Tuple(items) | Ty::NamedTuple(_, items) | Ty::Struct(_, items) | Ty::Object(_, items) => {
                items.iter().for_each(|item| item.visit_parts(visit));
            }
            Ty::Array(_) | Ty::Record(_) | Ty::Nested(..) | Ty::Chars { .. } | Ty::Pointer(_) => visit(self),
        }
    }

    pub fn to_attr(&self) -> Attr {
        Type::parametric(Ty::TYPE_NAME, self).into()
    }

    pub fn from_attr(attr: &Attr) -> Option<&'static Ty> {
        attr.as_type()?.decode(Ty::TYPE_NAME)
    }
}
