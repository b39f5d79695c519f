//! Compiling for a running program: what the keywords of `cuda.jit` mean, what is cached, how code is linked, and which
//! variants a kernel gets.
//!
//! A [`Typed`] function needs its program no more. A [`Generator`] makes its code for one device, on any thread.

mod cache;
mod generate;
mod job;
pub(crate) mod outside;
mod settings;
mod typed;
pub(crate) mod variants;
mod writes;

pub use cache::Cache;
pub use generate::{Failure, Generated, Generator};
pub use outside::start_outside_compiler;
pub use settings::{Role, Settings};
pub use typed::Typed;
pub use variants::{Found, Lap, Variant, Variants, wait_for_hot_variants};
pub use writes::Write;
