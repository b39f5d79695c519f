use keelback_dialects::cf;
use keelback_ir::{Op, Result, Rewriter};

use crate::analysis::Loops;
use crate::transform::{allow_unrolling, is_kept_rolled, keep_rolled};
use crate::{Context, Pass};

crate::pass! {
    /// Gives each loop one branch back to its header. LLVM would make a nest of loops out of one that has several, and
    /// the lanes of a warp that part at an `if` in its body would then not meet again in each iteration.
    pub struct UnifyLatches: "unify-latches" on Function;
}

impl Pass for UnifyLatches {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        for shape in cx.analysis::<Loops>(ir, function).inner_first() {
            let mut edges = ir.incoming(shape.header);
            edges.retain(|&(branch, _)| shape.latches.contains(&ir.block_of(branch)));
            if edges.len() < 2 || !edges.iter().all(|&(branch, _)| ir.def(branch).registered) {
                continue;
            }
            let unified = ir.attempt("unify-latches", edges[0].0, |ir| {
                let (types, is_rolled) =
                    (ir.types(ir.arguments(shape.header)), edges.iter().any(|edge| is_kept_rolled(ir, edge.0)));
                let latch = ir.block_after(ir.block_of(edges[edges.len() - 1].0), &types);
                for &(branch, edge) in &edges {
                    let passed = ir.successor_arguments(branch, edge).to_vec();
                    ir.set_successor(branch, edge, latch, &passed);
                }
                let passed = ir.arguments(latch).to_vec();
                let back = cf::br(ir.at_end(latch), shape.header, &passed);
                if is_rolled {
                    edges.iter().for_each(|&(branch, _)| allow_unrolling(ir, branch));
                    keep_rolled(ir, back);
                }
                Ok(())
            });
            cx.count("loops changed", unified.is_ok().into());
        }
        Ok(())
    }
}
