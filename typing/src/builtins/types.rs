//! Rules about types: which one two values share, and which converts to which.

use std::sync::Arc;

pub(crate) use keelback_dialects::Conversion;
use keelback_dialects::Scalar::{self, BF16, Bool, C64, C128, F16, F32, F64, I8, I16, I64, U8, U64};
use keelback_dialects::{ArrayTy, Const, Cost, Layout, Signature, Ty};

use super::kind;
use super::list::ListTy;

pub(crate) fn of_constant(constant: &Const) -> Ty {
    match constant {
        Const::None => Ty::None,
        Const::Tuple(items) => Ty::tuple(items.iter().map(of_constant)),
        Const::NamedTuple(class, items) => Ty::NamedTuple(class.clone(), items.iter().map(of_constant).collect()),
        Const::Slice(parts) => Ty::Object(kind::SLICE, parts.iter().map(of_constant).collect()),
        _ => Ty::Const(constant.clone()),
    }
}

/// The constant that a value of this type is, tuples included.
pub(super) fn to_constant(ty: &Ty) -> Option<Const> {
    match ty {
        Ty::Tuple(items) => items.iter().map(to_constant).collect::<Option<_>>().map(Const::Tuple),
        _ => ty.as_const().cloned(),
    }
}

pub(super) fn members(ty: &Ty) -> &[Ty] {
    if let Ty::Tuple(members) | Ty::NamedTuple(_, members) | Ty::Object(_, members) = ty { members } else { &[] }
}

/// A tuple or object like `ty`, with other members.
pub(super) fn with_members(ty: &Ty, members: Arc<[Ty]>) -> Ty {
    match ty {
        Ty::NamedTuple(class, _) => Ty::NamedTuple(class.clone(), members),
        Ty::Object(kind, _) => Ty::Object(kind, members),
        _ => Ty::Tuple(members),
    }
}

/// The type with each constant that can exist at run time replaced by its type.
pub(crate) fn general(ty: &Ty) -> Ty {
    match ty {
        Ty::Const(constant) | Ty::Folded(constant) => constant.runtime_type().unwrap_or_else(|| ty.clone()),
        Ty::Tuple(items) | Ty::NamedTuple(_, items) => with_members(ty, items.iter().map(general).collect()),
        _ => ty.clone(),
    }
}

/// The type that a caller sees: a number that a function returns rules out no branch.
pub(crate) fn returned(ty: &Ty) -> Ty {
    match ty {
        Ty::Const(constant) if constant.runtime_type().is_some() => Ty::Folded(constant.clone()),
        Ty::Tuple(items) | Ty::NamedTuple(_, items) => with_members(ty, items.iter().map(returned).collect()),
        _ => ty.clone(),
    }
}

pub(crate) fn is_folded(ty: &Ty) -> bool {
    matches!(ty, Ty::Folded(_)) || members(ty).iter().any(is_folded)
}

/// The closures with captured variables that a value of this type holds.
pub(super) fn closures(ty: &Ty) -> Vec<&Ty> {
    let own = matches!(ty, Ty::Object(kind::CLOSURE, members) if members.len() > 1).then_some(ty);
    let inner = if let Ty::Optional(inner) = ty { std::slice::from_ref(&**inner) } else { members(ty) };
    own.into_iter().chain(inner.iter().flat_map(closures)).collect()
}

/// Whether a loop uses it up.
pub(crate) fn is_iterator(ty: &Ty) -> bool {
    matches!(
        ty,
        Ty::Object(
            kind::RANGE_ITERATOR
                | kind::SEQUENCE_ITERATOR
                | kind::ENUMERATE
                | kind::ZIP
                | kind::MAP
                | kind::SHARED_ITERATOR,
            _
        )
    )
}

/// The type of a value with several users. Its iterators keep their state in memory, so that each user sees what the
/// others have taken.
pub(crate) fn shared(ty: &Ty) -> Ty {
    match ty {
        Ty::Tuple(items) | Ty::NamedTuple(_, items) | Ty::Object(kind::CLOSURE, items) if holds_iterator(ty) => {
            with_members(ty, items.iter().map(shared).collect())
        }
        Ty::Optional(inner) if holds_iterator(inner) => Ty::optional(shared(inner)),
        Ty::Object(kind, _) if is_iterator(ty) && *kind != kind::SHARED_ITERATOR => {
            Ty::Object(kind::SHARED_ITERATOR, Arc::new([ty.clone(), ArrayTy::new(Ty::I64, 1, Layout::C).into()]))
        }
        _ => ty.clone(),
    }
}

/// Whether the type, or one within it, is `wanted`.
fn holds(ty: &Ty, wanted: fn(&Ty) -> bool) -> bool {
    let inner = if let Ty::Optional(inner) = ty { std::slice::from_ref(&**inner) } else { members(ty) };
    wanted(ty) || inner.iter().any(|member| holds(member, wanted))
}

fn holds_iterator(ty: &Ty) -> bool {
    holds(ty, is_iterator)
}

fn is_shared_iterator(ty: &Ty) -> bool {
    matches!(ty, Ty::Object(kind::SHARED_ITERATOR, _))
}

pub(crate) fn holds_shared_iterator(ty: &Ty) -> bool {
    holds(ty, is_shared_iterator)
}

/// Whether the same parts of two iterators keep their state in memory.
fn are_shared_alike(a: &Ty, b: &Ty) -> bool {
    is_shared_iterator(a) == is_shared_iterator(b)
        && members(a).iter().zip(members(b)).all(|(a, b)| are_shared_alike(a, b))
}

/// Whether a signature can say it.
pub(crate) fn can_be_stated(ty: &Ty) -> bool {
    match ty {
        Ty::Const(_) | Ty::Folded(_) | Ty::Object(..) => false,
        Ty::Optional(inner) => can_be_stated(inner),
        _ => members(ty).iter().all(can_be_stated),
    }
}

/// How many types it is made of, unless that passes `limit` or they nest too deep to print and read back.
pub(crate) fn weight(ty: &Ty, limit: usize) -> Option<usize> {
    fn add(ty: &Ty, total: usize, limit: usize, depth: usize) -> Option<usize> {
        let total = (total <= limit && depth < 64).then_some(total + 1)?;
        members(ty).iter().try_fold(total, |total, member| add(member, total, limit, depth + 1))
    }
    add(ty, 0, limit, 0)
}

/// The number type of a number or a member of an `IntEnum`.
pub(super) fn scalar(ty: &Ty) -> Option<Scalar> {
    match ty {
        Ty::Enum(class) => class.is_int.then_some(class.value),
        Ty::Const(Const::Typed(ty, _)) | Ty::Folded(Const::Typed(ty, _)) => scalar(ty),
        _ => ty.as_scalar(),
    }
}

pub(super) fn complex_of(real: Scalar) -> Scalar {
    if real == F64 { C128 } else { C64 }
}

/// Whether they are `uint64` and a signed integer, which promote to a float that rounds both.
pub(super) fn share_no_integer(a: Scalar, b: Scalar) -> bool {
    a.is_integer() && b.is_integer() && a.promote(b).is_float()
}

/// The type of `a + b`.
pub(super) fn arithmetic(a: Scalar, b: Scalar) -> Scalar {
    match (a, b) {
        _ if a.is_complex() || b.is_complex() => complex_of(arithmetic(a.real(), b.real())),
        (F16 | BF16, _) if a == b || matches!(b, Bool | I8) => a,
        (Bool | I8, F16 | BF16) => b,
        _ if a.is_float() || b.is_float() => {
            let fits_single = |scalar| matches!(scalar, Bool | I8 | I16 | U8 | F16 | BF16 | F32);
            if fits_single(a) && fits_single(b) { F32 } else { F64 }
        }
        _ if a.is_unsigned() && b.is_unsigned() => U64,
        _ => I64,
    }
}

/// The type of text that is chosen at run time.
pub(super) fn text() -> Ty {
    Ty::Object(kind::TEXT, Arc::new([ArrayTy::new(Scalar::U32.into(), 1, Layout::C).readonly(true).into()]))
}

fn is_text(ty: &Ty) -> bool {
    matches!(ty, Ty::Const(Const::Str(_)) | Ty::Folded(Const::Str(_)) | Ty::Object(kind::TEXT, _))
}

/// The type of a value that is an `a` on one path and a `b` on another.
pub(crate) fn join(a: &Ty, b: &Ty) -> Option<Ty> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Ty::Object(kind::UNDEFINED, _), other) | (other, Ty::Object(kind::UNDEFINED, _)) => Some(general(other)),
        (Ty::Const(x) | Ty::Folded(x), Ty::Const(y) | Ty::Folded(y)) if x == y => Some(Ty::Folded(x.clone())),
        _ if let Some(choice) = super::choice::join(a, b) => Some(choice),
        (Ty::None, other) | (other, Ty::None) => Some(Ty::optional(general(other))),
        (Ty::Optional(inner), other) | (other, Ty::Optional(inner)) => {
            join(inner, if let Ty::Optional(other) = other { other } else { other }).map(Ty::optional)
        }
        _ if let Some((a, b)) = ListTy::of(a).zip(ListTy::of(b)) => a.join(b),
        _ if is_text(a) && is_text(b) => Some(text()),
        _ if is_iterator(a) && is_iterator(b) && is_shared_iterator(a) != is_shared_iterator(b) => {
            join(&shared(a), &shared(b))
        }
        _ if is_shared_iterator(a) && !are_shared_alike(a, b) => None,
        (Ty::Object(kind::RANGE | kind::RANGE_ITERATOR, x), Ty::Object(_, y)) if are_alike(a, b) && x[3] != y[3] => {
            let is_signed = |members: &[Ty]| members[3] != Ty::Const(Const::of_type(U64));
            let widest = [Ty::I64, Ty::I64, Ty::I64, Ty::Const(Const::of_type(I64))];
            (is_signed(x) && is_signed(y)).then(|| with_members(a, widest.into()))
        }
        _ if are_alike(a, b) => {
            let joined = members(a).iter().zip(members(b)).map(|(a, b)| join(a, b));
            Some(with_members(a, joined.collect::<Option<_>>()?))
        }
        _ => match (general(a), general(b)) {
            (a, b) if a == b => Some(a),
            (Ty::Array(a), Ty::Array(b)) if a.dtype == b.dtype && a.rank == b.rank => {
                let array =
                    ArrayTy::new(a.dtype.clone(), a.rank, if a.layout == b.layout { a.layout } else { Layout::A });
                Some(array.readonly(a.readonly || b.readonly).aligned(a.aligned && b.aligned).into())
            }
            (Ty::Time(a, first), Ty::Time(b, second)) if a == b => {
                super::time::common_unit((a, first), (b, second)).map(|unit| Ty::Time(a, unit))
            }
            (a, b) => Some(scalar(&a)?.promote(scalar(&b)?).into()),
        },
    }
}

/// Whether they are tuples or objects of one kind and length.
pub(super) fn are_alike(a: &Ty, b: &Ty) -> bool {
    members(a).len() == members(b).len()
        && match (a, b) {
            (Ty::Tuple(_), Ty::Tuple(_)) => true,
            (Ty::NamedTuple(a, _), Ty::NamedTuple(b, _)) => a == b,
            (Ty::Object(a, _), Ty::Object(b, _)) => a == b,
            _ => false,
        }
}

/// `None` if a `from` cannot be stored, passed or returned as a `to`.
pub(crate) fn conversion(from: &Ty, to: &Ty) -> Option<Conversion> {
    let at_least = |least, found: Option<Conversion>| found.map(|found| found.max(least));
    match (&general(from), to) {
        (general, _) if general == to || from == to => Some(Conversion::Exact),
        (Ty::None, Ty::Optional(_)) => Some(Conversion::Promote),
        (Ty::Optional(from), Ty::Optional(to)) => conversion(from, to),
        (from, Ty::Optional(to)) => at_least(Conversion::Promote, conversion(from, to)),
        (Ty::Optional(from), _) => at_least(Conversion::Unsafe, conversion(from, to)),
        (from, _) if are_alike(from, to) => {
            let each = members(from).iter().zip(members(to)).map(|(from, to)| conversion(from, to));
            each.collect::<Option<Vec<_>>>()?.into_iter().max()
        }
        (Ty::Array(from), Ty::Array(to)) => {
            let fits =
                from.dtype == to.dtype && from.rank == to.rank && (to.layout == from.layout || to.layout == Layout::A);
            (fits && from.readonly <= to.readonly && from.aligned >= to.aligned).then_some(Conversion::Safe)
        }
        (Ty::Time(from_kind, from), Ty::Time(to_kind, to)) if from_kind == to_kind => {
            super::time::converts(*from_kind, *from, *to).then_some(Conversion::Safe)
        }
        (from, Ty::Scalar(to)) => {
            let from = scalar(from).filter(|from| !from.is_complex() || to.is_complex() || *to == Bool)?;
            Some(Conversion::of_number(from, *to).max(Conversion::Promote))
        }
        _ => None,
    }
}

/// The one that it costs least to call with these arguments.
pub(crate) fn best_signature<'s>(signatures: &'s [Signature], arguments: &[Ty]) -> Option<&'s Signature> {
    let rate = |signature: &'s Signature| {
        let mut cost = Cost::default();
        for (from, to) in arguments.iter().zip(&signature.arguments) {
            match (conversion(from, to)?, general(from), to) {
                (_, Ty::Scalar(from), Ty::Scalar(to)) => cost.add_number(from, *to),
                (conversion, ..) => cost.add(conversion),
            }
        }
        (signature.arguments.len() == arguments.len()).then_some((cost, signature))
    };
    signatures.iter().filter_map(rate).min_by_key(|(cost, _)| *cost).map(|(_, signature)| signature)
}
