use keelback_analysis::{Affine, Facts, cost, element};
use keelback_dialects::kern;
use keelback_ir::{Module, Op, Result, Rewriter};
use rustc_hash::FxHashSet;

use super::reaches_local_array;
use crate::arithmetic::simplify_ranges;
use crate::generic::tidy;
use crate::transform::{is_innermost, is_kept_rolled, loops_inner_first, unroll_fully, with_loop_ops};
use crate::{Context, Pass};

crate::pass! {
    /// Replaces a loop that reaches memory and has a known, small trip count by so many copies of its body, even if it may
    /// end early. It runs on kernels with launch facts or array expressions; LLVM unrolls the others.
    pub struct UnrollLoops: "unroll-loops" on Function {
        /// The most instructions, roughly, that all copies may come to.
        budget: u64 = 400,
    }
}

/// How deep a nest of loops may be unrolled.
const MOST_LEVELS: usize = 5;

impl UnrollLoops {
    /// No two of the loops lie one in the other.
    fn choose(&self, module: &Module, affine: &Affine, mut loops: Vec<Op>) -> Vec<Op> {
        let mut changing = FxHashSet::default();
        loops.retain(|&op| {
            let count = affine.trip_count(module, op).and_then(|count| count.exact());
            let Some(count) = count.filter(|_| !changing.contains(&op) && !is_kept_rolled(module, op)) else {
                return false;
            };
            let has_access = || module.walk(op).into_iter().any(|inner| element(module, inner).is_some());
            // A local array becomes registers only once all its indices are constants, which is worth much code.
            let (pays, budget) = match reaches_local_array(module, op) {
                true => (true, 4 * self.budget),
                false => (is_innermost(module, op) && has_access(), self.budget),
            };
            let is_chosen = pays && count.saturating_mul(cost::size(module, op)) <= budget;
            changing.extend(module.loops_around(op).filter(|_| is_chosen));
            is_chosen
        });
        loops
    }
}

impl Pass for UnrollLoops {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() && ir.attr(function, kern::MAKES_ARRAYS).is_none() {
            return Ok(());
        }
        with_loop_ops(ir, cx, function, |ir, cx| {
            for _ in 0..MOST_LEVELS {
                let (loops, revision) = (loops_inner_first(ir, function), ir.revision());
                if loops.is_empty() {
                    break;
                }
                for op in self.choose(ir, &cx.analysis(ir, function), loops) {
                    let unrolled = unroll_fully(ir, cx, op);
                    cx.count("loops unrolled", unrolled.is_ok().into());
                }
                if ir.revision() == revision {
                    break;
                }
                tidy(ir, function, cx)?;
                simplify_ranges(ir, function, cx)?;
            }
            Ok(())
        })
    }
}
