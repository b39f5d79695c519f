//! How hard LLVM works on host code, so that its time stays in proportion to the size of a kernel.

use crate::pass_gate::SkippedPasses;
use crate::size::Size;

pub(super) const FULL: &str = "always-inline,default<O3>";
/// Only passes that take linear time. Keelback's own have hoisted, unrolled and vectorised already.
pub(super) fn linear(size: Size) -> String {
    format!("always-inline,globaldce,function(sroa,early-cse,simplifycfg,{},adce,simplifycfg)", size.peepholes())
}

/// With [`linear`]. Hoisting out of the loop over threads makes every constant live in every block.
pub(super) static SLOW_IN_BACK_END: SkippedPasses = SkippedPasses::new(&[&[
    "Loop Strength Reduction",
    "consthoist",
    "codegenprepare",
    "early-machinelicm",
    "machinelicm",
    "machine-scheduler",
    "post-RA-sched",
]]);

/// One block of 2,500 instructions, or six of 1,000. Registers take quadratic time to allocate within each.
const LONG_BLOCKS: usize = 2500 * 2500;

/// Whether [`FULL`] takes no more than about half a second on the shapes of `benches/scaling.py`.
pub(super) fn suits_full_pipeline(size: Size) -> bool {
    size.instructions <= 8000 && size.blocks <= 500 && size.loops <= 64 && size.squared_lengths <= LONG_BLOCKS
}

/// Whether LLVM's usual choice of instructions and registers takes no more than about a second.
pub(super) fn suits_full_back_end(size: Size) -> bool {
    size.instructions <= 30_000 && size.loops <= 256 && size.squared_lengths <= LONG_BLOCKS
}
