//! A Python value while it is being compiled.

use keelback_dialects::{ArrayTy, Const, Scalar, Ty};
use keelback_ir::Value;
use smallvec::SmallVec;

use super::types;

/// The kinds of [`Ty::Object`], each with its members.
pub(crate) mod kind {
    /// The variable's name.
    pub(crate) const UNDEFINED: &str = "undefined";
    /// The function, then what it captures.
    pub(crate) const CLOSURE: &str = "closure";
    /// The callee, then its first argument.
    pub(crate) const METHOD: &str = "method";
    /// A position, then the functions of which it picks one.
    pub(crate) const CHOICE: &str = "choice";
    /// Start, stop and step, each an integer or `None`.
    pub(crate) const SLICE: &str = "slice";
    /// Start, stop and step as 64-bit integers, then the type of an item.
    pub(crate) const RANGE: &str = "range";
    /// As a range, whose start is the next item.
    pub(crate) const RANGE_ITERATOR: &str = "range_iterator";
    /// A sequence, then a range iterator over its positions.
    pub(crate) const SEQUENCE_ITERATOR: &str = "iterator";
    /// An iterator, then the count.
    pub(crate) const ENUMERATE: &str = "enumerate";
    /// Iterators.
    pub(crate) const ZIP: &str = "zip";
    /// A function, then a zip of its arguments.
    pub(crate) const MAP: &str = "map";
    /// An iterator as it was made, then an array that holds its 64-bit integers as they are now.
    pub(crate) const SHARED_ITERATOR: &str = "shared_iterator";
    /// An array, seen as a sequence of its elements.
    pub(crate) const FLAT: &str = "flat";
    /// A shape, seen as a sequence of index tuples.
    pub(crate) const INDICES: &str = "ndindex";
    /// An array, as the holder of `.data`.
    pub(crate) const CTYPES: &str = "ctypes";
    /// An array, as the holder of `.c_contiguous` and its kin.
    pub(crate) const FLAGS: &str = "flags";
    /// A number type, as the holder of `.max` and its kin.
    pub(crate) const LIMITS: &str = "limits";
    /// Text that is chosen at run time: an array of code points.
    pub(crate) const TEXT: &str = "str";
    /// The type of an item, the sites that may have made it, its storage, and an array that holds its length.
    pub(crate) const LIST: &str = "list";
    /// No members.
    pub(crate) const GRID_GROUP: &str = "grid_group";
}

/// A type, and an IR value for each of its [parts](Ty::parts).
#[derive(Clone, Debug)]
pub struct Val {
    ty: Ty,
    parts: SmallVec<[Value; 2]>,
}

impl Val {
    pub fn none() -> Val {
        Val::new(Ty::None, [])
    }

    pub fn new(ty: impl Into<Ty>, parts: impl AsRef<[Value]>) -> Val {
        let val = Val { ty: ty.into(), parts: parts.as_ref().into() };
        debug_assert_eq!(val.ty.part_count(), val.parts.len(), "a {} has the wrong number of parts", val.ty);
        val
    }

    /// A value that is known when compiling.
    pub fn literal(constant: Const) -> Val {
        Val::new(types::of_constant(&constant), [])
    }

    pub fn tuple(items: impl IntoIterator<Item = Val>) -> Val {
        Val::gather(items, Ty::Tuple)
    }

    pub fn ty(&self) -> &Ty {
        &self.ty
    }

    pub fn parts(&self) -> &[Value] {
        &self.parts
    }

    pub(crate) fn object(kind: &'static str, members: impl IntoIterator<Item = Val>) -> Val {
        Val::gather(members, |members| Ty::Object(kind, members))
    }

    pub(super) fn gather(members: impl IntoIterator<Item = Val>, ty: impl FnOnce(std::sync::Arc<[Ty]>) -> Ty) -> Val {
        let mut parts = SmallVec::new();
        let members = members.into_iter().inspect(|member| parts.extend_from_slice(&member.parts));
        Val { ty: ty(members.map(|member| member.ty).collect()), parts }
    }

    pub(crate) fn bool(value: Value) -> Val {
        Val::new(Ty::BOOL, [value])
    }

    pub(super) fn i64(value: Value) -> Val {
        Val::new(Ty::I64, [value])
    }

    pub(super) fn int(value: i64) -> Val {
        Val::literal(Const::Int(value.into()))
    }

    /// A truth that follows from types alone, and so may rule out a branch.
    pub(super) fn known(truth: bool) -> Val {
        Val::literal(Const::Bool(truth))
    }

    /// The items of a tuple, or the members of a struct or an object.
    pub(crate) fn members(&self) -> Vec<Val> {
        let (Ty::Tuple(members) | Ty::NamedTuple(_, members) | Ty::Struct(_, members) | Ty::Object(_, members)) =
            &self.ty
        else {
            return vec![];
        };
        let mut rest = &self.parts[..];
        members.iter().map(|ty| Val::new(ty.clone(), rest.split_off(..ty.part_count()).unwrap_or_default())).collect()
    }

    /// The members of an object of that kind.
    pub(super) fn open<const N: usize>(&self, kind: &str) -> Option<[Val; N]> {
        matches!(&self.ty, Ty::Object(own, _) if *own == kind).then(|| self.members().try_into().ok())?
    }

    /// The items of a tuple; anything else is its own only item.
    pub(super) fn items_or_self(&self) -> Vec<Val> {
        if self.ty.items().is_some() { self.members() } else { vec![self.clone()] }
    }

    /// The first part.
    pub(super) fn value(&self) -> Value {
        self.parts[0]
    }

    pub(crate) fn as_const(&self) -> Option<&Const> {
        self.ty.as_const()
    }

    pub(super) fn as_int(&self) -> Option<i64> {
        self.as_const()?.as_int()?.try_into().ok()
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        self.as_const()?.as_str()
    }

    pub(super) fn as_array(&self) -> Option<&ArrayTy> {
        self.ty.as_array()
    }

    /// The number type of a number or a member of an `IntEnum`.
    pub(super) fn scalar(&self) -> Option<Scalar> {
        types::scalar(&self.ty)
    }

    pub(super) fn is_none(&self) -> bool {
        self.ty == Ty::None
    }
}
