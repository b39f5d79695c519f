//! What the ops of `kern` on numbers compute, in SMT-LIB.

use keelback_ir::{Formula, Module, Op, Term, Type};

use super::{MOD, is_unsigned};
use crate::arith::formula::{or_unsigned, quotient_overflows, rounded_quotient, truncated};

pub(super) fn division(module: &Module, op: Op, operands: &[Term], _: Type) -> Option<Formula> {
    let [a, b] = operands.first_chunk()?;
    let zero = a.int(0);
    let value = match (module.is(op, &MOD), is_unsigned(module, op)) {
        (true, true) => format!("(bvurem {a} {b})"),
        (true, false) => or_unsigned(&format!("(bvsmod {a} {b})"), "bvurem", a, b),
        (false, true) => format!("(bvudiv {a} {b})"),
        (false, false) => format!("(ite {} {zero} {})", quotient_overflows(a, b), rounded_quotient(a, b, true)),
    };
    Some(Formula::new(format!("(ite (= {b} {zero}) {zero} {value})")))
}

pub(super) fn wrap(_: &Module, _: Op, operands: &[Term], _: Type) -> Option<Formula> {
    let [index, extent] = operands.first_chunk()?;
    Some(Formula::new(format!("(ite (bvslt {index} {}) (bvadd {index} {extent}) {index})", index.int(0))))
}

pub(super) fn range_next(module: &Module, op: Op, operands: &[Term], _: Type) -> Option<Formula> {
    let ([index, stop, step], is_signed) = (operands.first_chunk()?, !is_unsigned(module, op));
    let (zero, width) = (step.int(0), step.width());
    let sum = format!("(bvadd {} {})", index.resized(width + 1, is_signed), step.resized(width + 1, is_signed));
    let next = Term::from_bits(format!("(bvadd {index} {step})"), index.ty, String::new());
    let lies_before = match is_signed {
        true => format!("(ite (bvsgt {step} {zero}) (bvslt {index} {stop}) (bvsgt {index} {stop}))"),
        false => format!("(bvult {index} {stop})"),
    };
    let formula = Formula::new(format!("(ite (= {sum} {}) {next} {stop})", next.resized(width + 1, is_signed)));
    Some(formula.poison_if(format!("(or (= {step} {zero}) (not {lies_before}))")))
}

/// What NaN gives depends on the target, so nothing may be concluded from it, as from poison.
pub(super) fn to_int(module: &Module, op: Op, operands: &[Term], ty: Type) -> Option<Formula> {
    let (a, width, is_signed) = (operands.first()?, ty.bits()?, !is_unsigned(module, op));
    let ([value, is_below, is_above], least) = (truncated(a, width, is_signed), i128::from(is_signed) << (width - 1));
    let [least, most] = [least, least - 1].map(|bound| Term::bit_vector(bound, width));
    Some(
        Formula::new(format!("(ite {is_below} {least} (ite {is_above} {most} {value}))"))
            .poison_if(format!("(fp.isNaN {a})")),
    )
}
