//! The passes from stage `py` to `ssa`, which know no types but those of the entry's parameters.

mod closures;
mod dead_branch_prune;
mod for_loop;
mod generators;
mod known;
mod literal_unroll;
mod marks;
mod reconstruct_ssa;
mod statics;

pub use closures::InlineClosures;
pub use dead_branch_prune::DeadBranchPrune;
pub use generators::InlineGenerators;
pub use literal_unroll::LiteralUnroll;
pub use marks::{MarkScopes, MarkVariables};
pub use reconstruct_ssa::ReconstructSsa;
pub use statics::{RewritePrint, StaticBinop, StaticGetitem, StaticRaise, StaticSetitem};

/// The number of ops that inlining or unrolling may add to one function.
const MOST_GROWTH: usize = 200_000;
