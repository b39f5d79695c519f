//! Type inference, which takes functions from stage `ssa` to `typed`, and the builtins that it writes their code with.
//!
//! It is a pass like any other: no other pass depends on this crate.

pub mod builtins;
mod infer;

pub use infer::InferTypes;
