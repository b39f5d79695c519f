//! Passes on scalar arithmetic. None changes a result from one variant of a kernel to another.

mod chains;
mod fma;
mod narrow;
mod simplify_ranges;

pub use chains::FlattenChains;
pub use fma::FuseMultiplyAdd;
pub use narrow::NarrowIntegers;
pub use simplify_ranges::{SimplifyRanges, simplify_ranges};
