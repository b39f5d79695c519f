//! Analyses: one of each, for Keelback's passes and for yours. A pass asks for one with `Context::analysis`, which
//! caches it.
//!
//! They read a module and never change it. They ask ops for their effects, ranges, costs and meanings, so they serve any
//! dialect, and they understand both branches between blocks and structured ops such as `scf.for`. All take the kernel
//! to have no data race and no access out of bounds, as CUDA C's compiler does.
//!
//! This crate must not know of passes, pipelines, Python or targets.

mod affine;
mod alias;
mod call_graph;
pub mod cost;
pub mod dataflow;
mod dependence;
mod divergence;
mod facts;
mod launch;
mod liveness;
mod loops;
mod ranges;
mod strides;
mod symbols;

pub use affine::{Address, Affine, Atom, Linear, Terms, TripCount};
pub use alias::{Alias, Overlap, UnderlyingObject, accesses, element};
pub use call_graph::CallGraph;
pub use dependence::{Dependences, Direction};
pub use divergence::Divergence;
pub use facts::{Facts, Quantity};
pub use keelback_ir::{Dominance, Range, Relation};
pub use launch::{AXES, Coordinate, LaunchShape, parameter_position};
pub use liveness::Liveness;
pub use loops::{Loop, Loops};
pub use ranges::Ranges;
pub use strides::{Along, Stride, Strides};
pub use symbols::referenced_symbols;
