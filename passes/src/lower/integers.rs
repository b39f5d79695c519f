use keelback_dialects::arith::{self, ADDI, ANDI, DIVSI, DIVUI, EXTUI, MULI, ORI, REMUI, SHRSI, SUBI, XORI};
use keelback_dialects::{Target, kern, llvm};
use keelback_ir::{Op, Result, Rewriter, Type, Value};

use super::build::Build;
use crate::{Context, Pass};

crate::pass! {
    /// Spells out Python's integer operations in `arith`. No `kern.floordiv`, `kern.mod`, `kern.wrap` or
    /// `kern.range_next` remains.
    pub struct LowerIntegers: "lower-integers" on Any;
}

impl Pass for LowerIntegers {
    fn run(&self, ir: &mut Rewriter, root: Op, cx: &mut Context) -> Result<()> {
        ir.walk(root).into_iter().for_each(|op| _ = lower(ir, op));
        if cx.target().inherits(Target::CUDA) {
            ir.find_all(root, &SUBI).into_iter().for_each(|op| _ = absolute_difference(ir, op));
        }
        Ok(())
    }
}

/// Gives what takes the place of the op's result, and leaves any other op alone.
pub(super) fn lower(ir: &mut Rewriter, op: Op) -> Option<Value> {
    let lower: fn(&mut Rewriter, Op) -> Value = match ir.def(op) {
        def if def == &kern::FLOORDIV || def == &kern::MOD => divide,
        def if def == &kern::WRAP => wrap,
        def if def == &kern::RANGE_NEXT => range_next,
        _ => return None,
    };
    let value = lower(ir.at(op), op);
    ir.replace_op(op, [value]);
    Some(value)
}

/// LLVM would keep all three ops of `max(a, b) - min(a, b)`, for which a GPU has one instruction.
fn absolute_difference(ir: &mut Rewriter, op: Op) -> Option<()> {
    let [most, least] = ir.first_operands(op);
    let [a, b] = ir.first_operands(ir.produced_by(most, &arith::MAXSI).filter(|_| ir.ty(most) == Type::I32)?);
    ir.produced_by(least, &arith::MINSI).filter(|&least| ir.operands(least) == [a, b])?;
    let zero = ir.at(op).i32(0);
    let difference = ir.intrinsic_value("llvm.nvvm.sad.i", &[a, b, zero], Type::I32);
    ir.replace_op(op, [difference]);
    Some(())
}

fn wrap(ir: &mut Rewriter, op: Op) -> Value {
    let [index, extent] = ir.first_operands(op);
    let (negative, wrapped) = (ir.compare("slt", index, 0), ir.create(&ADDI, [index, extent]));
    ir.select(negative, wrapped, index)
}

fn range_next(ir: &mut Rewriter, op: Op) -> Value {
    let [index, stop, step] = ir.first_operands(op);
    let next = ir.create(&ADDI, [index, step]);
    let overflowed = if ir.attr(op, "unsigned").is_some() {
        arith::cmpi(ir, "ult", next, index)
    } else {
        let signs = [ir.create(&XORI, [next, index]), ir.create(&XORI, [next, step])];
        let both = ir.create(&ANDI, signs);
        ir.compare("slt", both, 0)
    };
    ir.select(overflowed, stop, next)
}

fn divide(ir: &mut Rewriter, op: Op) -> Value {
    let ([dividend, divisor], wants_remainder) = (ir.first_operands(op), ir.is(op, &kern::MOD));
    let (ty, unsigned) = (ir.ty(dividend), ir.attr(op, "unsigned").is_some());
    let sign_bit = i64::from(ty.bits().unwrap_or(64).min(64)) - 1;
    if !unsigned && ir.constant_int(divisor).is_some_and(|divisor| divisor > 0) {
        // For a negative dividend, floor(a / b) = ~(~a / b).
        let sign = ir.with_constant(&SHRSI, dividend, sign_bit);
        let magnitude = ir.create(&XORI, [dividend, sign]);
        let quotient = ir.create(&DIVUI, [magnitude, divisor]);
        let quotient = ir.create(&XORI, [quotient, sign]);
        if !wants_remainder {
            return quotient;
        }
        let product = ir.create(&MULI, [quotient, divisor]);
        return ir.create(&SUBI, [dividend, product]);
    }
    // The tests and the division must see the same numbers, even where the op has been hoisted and gets poison.
    let mut frozen = |value| if ir.constant(value).is_some() { value } else { ir.create(&llvm::FREEZE, [value]) };
    let (dividend, divisor) = (if unsigned { dividend } else { frozen(dividend) }, frozen(divisor));
    let mut undefined = ir.compare("eq", divisor, 0);
    if !unsigned {
        let both = [ir.compare("eq", dividend, -1 << sign_bit), ir.compare("eq", divisor, -1)];
        let overflows = ir.create(&ANDI, both);
        undefined = ir.create(&ORI, [undefined, overflows]);
    }
    let (zero, one) = (ir.zero(ty), arith::int(ir, 1, ty));
    let divisor = ir.select(undefined, one, divisor);
    if unsigned && wants_remainder {
        return ir.create(&REMUI, [dividend, divisor]);
    }
    let mut quotient = ir.create(if unsigned { &DIVUI } else { &DIVSI }, [dividend, divisor]);
    if !unsigned {
        let product = ir.create(&MULI, [quotient, divisor]);
        let remainder = ir.create(&SUBI, [dividend, product]);
        let signs = ir.create(&XORI, [remainder, divisor]);
        let both = [ir.compare("ne", remainder, 0), ir.compare("slt", signs, 0)];
        let rounded_up = ir.create(&ANDI, both);
        if wants_remainder {
            let correction = ir.select(rounded_up, divisor, zero);
            return ir.create(&ADDI, [remainder, correction]);
        }
        let correction = ir.cast(&EXTUI, rounded_up, ty);
        quotient = ir.create(&SUBI, [quotient, correction]);
    }
    ir.select(undefined, zero, quotient)
}
