use keelback_analysis::{Affine, Facts, UnderlyingObject, accesses, cost};
use keelback_dialects::kern;
use keelback_ir::{Module, Op, Result, Rewriter};
use rustc_hash::FxHashSet;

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
    fn choose(&self, module: &Module, affine: &Affine, mut loops: Vec<Op>, will_scalarize: bool) -> Vec<Op> {
        let mut changing = FxHashSet::default();
        loops.retain(|&op| {
            let count = affine.trip_count(module, op).and_then(|count| count.exact());
            let Some(count) = count.filter(|_| !changing.contains(&op) && !is_kept_rolled(module, op)) else {
                return false;
            };
            let is_variable = |&access: &Op| {
                let is_fixed = || affine.address(module, access).is_some_and(|it| it.offset().as_constant().is_some());
                will_scalarize && UnderlyingObject::accessed_by(module, access).is_local() && is_fixed()
            };
            let accesses: Vec<Op> = accesses(module, op).into_iter().filter(|access| !is_variable(access)).collect();
            // A local array becomes registers only once all its indices are constants, which is worth much code.
            let (pays, budget) = match accesses.iter().any(|&it| UnderlyingObject::accessed_by(module, it).is_local()) {
                true => (true, 4 * self.budget),
                false => (is_innermost(module, op) && !accesses.is_empty(), self.budget),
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
        let makes_arrays = ir.attr(function, kern::MAKES_ARRAYS).is_some();
        if Facts::read(ir, function).is_none() && !makes_arrays {
            return Ok(());
        }
        with_loop_ops(ir, cx, function, |ir, cx| {
            for _ in 0..MOST_LEVELS {
                let (loops, revision) = (loops_inner_first(ir, function), ir.revision());
                if loops.is_empty() {
                    break;
                }
                for op in self.choose(ir, &cx.analysis(ir, function), loops, makes_arrays) {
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
