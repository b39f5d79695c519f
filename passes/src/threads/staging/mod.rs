//! Staging: the threads of a block load what a loop needs together, through shared memory.
//!
//! A hardware block stands for a *tile* of the kernel's threads. A loop that only reads is a function of a thread's
//! place, so the block works it out for the whole tile first, whatever branches lie around it. Every index is clamped
//! into its array for that, and each thread's iterations keep their order, so no bit of a result changes. The kernel's
//! own code then runs with the results in place of the loop.

mod axes;
mod clamp;
mod consume;
mod nest;
mod pipeline;
mod product;
mod reduction;
mod replay;
mod results;
mod rows;
mod shapes;
mod split;
mod tile;
mod tiles;
mod transpose;

use keelback_dialects::scf;
use keelback_ir::{Module, Op, Result, Rewriter};
pub use rows::StageRows;
pub use tiles::TileThreads;
pub use transpose::StageTransposes;

use super::{Planner, Subject, rearrange};
use crate::Context;

fn is_loop(module: &Module, op: Op) -> bool {
    module.is(op, &scf::FOR)
}

/// As [`rearrange`], for a change that does loads ahead.
fn stage<Plan>(
    ir: &mut Rewriter,
    (module, cx): (Op, &mut Context),
    subject: (Subject, &str, &str),
    plan: Planner<Plan>,
    apply: fn(&Plan, &mut Rewriter, Op) -> String,
) -> Result<()> {
    let apply = |ir: &mut Rewriter, function, plan: &Plan| apply(plan, ir, function);
    rearrange(ir, module, cx, subject, plan, &apply, Some(clamp::clamp_runs_together))
}
