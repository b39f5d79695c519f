//! The passes of stage `loops`. Each only decides; [`transform`](crate::transform) checks and makes the change.
//!
//! Given blocks and branches, they raise the function first, and lower it again.

mod batch;
mod hoist;
mod latches;
mod promote;
mod scalarize;
mod unroll;

pub use batch::BatchIterations;
pub use hoist::HoistInvariants;
use keelback_analysis::{UnderlyingObject, element};
use keelback_dialects::scf;
use keelback_ir::{Module, Op, Result, Rewriter};
pub use latches::UnifyLatches;
pub use promote::PromoteCells;
pub use scalarize::ScalarizeLocals;
pub use unroll::UnrollLoops;

use crate::generic::Canonicalize;
use crate::transform::{lower_loops, raise};
use crate::{Context, Pass};

crate::pass! {
    /// Turns a function's blocks and branches into `scf.for`, `scf.while` and `scf.if`. A loop that counts towards a bound
    /// becomes an `scf.for`; if it can be left early, it carries a value that says whether it is still running.
    pub struct RaiseLoops: "raise-loops" on Function {
        /// Keeps the code before a `break` or `return` inside its loop, as its author wrote it, and has a `break` set the
        /// loop's own results. Otherwise that work follows the loop, which leaves the loop simpler to optimise.
        exits_inside: bool = false,
    }
}

impl Pass for RaiseLoops {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if ir.next_block(scf::body(ir, function)).is_none() {
            return Ok(());
        }
        match raise(ir, cx, function, self.exits_inside) {
            Ok(()) => return Canonicalize::default().run(ir, function, cx),
            Err(why) => cx.remark(ir.loc(function), || format!("this function keeps its branches, because {why}")),
        }
        Ok(())
    }
}

crate::pass! {
    /// Turns `scf.for`, `scf.while` and `scf.if` into blocks and branches. A branch on a value that is a constant along
    /// each path to it is not made, so the flags of `raise-loops` go again.
    pub struct LowerLoops: "lower-loops" on Function;
}

impl Pass for LowerLoops {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if lower_loops(ir, cx, function) { Canonicalize::default().run(ir, function, cx) } else { Ok(()) }
    }
}

fn reaches_local_array(module: &Module, op: Op) -> bool {
    let is_local = |inner| element(module, inner).is_some() && UnderlyingObject::accessed_by(module, inner).is_local();
    module.walk(op).into_iter().any(is_local)
}
