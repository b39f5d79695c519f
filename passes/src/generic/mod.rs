//! Passes that work on any dialect, by asking about traits.

mod canonicalize;
mod cfg;
mod cse;
mod dce;
mod greedy;
mod inline;
mod patterns;
mod sccp;
mod symbol_dce;

pub use canonicalize::{Canonicalize, ExtraCanonicalizations, RegionSimplify};
pub(crate) use cfg::detour;
pub use cfg::simplify_cfg;
pub use cse::Cse;
pub use dce::{Dce, erase_dead_code};
pub use greedy::apply_patterns;
pub use inline::{Inline, inline_call};
use keelback_ir::{Block, Module, Op, Region, Result, Rewriter};
pub use patterns::{ContextPattern, PatternPass, PatternSet};
pub use sccp::Sccp;
pub use symbol_dce::SymbolDce;

use crate::{Context, Step};

/// Runs `canonicalize` and `cse` on what a pass has left behind, for the next one to see through.
pub fn tidy(ir: &mut Rewriter, op: Op, cx: &mut Context) -> Result<()> {
    cx.run(ir, op, &[Step::of::<Canonicalize>(), Step::of::<Cse>()].into_iter().collect())
}

/// The regions of `op` and of all ops inside it, outer ones first. Those of a structured op count as part of the one around.
fn regions_within(module: &Module, op: Op) -> Vec<Region> {
    let mut regions = module.regions(op).to_vec();
    let mut next = 0;
    while let Some(&region) = regions.get(next) {
        regions.extend(module.blocks(region).flat_map(|block| module.ops(block)).flat_map(|op| module.regions(op)));
        next += 1;
    }
    regions.retain(|&region| module.owner(region) == op || !module.is_structured(module.owner(region)));
    regions
}

/// Whether all that the block's arguments receive is passed along edges that we understand.
fn has_known_edges(module: &Module, block: Block) -> bool {
    let is_known = |from| module.last_op(from).is_some_and(|branch| module.def(branch).registered);
    !module.is_entry(block) && module.predecessors(block).all(is_known)
}
