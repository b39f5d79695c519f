//! What each integer op does to ranges.

use keelback_ir::{Attr, Meaning, Module, Op, Range, Relation, Type};

/// What an `arith.cmpi` tests.
pub fn relation(module: &Module, comparison: Op) -> Relation {
    Relation::numbered(module.int_attr(comparison, "predicate").unwrap_or(0))
}

/// Whether the op promises that its signed result does not wrap around.
pub fn never_wraps(module: &Module, op: Op) -> bool {
    matches!(module.attr(op, "overflowFlags"), Some(Attr::Opaque(flags)) if flags.contains("nsw"))
}

fn result_type(module: &Module, op: Op) -> Type {
    module.ty(module.result(op))
}

pub(super) fn constant(module: &Module, op: Op, _: &[Range]) -> Option<Range> {
    module.int_attr(op, "value").map(Range::exact)
}

pub(super) fn wrapping(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let (&[a, b], meaning, ty) = (operands.first_chunk()?, module.meaning(op)?, result_type(module, op));
    let zeros = match meaning {
        Meaning::Multiply => a.zeros + b.zeros,
        Meaning::ShiftLeft => a.zeros + b.least.clamp(0, 63) as u32,
        _ => a.zeros.min(b.zeros),
    };
    let ((least, most), all) = (a.unwrapped(meaning, b)?, Range::of_type(ty));
    let wrapped = || if never_wraps(module, op) { all.clamp(least, most) } else { all };
    Some(Range::fitting(least, most, ty).unwrap_or_else(wrapped).with_zeros(zeros))
}

pub(super) fn shift_right(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let (&[a, b], ty) = (operands.first_chunk()?, result_type(module, op));
    match () {
        _ if !b.is_natural() || b.most >= ty.bits()?.into() => None,
        _ if module.is(op, &super::SHRUI) && !a.is_natural() => {
            (b.least > 0).then(|| Range::new(0, Range::of_type(ty).most >> (b.least - 1)))
        }
        _ => Some(Range::new((a.least >> b.least).min(a.least >> b.most), (a.most >> b.least).max(a.most >> b.most))),
    }
}

pub(super) fn bitwise(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let (&[a, b], meaning) = (operands.first_chunk()?, module.meaning(op)?);
    if let (Some(a), Some(b)) = (a.as_exact(), b.as_exact()) {
        return Some(Range::exact(match meaning {
            Meaning::And => a & b,
            Meaning::Or => a | b,
            _ => a ^ b,
        }));
    }
    // No result needs more bits than the wider operand.
    let magnitude = [a.least, a.most, b.least, b.most].into_iter().fold(0, |bits, bound| bits | bound.max(!bound));
    let most = i64::MAX.checked_shr(magnitude.leading_zeros() - 1).unwrap_or(0);
    let range = match (meaning, a.is_natural(), b.is_natural()) {
        (Meaning::And, true, true) => Range::new(0, a.most.min(b.most)),
        (Meaning::And, true, _) => Range::new(0, a.most),
        (Meaning::And, _, true) => Range::new(0, b.most),
        (_, true, true) => Range::new(0, most),
        _ => Range::new(!most, most),
    };
    Some(range.with_zeros(if meaning == Meaning::And { a.zeros.max(b.zeros) } else { a.zeros.min(b.zeros) }))
}

pub(super) fn extreme(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let &[a, b] = operands.first_chunk()?;
    let is_signed = module.meaning(op).is_some() || a.is_natural() && b.is_natural();
    let pick = if module.is(op, &super::MAXSI) || module.is(op, &super::MAXUI) { i64::max } else { i64::min };
    let both = Range::new(pick(a.least, b.least), pick(a.most, b.most)).with_zeros(a.zeros.min(b.zeros));
    Some(if is_signed { both } else { a.join(b) })
}

/// Rounded down or towards zero. Dividing by zero gives zero, if anything.
pub(crate) fn quotient(&[a, b]: &[Range; 2], unsigned: bool, ty: Type) -> Option<Range> {
    let (low, high) = (b.least.max(1), b.most.max(1));
    match (a.is_natural(), b.is_natural()) {
        (true, true) => Some(Range::new(if b.least > 0 { a.least / high } else { 0 }, a.most / low)),
        _ if unsigned => None,
        (_, true) => Some(Range::new(a.least.div_euclid(low), a.most.max(0) / low)),
        _ => {
            let size = a.bounds().0.abs().max(a.bounds().1.abs());
            Range::fitting(-size, size, ty)
        }
    }
}

pub(super) fn divide(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    quotient(operands.first_chunk()?, module.is(op, &super::DIVUI), result_type(module, op))
}

/// By a divisor that is not negative.
pub(crate) fn remainder(&[a, b]: &[Range; 2], has_sign_of_dividend: bool) -> Option<Range> {
    let most = b.is_natural().then(|| (b.most - 1).max(0))?;
    let range = match () {
        _ if a.is_natural() => Range::new(0, most.min(a.most)),
        _ if has_sign_of_dividend => Range::new(-most, most),
        _ => Range::new(0, most),
    };
    Some(range.with_zeros(a.zeros.min(b.zeros)))
}

pub(super) fn modulo(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    remainder(operands.first_chunk()?, module.is(op, &super::REMSI))
}

pub(super) fn compare(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let &[a, b] = operands.first_chunk()?;
    Some(Range::truth(a.compare(relation(module, op), b)))
}

pub(super) fn cast(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let (&a, ty) = (operands.first()?, result_type(module, op));
    match module.meaning(op)? {
        Meaning::ZeroExtend if !a.is_natural() => {
            let (size, (least, most)) = (1i128 << module.ty(module.operand(op, 0)).bits()?, a.bounds());
            let (least, most) = if most < 0 { (least + size, most + size) } else { (0, size - 1) };
            Range::fitting(least, most, ty)
        }
        Meaning::Truncate if !a.lies_in(Range::of_type(ty)) => Some(Range::of_type(ty).with_zeros(a.zeros)),
        _ => Some(a),
    }
}
