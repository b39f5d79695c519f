use keelback_analysis::Facts;
use keelback_ir::{Module, Op, Result, Rewriter, Traits};

use crate::generic::tidy;
use crate::transform::{hoist_where, loops_inner_first, with_loop_ops};
use crate::{Context, Pass};

crate::pass! {
    /// Moves out of each loop the ops whose operands it does not change, and the loads of what it does not write. A float op
    /// behind a branch stays, as it may be costly and seldom run.
    pub struct HoistInvariants: "hoist-invariants" on Function;
}

impl Pass for HoistInvariants {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        with_loop_ops(ir, cx, function, |ir, cx| {
            let (has_facts, mut moved) = (Facts::read(ir, function).is_some(), 0);
            for op in loops_inner_first(ir, function) {
                // The CPU keeps in memory what is live across a barrier, and only the passes that use facts gain by it.
                if has_facts || !ir.walk(op).into_iter().any(|inner| ir.has(inner, Traits::CONVERGENT)) {
                    moved += hoist_where(ir, cx, op, |module, inner| is_wanted(module, op, inner)).unwrap_or(0);
                }
            }
            cx.count("ops hoisted", moved);
            // Equal ops from different loops may now lie side by side.
            if moved == 0 { Ok(()) } else { tidy(ir, function, cx) }
        })
    }
}

fn is_wanted(module: &Module, op: Op, inner: Op) -> bool {
    let on_floats =
        module.operands(inner).iter().chain(module.results(inner)).any(|&value| module.ty(value).is_float());
    !on_floats || module.parent_op(inner) == Some(op)
}
