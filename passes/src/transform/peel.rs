use keelback_dialects::scf;
use keelback_ir::{Block, Mapping, Match, Op, Rewriter, Value, decline};

use super::{attempt, copy_iteration, counted, enter_only_to_run, next_variable, wrap_in_if};

/// Puts a copy of the loop's first iteration before it. The loop stays, to run the others.
///
/// It takes any `scf.for` or `scf.while`, one that ends early too.
pub fn peel(ir: &mut Rewriter, op: Op) -> Match {
    attempt(ir, "peel", op, |ir| if ir.is(op, &scf::WHILE) { peel_while(ir, op) } else { peel_for(ir, op) })
}

pub(super) fn peel_for(ir: &mut Rewriter, op: Op) -> Match {
    let (induction, inits) = (counted(ir, op)?, scf::inits(ir, op).to_vec());
    if scf::constant_trip_count(ir, op) == Some(0) {
        return decline("it never runs");
    }
    enter_only_to_run(ir, op, &induction);
    let second = next_variable(ir, &induction, induction.lower, induction.step);
    let (carried, _) = copy_iteration(ir, op, induction.lower, &inits);
    ir.set_operands(op, &[&[second, induction.upper, induction.step], &carried[..]].concat());
    Ok(())
}

fn peel_while(ir: &mut Rewriter, op: Op) -> Match {
    let blocks: Vec<Block> = ir.blocks_of(op).collect();
    if blocks.iter().any(|&block| scf::exits(ir, block)) {
        return decline("its first iteration ends the thread");
    }
    let copy = |ir: &mut Rewriter, block, arguments: &[Value]| {
        let mut mapping = Mapping::default();
        mapping.map_values(ir.arguments(block), arguments);
        for inner in ir.ops(block).filter(|&inner| ir.next_op(inner).is_some()).collect::<Vec<_>>() {
            ir.copy_op(inner, &mut mapping);
        }
        mapping.values(scf::yielded(ir, block))
    };
    let inits = scf::inits(ir, op).to_vec();
    let tested = copy(ir, blocks[0], &inits);
    wrap_in_if(ir, op, tested[0], &tested[1..]);
    let carried = copy(ir, blocks[1], &tested[1..]);
    ir.set_operands(op, &carried);
    Ok(())
}
