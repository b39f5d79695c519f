use keelback_dialects::{arith, kern};
use keelback_ir::{Op, Result, Rewriter};

use crate::analysis::Alias;
use crate::{Context, Pass};

crate::pass! {
    /// Replaces each `kern.may_overlap` by a constant. Where it is false, a store to a view loses its code for a source
    /// that shares its memory. For two arguments that takes the launch facts.
    pub struct ResolveOverlaps: "resolve-overlaps" on Function;
}

impl Pass for ResolveOverlaps {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        let alias = cx.analysis::<Alias>(ir, function);
        for op in ir.find_all(function, &kern::MAY_OVERLAP) {
            let may_overlap = alias.may_alias(ir, ir.operand(op, 0), ir.operand(op, 1));
            let answer = arith::constant(ir.at(op), may_overlap.into());
            ir.replace_op(op, [answer]);
        }
        Ok(())
    }
}
