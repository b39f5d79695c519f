//! Comparisons, identity and truth.

use keelback_dialects::Scalar::{self, Bool, F32, F64, I64, U8, U64};
use keelback_dialects::{Const, Ty};
use keelback_ir::{Diagnostic, Result, Value};

use super::arithmetic::{scalars, unsupported};
use super::{Builtins, Call, Emitter, Val, kind, refuse, text, time, types};

pub(super) fn define(builtins: &mut Builtins) {
    builtins.add_each("operator.*(a, b)", "lt le gt ge eq ne", compare);
    builtins.add("operator.is_(a, b)", identical);
    builtins.add("operator.is_not(a, b)", |em, call| em.negate(&identical(em, call)?));
    builtins.add("operator.truth(a)", |em, call| truth(em, &call[0]));
    builtins.add("builtins.bool(x=None)", |em, call| truth(em, &call[0]));
    builtins.add("operator.not_(a)", |em, call| em.negate(&truth(em, &call[0])?));
}

impl Emitter<'_, '_> {
    /// Python's `bool`.
    pub(crate) fn truth(&self, val: &Val) -> Result<Value> {
        self.to(&truth(self, val)?, Bool)
    }

    fn negate(&self, truth: &Val) -> Result<Val> {
        Ok(match truth.ty() {
            Ty::Const(Const::Bool(known)) => Val::known(!known),
            _ => Val::bool(self.not(self.to(truth, Bool)?)),
        })
    }

    /// A comparison by its name in `operator`.
    pub(super) fn test(&self, name: &str, a: &Val, b: &Val) -> Result<Value> {
        self.truth(&self.builtin(&format!("operator.{name}"), [a.clone(), b.clone()])?)
    }
}

fn truth(em: &Emitter, val: &Val) -> Result<Val> {
    let value = match val.ty() {
        Ty::None => return Ok(Val::known(false)),
        Ty::Const(constant) if let Some(known) = constant.truth() => return Ok(Val::known(known)),
        Ty::Folded(constant) if let Some(known) = constant.truth() => em.bool(known),
        Ty::Tuple(items) | Ty::NamedTuple(_, items) => return Ok(Val::known(!items.is_empty())),
        Ty::Object(kind::CLOSURE | kind::METHOD | kind::CHOICE, _) => return Ok(Val::known(true)),
        Ty::Const(Const::Builtin(path)) if em.builtins.find(path, em.target).is_some() => return Ok(Val::known(true)),
        Ty::Optional(inner) if matches!(**inner, Ty::Scalar(_) | Ty::Tuple(_) | Ty::Enum(_)) => {
            em.all([val.value(), em.truth(&Val::new((**inner).clone(), &val.parts()[1..]))?])
        }
        // The list of a `None` has no length to read.
        Ty::Optional(inner) if matches!(**inner, Ty::Object(kind::LIST, _)) => {
            return em.library("lists.has_items", [val.clone()]);
        }
        Ty::Array(_) => {
            let size = em.product(&em.shape(val));
            let message = "the truth value of an array that does not have one element is ambiguous";
            em.raise_if(em.compare("ne", size, em.i64(1)), "ValueError", message);
            em.truth(&em.flat_element(val, em.i64(0))?)?
        }
        Ty::Object(kind::RANGE | kind::TEXT | kind::LIST, _) | Ty::Chars { .. } => {
            em.compare_zero("ne", em.index(&em.length(val)?)?)
        }
        _ if val.scalar().is_some() => em.to(val, Bool)?,
        ty if matches!(types::general(ty), Ty::Enum(_)) => em.bool(true),
        _ if time::is_time(val) => em.compare_zero("ne", em.at_run_time(val)?.value()),
        ty => return refuse(format!("{ty} is neither true nor false")),
    };
    Ok(Val::bool(value))
}

fn identical(em: &Emitter, call: &Call) -> Result<Val> {
    let (a, b) = if matches!(call[1].ty(), Ty::Optional(_)) { (&call[1], &call[0]) } else { (&call[0], &call[1]) };
    match (types::general(a.ty()), types::general(b.ty())) {
        _ if let Some(same) = em.same_function(a, b) => Ok(same),
        (Ty::Optional(_), Ty::None) => Ok(Val::bool(em.not(a.value()))),
        (Ty::Optional(inner), other) if *inner == other && matches!(other, Ty::Scalar(Bool) | Ty::Enum(_)) => {
            Ok(Val::bool(em.test("eq", a, b)?))
        }
        (Ty::Optional(_), _) => refuse("a value that may be None can only be tested with 'is None'"),
        (Ty::Array(x), Ty::Array(y)) if x.dtype == y.dtype && x.rank == y.rank => {
            let describe = |array| [vec![em.address_of(array)], em.shape(array), em.strides(array)].concat();
            Ok(Val::bool(em.all(describe(a).into_iter().zip(describe(b)).map(|(a, b)| em.compare("eq", a, b)))))
        }
        (first, second) if first != second => Ok(Val::known(false)),
        _ if a.parts().is_empty() && b.parts().is_empty() => {
            Ok(Val::known(a.ty() == b.ty() || a.as_const().is_some() && a.as_const() == b.as_const()))
        }
        _ => em.builtin("operator.eq", &call[..]),
    }
}

fn compare(em: &Emitter, call: &Call) -> Result<Val> {
    let (name, [a, b]) = (call.name(), [&call[0], &call[1]]);
    let equality = |equal: Val| match name {
        "eq" => Ok(equal),
        "ne" => em.negate(&equal),
        _ => Err(unsupported(call)),
    };
    let open = |val: &Val| match val.ty() {
        Ty::Optional(inner) => (val.value(), Val::new((**inner).clone(), &val.parts()[1..])),
        _ => (em.bool(true), val.clone()),
    };
    match (types::general(a.ty()), types::general(b.ty())) {
        _ if let Some(same) = em.same_function(a, b) => equality(same),
        (Ty::None, _) | (_, Ty::None) => equality(identical(em, call)?),
        (Ty::Optional(_), _) | (_, Ty::Optional(_)) => {
            let ((has_a, a), (has_b, b)) = (open(a), open(b));
            let same = em.select(has_a, em.all([has_b, em.test("eq", &a, &b)?]), em.not(has_b));
            equality(Val::bool(same))
        }
        (first, second) if first.items().is_some() && second.items().is_some() => compare_tuples(em, name, a, b),
        _ if text::is_text(a) && text::is_text(b) => text::compare(em, name, a, b),
        _ if time::is_time(a) && time::is_time(b) => time::compare(em, call),
        (Ty::Enum(first), Ty::Enum(second)) if !first.is_int || !second.is_int => {
            let value = |member| em.at_run_time(member).map(|member| Val::new(first.value, member.parts()));
            equality(Val::bool(if first == second { em.test("eq", &value(a)?, &value(b)?)? } else { em.bool(false) }))
        }
        (Ty::Const(first), Ty::Const(second))
            if a.as_int().is_none() && !matches!(first, Const::Builtin(_)) || first == second =>
        {
            equality(Val::known(first == second))
        }
        _ if text::is_text(a) && b.scalar().is_some() || a.scalar().is_some() && text::is_text(b) => {
            equality(Val::known(false))
        }
        _ => {
            let (first, second) = scalars(em, call)?;
            let ty = common_type(a, b, (first, second));
            if ty.is_float() && types::share_no_integer(first, second) {
                return compare_across_signs(em, name, a, b);
            }
            let (a, b) = (em.cast(a, &ty.into())?, em.cast(b, &ty.into())?);
            if ty.is_complex() {
                return equality(Val::bool(
                    em.all(a.parts().iter().zip(b.parts()).map(|(&a, &b)| em.compare("oeq", a, b))),
                ));
            }
            let prefix = match name {
                "ne" if ty.is_float() => "u",
                _ if ty.is_float() => "o",
                "eq" | "ne" => "",
                _ if ty.is_signed() => "s",
                _ => "u",
            };
            Ok(Val::bool(em.compare(&format!("{prefix}{name}"), a.value(), b.value())))
        }
    }
}

/// A negative number is less than any `uint64`, and the others compare as `uint64`.
fn compare_across_signs(em: &Emitter, name: &str, a: &Val, b: &Val) -> Result<Val> {
    let (signed, holds_if_negative) = match a.scalar() {
        Some(U64) => (b, matches!(name, "gt" | "ge" | "ne")),
        _ => (a, matches!(name, "lt" | "le" | "ne")),
    };
    let unsigned = |val| Ok::<_, Diagnostic>(Val::new(U64, [em.to(val, U64)?]));
    let (signed, holds) = (em.to(signed, I64)?, em.test(name, &unsigned(a)?, &unsigned(b)?)?);
    Ok(Val::bool(match holds_if_negative {
        true => em.any([em.compare_zero("slt", signed), holds]),
        false => em.all([em.compare_zero("sge", signed), holds]),
    }))
}

/// The cheapest type in which numbers compare as they do in Numba's, which widens them first.
fn common_type(a: &Val, b: &Val, (first, second): (Scalar, Scalar)) -> Scalar {
    let holds = |ty: Scalar, literal: &Val| match (literal.as_const(), ty) {
        (Some(&Const::Int(number)), U64) => number >= 0,
        (Some(&Const::Int(number)), F32) => number.abs() <= 1 << 24,
        (Some(&Const::Float(bits)), F32) => f64::from(f64::from_bits(bits) as f32) == f64::from_bits(bits),
        _ => false,
    };
    match (first, second) {
        (Bool, Bool) => U8,
        _ if holds(first, b) => first,
        _ if holds(second, a) => second,
        _ if types::arithmetic(first, second) == I64 => first.promote(second),
        _ if first.is_unsigned() && second.is_unsigned() => first.promote(second),
        _ if first.is_complex() || second.is_complex() => types::complex_of(F64),
        _ => types::arithmetic(first, second),
    }
}

/// The first pair of items that differ decides; failing that, the lengths do.
fn compare_tuples(em: &Emitter, name: &str, a: &Val, b: &Val) -> Result<Val> {
    let (a, b) = (a.members(), b.members());
    let mut result = em.test(name, &Val::int(a.len() as i64), &Val::int(b.len() as i64))?;
    for (a, b) in a.iter().zip(&b).rev() {
        result = em.select(em.test("eq", a, b)?, result, em.test(name, a, b)?);
    }
    Ok(Val::bool(result))
}
