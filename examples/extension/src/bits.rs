//! A dialect of two ops. Once rotations have a name, two in a row become one. `bits.get` has no pattern at all.

use keelback::prelude::*;

const PATTERNS: &[Pattern] = &[Pattern::new("join-rotations", &ROTATE, join_rotations)];
const ROTATE_ATTRS: &[AttrDef] = &[AttrDef::new("by", AttrKind::Int)];
const WORDS: Constraint = Constraint::new("a vector of int64", |ty| {
    ArrayTy::of(ty).is_some_and(|array| array.rank == 1 && array.dtype.parts() == [Type::I64])
});

dialect! {
    /// Operations on bits.
    "bits" => |dialect| dialect.patterns(PATTERNS);
    /// Rotates to the left.
    ROTATE "rotate" (value: Constraint::I64) => |op| op
        .attrs(ROTATE_ATTRS)
        .results(Results::Fixed(&[Type::I64]))
        .is(Traits::PURE)
        .syntax("$value by $by")
        .verifier(|ir, op| if (0..64).contains(&amount(ir, op)) { Ok(()) } else { Err("rotates by 0 to 63".into()) })
        .formula(|ir, op, x, _| Some(Formula::new(format!("((_ rotate_left {}) {})", amount(ir, op), x[0]))))
        .folder(|ir, op| (amount(ir, op) == 0).then(|| Folded::Value(ir.operand(op, 0))));
    /// One bit of an array.
    GET "get" (words: WORDS, bit: Constraint::I64) => |op| op
        .results(Results::Fixed(&[Type::I64]))
        .syntax("$words[$bit]")
        .reads(0)
        .range(|_, _, _| Some(Range::new(0, 1)))
        .cost(5);
}

fn amount(ir: &Module, rotation: Op) -> i64 {
    ir.int_attr(rotation, "by").unwrap_or_default()
}

fn replace_by_rotation(ir: &mut Rewriter, op: Op, value: Value, by: i64) -> Match {
    let rotated = ir.build(&ROTATE).operands([value]).attr("by", by % 64).value();
    ir.replace(op, [rotated])
}

fn join_rotations(ir: &mut Rewriter, op: Op) -> Match {
    let first = ir.produced_by(ir.operand(op, 0), &ROTATE).ok_or("the operand is no rotation")?;
    replace_by_rotation(ir, op, ir.operand(first, 0), amount(ir, first) + amount(ir, op))
}

/// `x << n | x >> (64 - n)`
pub fn find_rotation(ir: &mut Rewriter, op: Op) -> Match {
    let shift = |kind| {
        let shift = ir.operands(op).iter().find_map(|&operand| ir.produced_by(operand, kind))?;
        Some((ir.operand(shift, 0), ir.constant_int(ir.operand(shift, 1)).filter(|by| (1..64).contains(by))?))
    };
    let (x, left) = shift(&arith::SHLI).ok_or("nothing is shifted left by a constant")?;
    if ir.ty(x) != Type::I64 || shift(&arith::SHRUI) != Some((x, 64 - left)) {
        return decline("the bits that leave on the left do not come back on the right");
    }
    replace_by_rotation(ir, op, x, left)
}

pub fn lower_rotation(ir: &mut Rewriter, op: Op) -> Match {
    let (x, by) = (ir.operand(op, 0), amount(ir, op));
    let [left, right] = [by, (64 - by) % 64].map(|by| arith::int(ir, by, Type::I64));
    let halves = [ir.create(&arith::SHLI, [x, left]), ir.create(&arith::SHRUI, [x, right])];
    let rotated = ir.create(&arith::ORI, halves);
    ir.replace(op, [rotated])
}

pub fn lower_get(ir: &mut Rewriter, op: Op) -> Match {
    let [words, bit] = ir.first_operands(op);
    let [one, six, last] = [1, 6, 63].map(|number| arith::int(ir, number, Type::I64));
    let (index, place) = (ir.create(&arith::SHRUI, [bit, six]), ir.create(&arith::ANDI, [bit, last]));
    let word = ir.create(&kern::LOAD, [words, index]);
    let shifted = ir.create(&arith::SHRUI, [word, place]);
    let value = ir.create(&arith::ANDI, [shifted, one]);
    ir.replace(op, [value])
}
