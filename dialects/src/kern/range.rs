//! What the integer ops of `kern` do to ranges. Positions and extents depend on the launch, which the analysis knows.

use keelback_ir::{Meaning, Module, Op, Range, Relation, Type};

use crate::arith;

/// Whether the op reads its integers as unsigned.
pub fn is_unsigned(module: &Module, op: Op) -> bool {
    module.attr(op, "unsigned").is_some()
}

/// The range of a `kern.range_next` whose operands lie in these, if it is then a plain sum.
pub fn plain_step(module: &Module, op: Op, [index, stop, step]: [Range; 3]) -> Option<Range> {
    let index = match step {
        _ if is_unsigned(module, op) && !(index.is_natural() && stop.is_natural() && step.least > 0) => return None,
        _ if step.least >= 0 => index.such_that(Relation::Lt, stop),
        _ if step.most <= 0 => index.such_that(Relation::Gt, stop),
        _ => index.join(stop),
    };
    let (least, most) = index.unwrapped(Meaning::Add, step)?;
    Some(Range::fitting(least, most, Type::I64)?.with_zeros(index.zeros.min(step.zeros)))
}

pub(super) fn range_next(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let &[index, stop, step] = operands.first_chunk()?;
    // The counter moves towards `stop`, and no further than the type allows.
    let rising = || (step.is_natural() && !is_unsigned(module, op)).then(|| Range::new(index.least, i64::MAX));
    plain_step(module, op, [index, stop, step]).or_else(rising)
}

pub(super) fn floordiv(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    arith::quotient(operands.first_chunk()?, is_unsigned(module, op), module.ty(module.result(op)))
}

pub(super) fn modulo(module: &Module, op: Op, operands: &[Range]) -> Option<Range> {
    let both @ &[_, divisor] = operands.first_chunk()?;
    let of_either_sign = || (!is_unsigned(module, op)).then(|| Range::new(divisor.least, divisor.most.max(0)));
    arith::remainder(both, false).or_else(of_either_sign)
}

pub(super) fn wrap(_: &Module, _: Op, operands: &[Range]) -> Option<Range> {
    let &[index, extent] = operands.first_chunk()?;
    if index.is_natural() {
        return Some(index);
    }
    let (least, most) = Range::new(index.least, index.most.min(-1)).unwrapped(Meaning::Add, extent)?;
    Some(Range::fitting(least, most, Type::I64)?.join(Range::new(0, index.most.max(0))))
}

pub(super) fn broadcast(_: &Module, _: Op, operands: &[Range]) -> Option<Range> {
    let &[a, b] = operands.first_chunk()?;
    Some([a, b].into_iter().filter(|it| !it.contains(1)).min_by_key(|it| it.most).unwrap_or(a.join(b)))
}
