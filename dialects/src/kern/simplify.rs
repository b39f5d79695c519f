//! The folders and canonicalisation patterns of `kern`.

use keelback_ir::{Attr, Folded, Match, Module, Op, Pattern, Rewriter, Type, Value, decline};

use super::{DIM, FLOORDIV, MOD, POSITION, RANGE_NEXT, VIEW, array_of};
use crate::{Layout, arith};

pub(super) const PATTERNS: &[Pattern] = &[
    Pattern::new("floordiv-to-shift", &FLOORDIV, divide_by_power_of_two),
    Pattern::new("mod-to-mask", &MOD, divide_by_power_of_two),
    Pattern::new("range-next-to-add", &RANGE_NEXT, step_without_overflow),
];

/// The operand at `position` of the `kern.view` that made the op's array.
fn view_operand(module: &Module, op: Op, position: usize) -> Option<Folded> {
    module.produced_by(module.operand(op, 0), &VIEW).map(|view| Folded::Value(module.operand(view, position)))
}

fn axis(module: &Module, op: Op) -> Option<usize> {
    module.int_attr(op, "axis")?.try_into().ok()
}

pub(super) fn fold_data(module: &Module, op: Op) -> Option<Folded> {
    view_operand(module, op, 0)
}

pub(super) fn fold_dim(module: &Module, op: Op) -> Option<Folded> {
    view_operand(module, op, 1 + axis(module, op)?)
}

pub(super) fn fold_stride(module: &Module, op: Op) -> Option<Folded> {
    let (array, axis) = (array_of(module, op), axis(module, op)?);
    let innermost = match array.layout {
        Layout::A => return view_operand(module, op, 1 + array.rank + axis),
        Layout::C => array.rank - 1,
        Layout::F => 0,
    };
    (axis == innermost).then(|| Folded::Constant((array.item_size() as i64).into()))
}

/// The greatest that `value` can be, if a quick look shows it not to be negative.
fn upper_bound(module: &Module, value: Value, depth: u32) -> Option<i64> {
    let op = module.producer(value)?;
    let operand = |position| upper_bound(module, module.operand(op, position), depth.checked_sub(1)?);
    let limit = i64::MAX >> (64 - module.ty(value).bits()?.min(64));
    let bound = match module.def(op).name {
        "arith.constant" => module.constant_int(value)?,
        "arith.extsi" => operand(0)?,
        "arith.extui" => operand(0)
            .or(u64::MAX.checked_shr(64 - module.ty(module.operand(op, 0)).bits()?.min(64))?.try_into().ok())?,
        "arith.addi" => operand(0)?.checked_add(operand(1)?)?,
        "arith.muli" => operand(0)?.checked_mul(operand(1)?)?,
        _ if module.is(op, &POSITION) && matches!(module.str_attr(op, "kind"), Some("thread_idx" | "block_dim")) => {
            1024
        }
        _ if module.is(op, &POSITION) || module.is(op, &DIM) => limit,
        _ => return None,
    };
    (0..=limit).contains(&bound).then_some(bound)
}

pub(super) fn fold_wrap(module: &Module, op: Op) -> Option<Folded> {
    let [index, extent] = module.first_operands(op);
    if upper_bound(module, index, 6).is_some() {
        return Some(Folded::Value(index));
    }
    Some(Folded::Constant(module.constant_int(index)?.wrapping_add(module.constant_int(extent)?).into()))
}

pub(super) fn fold_broadcast(module: &Module, op: Op) -> Option<Folded> {
    let [a, b] = module.first_operands(op);
    match (module.constant_int(a), module.constant_int(b)) {
        (Some(1), _) => Some(b),
        (_, Some(1)) | (Some(_), _) => Some(a),
        (_, Some(_)) => Some(b),
        _ => (a == b).then_some(a),
    }
    .map(Folded::Value)
}

pub(super) fn fold_offset(module: &Module, op: Op) -> Option<Folded> {
    let [address, bytes] = module.first_operands(op);
    (module.constant_int(bytes) == Some(0)).then_some(Folded::Value(address))
}

/// An integer constant, read as the op reads it.
fn number(module: &Module, op: Op, position: usize) -> Option<i128> {
    let attr = module.constant(module.operand(op, position))?;
    if module.attr(op, "unsigned").is_some() {
        attr.as_unsigned().map(i128::from)
    } else {
        attr.as_int().map(i128::from)
    }
}

pub(super) fn fold_division(module: &Module, op: Op) -> Option<Folded> {
    let (a, b, ty) = (number(module, op, 0)?, number(module, op, 1)?, module.ty(module.result(op)));
    let result = if b == 0 || b == -1 && a == -1 << (ty.bits()? - 1) {
        0
    } else {
        let quotient = a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
        if module.is(op, &FLOORDIV) { quotient } else { a - quotient * b }
    };
    Some(Folded::Constant(Attr::int(result as i64, ty)))
}

pub(super) fn fold_to_int(module: &Module, op: Op) -> Option<Folded> {
    let value = module.constant(module.operand(op, 0))?.as_float().filter(|value| !value.is_nan())?;
    let ty = module.ty(module.result(op));
    let bits = ty.bits().filter(|bits| *bits <= 64)?;
    let least = if module.attr(op, "unsigned").is_some() { 0 } else { -1 << (bits - 1) };
    Some(Folded::Constant(Attr::int((value as i128).clamp(least, least + (1 << bits) - 1) as i64, ty)))
}

/// Rounding down is what shifts and masks do, whatever the dividend's sign.
fn divide_by_power_of_two(rewriter: &mut Rewriter, op: Op) -> Match {
    let divisor = number(rewriter, op, 1).ok_or("the divisor is not a constant")?;
    if divisor <= 0 || divisor.count_ones() != 1 {
        return decline("the divisor is not a power of two");
    }
    let (def, operand) = match (rewriter.is(op, &MOD), rewriter.attr(op, "unsigned").is_some()) {
        (true, _) => (&arith::ANDI, (divisor - 1) as i64),
        (false, true) => (&arith::SHRUI, divisor.ilog2().into()),
        (false, false) => (&arith::SHRSI, divisor.ilog2().into()),
    };
    let dividend = rewriter.operand(op, 0);
    let operand = arith::int(rewriter, operand, rewriter.ty(dividend));
    let result = rewriter.create(def, [dividend, operand]);
    rewriter.replace(op, [result])
}

fn step_without_overflow(rewriter: &mut Rewriter, op: Op) -> Match {
    let ([index, stop, step], unsigned) = (rewriter.first_operands(op), rewriter.attr(op, "unsigned").is_some());
    let bound = |value| upper_bound(rewriter, value, 6);
    let is_narrow = |value| {
        rewriter.produced_by(value, &arith::EXTSI).is_some_and(|op| rewriter.ty(rewriter.operand(op, 0)) == Type::I32)
    };
    let is_small =
        |value| is_narrow(value) || rewriter.constant_int(value).is_some_and(|value| i32::try_from(value).is_ok());
    // The index lies before `stop`, so one step ends less than a step beyond it.
    let safe = matches!(number(rewriter, op, 2), Some(1 | -1))
        || bound(stop).zip(bound(step)).is_some_and(|(stop, step)| stop.checked_add(step).is_some())
        || !unsigned && is_small(stop) && is_small(step);
    if !safe {
        return decline("the counter may overflow");
    }
    let flags = arith::overflow(if unsigned { "nuw" } else { "nsw" });
    let next = rewriter.build(&arith::ADDI).operands([index, step]).attr("overflowFlags", flags).value();
    rewriter.replace(op, [next])
}
