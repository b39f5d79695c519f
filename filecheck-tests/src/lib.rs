//! Tests for passes: a [`Suite`] of files with `RUN:` and `CHECK:` lines, and [`snapshot_stages!`].
//!
//! It drives a compiler only through its command line, so it serves any crate that extends Keelback.

mod bless;
mod script;
mod snapshot;
mod suite;

#[doc(hidden)]
pub use insta;
#[doc(hidden)]
pub use snapshot::stages;
pub use suite::Suite;
