//! Keeping the loads that are done ahead within their arrays.

use keelback_analysis::{Affine, Linear};
use keelback_dialects::{Layout, arith, kern};
use keelback_ir::{Block, Module, Op, Rewriter, Value};
use rustc_hash::FxHashMap;

use crate::Context;
use crate::threads::build::{WIDEST, divide, int, plus, with_constant};

/// This changes no index that is in bounds.
pub(super) fn clamp_indices(ir: &mut Rewriter, op: Op) {
    let (position, array) = (ir.position(), ir.operand(op, 0));
    for (axis, index) in kern::indices(ir, op).to_vec().into_iter().enumerate() {
        let extent = ir.at(op).build(&kern::DIM).operands([array]).attr("axis", axis as i64).value();
        let last = plus(ir, extent, -1);
        let clamped = clamp(ir, index, last);
        ir.set_operand(op, 1 + axis, clamped);
    }
    ir.set_position(position);
}

fn clamp(ir: &mut Rewriter, index: Value, last: Value) -> Value {
    let zero = int(ir, 0);
    let natural = ir.create(&arith::MAXSI, [index, zero]);
    ir.create(&arith::MINSI, [natural, last])
}

/// The index that [`clamp`] was given, and its last value.
fn unclamped(module: &Module, clamped: Value) -> Option<[Value; 2]> {
    let [natural, last] = module.first_operands(module.produced_by(clamped, &arith::MINSI)?);
    Some([module.operand(module.produced_by(natural, &arith::MAXSI)?, 0), last])
}

/// Clamps the indices of the loads that are not the kernel's `own` by whole runs, where an axis is made of such. A run's
/// loads then still lie side by side, and become one.
pub(super) fn clamp_runs_together(ir: &mut Rewriter, cx: &mut Context, function: Op, own: &[Op]) {
    let (affine, mut planned) = (cx.analysis::<Affine>(ir, function), vec![]);
    for op in ir.find_all(function, &kern::LOAD).into_iter().filter(|load| !own.contains(load)) {
        let array = kern::array_of(ir, op);
        let is_innermost =
            |axis| array.layout != if axis == 0 { Layout::C } else { Layout::F } && [0, array.rank - 1].contains(&axis);
        for (axis, &clamped) in
            kern::indices(ir, op).iter().enumerate().filter(|it| array.rank == 1 || is_innermost(it.0))
        {
            let Some([index, last]) = unclamped(ir, clamped) else { continue };
            let (sum, Some(last)) = (affine.of(ir, index), affine.of(ir, last).as_constant()) else { continue };
            let (extent, (least, most)) = (last + 1, affine.bounds(&sum));
            let run = (WIDEST / array.item_size() as i64)
                .min(1 << affine.zeros(&sum.terms).min(extent.trailing_zeros()).min(8));
            if run > 1 && (least < 0 || most > last.into()) {
                let offset = sum.constant.rem_euclid(run);
                planned.push((
                    op,
                    axis,
                    index,
                    offset,
                    (ir.block_of(op), sum.plus(-1, &Linear::constant(offset)), extent, run),
                ));
            }
        }
    }
    let mut firsts: FxHashMap<(Block, Linear, i64, i64), Value> = FxHashMap::default();
    for (op, axis, index, offset, key) in planned {
        let (extent, run, ir) = (key.2, key.3, ir.at(op));
        let first = *firsts.entry(key).or_insert_with(|| {
            let last = int(ir, extent - 1);
            let clamped = clamp(ir, index, last);
            let number = divide(ir, clamped, run)[1];
            with_constant(ir, &arith::MULI, number, run)
        });
        let index = plus(ir, first, offset);
        ir.set_operand(op, 1 + axis, index);
    }
}
