//! Passes that work on any dialect, by asking about traits.

mod canonicalize;
mod cfg;
mod cse;
mod dce;
mod inline;
mod sccp;
mod symbol_dce;

pub use canonicalize::{Canonicalize, ExtraCanonicalizations, RegionSimplify};
pub(crate) use cfg::Pruner;
pub use cfg::simplify_cfg;
pub use cse::Cse;
pub use dce::Dce;
pub(crate) use dce::erase_dead_code;
pub use inline::{Inline, inline_call};
use keelback_ir::{Block, Module, Op, Region};
pub use sccp::Sccp;
pub use symbol_dce::SymbolDce;

/// The regions of `op` and of all ops inside it, outer ones first.
fn regions_within(module: &Module, op: Op) -> Vec<Region> {
    let mut regions = module.regions(op).to_vec();
    let mut next = 0;
    while let Some(&region) = regions.get(next) {
        regions.extend(module.blocks(region).flat_map(|block| module.ops(block)).flat_map(|op| module.regions(op)));
        next += 1;
    }
    regions
}

/// Whether all that the block's arguments receive is passed along edges that we understand.
fn has_known_edges(module: &Module, block: Block) -> bool {
    let is_known = |from| module.last_op(from).is_some_and(|branch| module.def(branch).registered);
    !module.is_entry(block) && module.predecessors(block).all(is_known)
}
